#include "fl/predict/serve.h"

#include "core/base/log.h"
#include "fl/job/exit.h"
#include "fl/predict/monitoring.h"
#include "fl/predict/serve_host.h"
#include "fl/service/memory.h"

#include <poll.h>
#include <unistd.h>

#define DEFAULT_ADDRESS "127.0.0.1:8080"
#define TICK_NANOSECONDS 50000000

static volatile sig_atomic_t must_reload, must_stop;

static void on_signal(int number)
{
    if (number == SIGHUP)
        must_reload = 1;
    else
        must_stop = 1;
}

/* Block the signals, also for the threads that start later, and give the mask that lets them in. */
static sigset_t catch_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigset_t caught, none;

    sigemptyset(&caught);
    sigemptyset(&none);
    for (size_t i = 0; i < VFL_COUNT(numbers); i++) {
        sigaddset(&caught, numbers[i]);
        sigaction(numbers[i], &action, NULL);
    }
    signal(SIGPIPE, SIG_IGN); /* the log's reader may go away */
    pthread_sigmask(SIG_BLOCK, &caught, NULL);
    return none;
}

static vfl_http_files files_of(const vfl_job *job)
{
    return (vfl_http_files){.token = job->token_file,
                            .certificate = job->http_certificate,
                            .certificate_key = job->http_key};
}

/* The files are those of the last job that could be read: *latest, or before that `first`. */
static void renew_access(vfl_http *server, vfl_job **latest, const vfl_job *first)
{
    vfl_job *job = NULL;
    vfl_error ignored; /* loading the model reports it */

    if (vfl_job_from_arguments(&job, first->arguments, &ignored) == VFL_OK) {
        vfl_job_free(*latest);
        *latest = job;
    }
    vfl_log_set_run(NULL);
    vfl_http_renew(server, files_of(*latest != NULL ? *latest : first));
}

static vfl_status listen_for_requests(vfl_http **out, vfl_service *service, const vfl_job *job,
                                      vfl_error *err)
{
    const vfl_http_options options = {
        .speaker = "guest",
        .address = job->http != NULL ? job->http : DEFAULT_ADDRESS,
        .context = service,
        .health = vfl_answer_health,
        .metrics = vfl_write_guest_metrics,
        .routes = {{"POST", "/score", vfl_answer_score}, {"GET", "/drift", vfl_answer_drift}},
        .files = files_of(job)};

    return vfl_http_start(out, &options, err);
}

/* The HTTP server keeps the address of `job`. Each model reads the job anew. */
static vfl_status serve_guest(const vfl_job *job, vfl_error *err)
{
    const sigset_t open_mask = catch_signals();
    vfl_service service = {.lock = PTHREAD_MUTEX_INITIALIZER};
    vfl_served_model *first = NULL;
    vfl_http *server = NULL;
    vfl_job *reread = NULL;

    VFL_TRY(vfl_served_model_load(&first, job->arguments, err));
    vfl_rollover_start(&service.rollover, first);
    const vfl_status status = listen_for_requests(&server, &service, job, err);
    while (status == VFL_OK && !must_stop) {
        if (must_reload) {
            must_reload = 0;
            renew_access(server, &reread, job);
            vfl_rollover_load(&service.rollover, job->arguments);
        }
        vfl_rollover_advance(&service.rollover);
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = TICK_NANOSECONDS}, &open_mask);
    }
    vfl_log_set_run(NULL);
    vfl_http_stop(server);
    vfl_job_free(reread);
    const bool ended = vfl_rollover_stop(&service.rollover);
    if (status == VFL_OK)
        vfl_log("guest", "stopped");
    if (!ended)
        _exit(0); /* rather than wait for arithmetic that no longer matters */
    return status;
}

static int play(vfl_job *job)
{
    vfl_error err;

    if (!job->one_party || job->party == VFL_GUEST)
        return vfl_exit_status(serve_guest(job, &err), "guest", &err);
    if (job->party == VFL_ARBITER)
        return vfl_exit_status(vfl_fail(&err, VFL_EINPUT, "the arbiter has no part in serving"),
                               "vfl", &err);
    return vfl_serve_host(job);
}

int vfl_command_serve(vfl_names arguments)
{
    vfl_job *job = NULL;
    vfl_error err;

    vfl_log_start_stamps();
    vfl_give_freed_memory_back();
    const vfl_status status = vfl_job_from_arguments(&job, arguments, &err);
    const int exit_status = status == VFL_OK ? play(job) : vfl_exit_status(status, "vfl", &err);
    vfl_job_free(job);
    return exit_status;
}
