#include "fl/standing/worker.h"

#include "core/base/log.h"
#include "core/dense/blas.h"
#include "fl/job/exit.h"
#include "fl/mpc/checkpoint.h"
#include "fl/net/visit.h"
#include "fl/predict/lookup_host.h"
#include "fl/predict/predict.h"
#include "fl/run/match.h"
#include "fl/run/train.h"
#include "fl/service/memory.h"
#include "fl/service/priority.h"
#include "fl/standing/admit.h"
#include "fl/standing/control.h"
#include "fl/state/run_count.h"

#include <fcntl.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define GRACE_SECONDS 0.5 /* for the work to notice a failure */

typedef struct {
    vfl_policy policy;
    const vfl_policy_guest *guest;
    char speaker[2 * VFL_MAX_NAME + 8];
    vfl_lookup_host *lookups; /* or else the job's: */
    vfl_command command;
    vfl_visit visit;
} worker;

static volatile sig_atomic_t stopping;

static void on_signal(int number)
{
    (void)number;
    stopping = 1;
}

static _Noreturn void end(const worker *w, vfl_status status, const vfl_error *err)
{
    const int exit_status = vfl_exit_status(status, w->speaker, err);

    fflush(NULL);
    _exit(exit_status);
}

/* Wait for a call, which the caller frees. */
static vfl_line next_call(vfl_call *call, worker *w)
{
    vfl_order order;
    vfl_error err;

    while (vfl_order_receive(&order)) {
        vfl_line line = {.socket = order.line};
        if (w->lookups != NULL)
            vfl_lookup_host_set_max_scores(w->lookups, order.max_scores);
        if (!vfl_line_is_open(line))
            continue;
        if (vfl_call_read(call, line, &err) == VFL_OK)
            return line;
        vfl_call_free(call);
        vfl_line_close(&line);
    }
    _exit(1);
}

static _Noreturn void *take_calls(void *context)
{
    worker *w = context;

    for (vfl_call call;; vfl_call_free(&call)) {
        const vfl_line line = next_call(&call, w);
        if (w->lookups != NULL)
            vfl_lookup_host_take(w->lookups, &call, line);
        else
            vfl_visit_take(&w->visit, &call.head, line);
    }
}

/* Look-ups */

static vfl_status job_of_call(vfl_job **out, const void *context, const vfl_call *call,
                              vfl_error *err)
{
    const worker *w = context;

    return vfl_admit(out, &w->policy, w->guest, call, err);
}

static vfl_status answer_lookups(worker *w, vfl_error *err)
{
    pthread_t taker;
    bool said_stale = false;

    vfl_give_freed_memory_back();
    w->lookups = vfl_lookup_host_new(w->speaker, job_of_call, w, 0);
    if (w->lookups == NULL || pthread_create(&taker, NULL, take_calls, w) != 0)
        return vfl_no_memory(err);
    while (!stopping) {
        vfl_lookup_host_tidy(w->lookups);
        const bool stale = vfl_lookup_host_is_stale(w->lookups);
        if (stale != said_stale && vfl_staleness_send(stale))
            said_stale = stale;
        usleep(200000);
    }
    vfl_lookup_host_stop(w->lookups);
    return VFL_OK;
}

/* A job */

/* When memory runs out, the system is to end a job rather than the look-ups. The file is root's
 * while a process cannot be dumped, and we hold no secret yet. */
static void give_way(void)
{
    vfl_lower_priority();
    prctl(PR_SET_DUMPABLE, 1);
    const int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (file >= 0) {
        dprintf(file, "1000");
        close(file);
    }
    prctl(PR_SET_DUMPABLE, 0);
}

static vfl_status prepare_training(vfl_job *job, const vfl_call_runs *runs, vfl_error *err)
{
    VFL_TRY(vfl_check_run_count(job, err));
    if (!job->resume || runs->resumed[0] == '\0')
        return VFL_OK;
    const char *earlier = vfl_run_folder(job, runs->resumed);
    VFL_TRY(vfl_arena_check(&job->arena, err));
    return vfl_checkpoint_carry(job->output, earlier, job->parties[job->party].name, err);
}

