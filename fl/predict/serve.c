#include "fl/predict/serve.h"

#include "core/base/log.h"
#include "fl/predict/answers.h"
#include "fl/predict/lookup_server.h"
#include "fl/predict/predict.h"
#include "fl/predict/serve_host.h"
#include "fl/service/metrics.h"

#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* The parties that this process plays. */
typedef struct {
    vfl_service guest;
    vfl_lookup_server hosts[VFL_MAX_PARTIES];
} players;

static void write_metrics(FILE *out, void *context)
{
    const vfl_service *guest = context;

    vfl_metric_declare(out, "vfl_model_info", "gauge", "The run whose model is served.");
    vfl_metric_sample(out, "vfl_model_info", VFL_LABELS("run", guest->queue.predictor.model.run),
                      1);
}

static vfl_status start_guest(vfl_service *guest, const vfl_job *job, vfl_error *err)
{
    pthread_mutex_init(&guest->lock, NULL);
    VFL_TRY(vfl_lookup_queue_start(&guest->queue, job, err));
    const vfl_http_options options = {
        .speaker = "guest",
        .address = job->http != NULL ? job->http : "127.0.0.1:8080",
        .context = guest,
        .health = vfl_answer_health,
        .metrics = write_metrics,
        .routes = {{"POST", "/score", vfl_answer_score}, {"GET", "/drift", vfl_answer_drift}},
        .token_file = job->token_file,
        .certificate = job->http_certificate,
        .certificate_key = job->http_key};
    static vfl_http *server;
    return vfl_http_start(&server, &options, err);
}

static vfl_status start(vfl_job *job, void *context, vfl_error *err)
{
    players *all = context;

    if (job->one_party && job->party == VFL_ARBITER)
        return vfl_fail(err, VFL_EINPUT, "the arbiter has no part in serving");
    if (job->one_party && job->party != VFL_GUEST)
        vfl_serve_host(job);
    vfl_job_for_serving(job);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        if (job->one_party && job->party != host)
            continue;
        VFL_TRY(vfl_lookup_server_start(&all->hosts[host], job, host, NULL, err));
    }
    return job->one_party && job->party != VFL_GUEST ? VFL_OK : start_guest(&all->guest, job, err);
}

/* It returns only if it cannot start: the server's threads use the job until the process ends. */
static vfl_status serve_alone(vfl_job *job, vfl_error *err)
{
    static vfl_service guest;
    sigset_t stops;
    int received = 0;

    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    VFL_TRY(start_guest(&guest, job, err));
    vfl_log("guest", "ready to score");
    sigwait(&stops, &received);
    _exit(0);
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    players *all = context;
    vfl_party party;
    vfl_status status = vfl_party_open(&party, job, net, notes, err);

    if (status == VFL_OK)
        status = party.self == VFL_GUEST
                     ? vfl_lookup_queue_run(&all->guest.queue, &party, err)
                     : vfl_lookup_server_run(&all->hosts[party.self], &party, err);
    vfl_party_close(&party);
    return status;
}

int vfl_command_serve(vfl_names arguments)
{
    static players all;

    vfl_log_start_stamps();
    return vfl_predictor_launch(&(vfl_command){.name = "serve",
                                               .run = play,
                                               .context = &all,
                                               .name_runs = vfl_predict.name_runs,
                                               .start_service = start},
                                serve_alone, arguments);
}