static vfl_status open_job(vfl_job **job, worker *w, const vfl_call *call, vfl_error *err)
{
    static const vfl_command *const commands[VFL_CALL_KINDS] = {
        [VFL_CALL_TO_TRAIN] = &vfl_train,
        [VFL_CALL_TO_PREDICT] = &vfl_predict,
        [VFL_CALL_TO_MATCH] = &vfl_match,
        [VFL_CALL_TO_COUNT] = &vfl_match_count,
    };
    vfl_call_kind kind = VFL_CALL_KINDS;

    VFL_TRY(vfl_call_kind_of(&kind, &call->head, err));
    VFL_TRY(vfl_admit(job, &w->policy, w->guest, call, err));
    if (kind == VFL_CALL_TO_TRAIN)
        VFL_TRY(prepare_training(*job, &call->head.runs, err));
    if (kind == VFL_CALL_TO_MATCH || kind == VFL_CALL_TO_COUNT)
        VFL_TRY(vfl_check_run_count(*job, err));
    w->command = *commands[kind];
    w->command.speaker = w->speaker;
    return vfl_visit_open(&w->visit, *job, &w->command, &call->head, err);
}

/* A run's folder goes if nothing is left in it. */
static void clear_up(vfl_job *job, const char *run, bool checkpoint_too)
{
    const char *name = job->parties[job->party].name, *folder = vfl_run_folder(job, run);
    const char *inner =
        folder != NULL ? vfl_arena_printf(&job->arena, "%s/%s", folder, name) : NULL;

    if (run[0] == '\0' || inner == NULL)
        return;
    if (checkpoint_too)
        vfl_checkpoint_remove_in(folder, name);
    rmdir(inner);
    rmdir(folder);
}

/* A failed attempt keeps the checkpoint that it began. One that it was given is still in the folder
 * that it came from. */
static void clear_up_after(vfl_job *job, const vfl_call_runs *runs, vfl_status status)
{
    char began[VFL_CALL_RUN_BYTES];

    vfl_checkpoint_run_in(began, job->output, job->parties[job->party].name);
    clear_up(job, runs->run, strcmp(began, runs->run) != 0);
    clear_up(job, runs->resumed, status == VFL_OK);
}

static vfl_status play_job(worker *w, vfl_error *err)
{
    vfl_call call;
    vfl_job *job = NULL;
    pthread_t taker;
    const vfl_line line = next_call(&call, w);

    vfl_log_set_run(call.head.runs.run[0] != '\0' ? call.head.runs.run : NULL);
    vfl_status status = open_job(&job, w, &call, err);
    if (status != VFL_OK) {
        vfl_reply_send(line, vfl_reply_to_failure(status, err));
        return vfl_fail(err, status, "refused to %s: %s", call.head.command, err->message);
    }
    vfl_visit_take(&w->visit, &call.head, line);
    VFL_TRY(vfl_start_quiet_thread(&taker, take_calls, w, err));
    vfl_log(w->speaker, "%s has begun", call.head.command);
    status = vfl_visit_run(&w->visit, GRACE_SECONDS, &stopping, err);
    clear_up_after(job, &call.head.runs, status);
    if (status == VFL_OK)
        vfl_log(w->speaker, "%s is done", call.head.command);
    return status;
}

static vfl_status work(worker *w, const char *guest, bool lookups, vfl_error *err)
{
    size_t length = 0;
    char *text = vfl_snapshot_text(&length, STDIN_FILENO);

    if (text == NULL)
        return vfl_no_memory(err);
    const vfl_status status = vfl_policy_parse(&w->policy, text, length, "the policy", err);
    free(text);
    VFL_TRY(status);
    if ((w->guest = vfl_policy_find(&w->policy, guest)) == NULL)
        return vfl_fail(err, VFL_EINPUT, "the policy has no such guest");
    snprintf(w->speaker, sizeof w->speaker, "%s: %s", w->policy.name, guest);
    VFL_TRY(vfl_blas_reserve(err));
    return lookups ? answer_lookups(w, err) : play_job(w, err);
}

void vfl_worker_run(const char *guest, bool lookups)
{
    static worker w = {.speaker = "vfl"};
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    vfl_error err;

    prctl(PR_SET_NAME, "vfl");
    sigaction(SIGTERM, &action, NULL);
    signal(SIGHUP, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    if (!lookups)
        give_way();
    end(&w, work(&w, guest, lookups, &err), &err);
}
