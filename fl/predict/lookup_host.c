#include "fl/predict/lookup_host.h"

#include "core/base/log.h"
#include "fl/net/visit.h"
#include "fl/predict/lookup_server.h"
#include "fl/service/repeats.h"

#include <malloc.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#define UNUSED_SECONDS 300.0 /* after which a run is let go */
#define SPARE_RUNS 2         /* that are kept while unused */
#define STOP_SECONDS 2.0

typedef struct live_run {
    struct live_run *next;
    vfl_job *job;
    vfl_lookup_server server;
    size_t users; /* its sessions, and one more while it is the preloaded run */
    double last_used;
} live_run;

typedef struct session {
    struct session *next;
    vfl_lookup_host *host;
    uint64_t id;
    vfl_job *job;
    live_run *run;
    vfl_command command;
    vfl_visit visit;
} session;

struct vfl_lookup_host {
    const char *speaker;
    vfl_job_of_call *job_of_call;
    const void *context;
    volatile sig_atomic_t stopping;
    vfl_repeats said;
    pthread_mutex_t lock; /* over the rest */
    size_t max_scores;
    live_run *runs, *preloaded;
    session *sessions;
    size_t session_count;
};

vfl_lookup_host *vfl_lookup_host_new(const char *speaker, vfl_job_of_call *job_of_call,
                                     const void *context, size_t max_scores)
{
    vfl_lookup_host *host = malloc(sizeof *host);

    if (host != NULL)
        *host = (vfl_lookup_host){.speaker = speaker,
                                  .job_of_call = job_of_call,
                                  .context = context,
                                  .said = VFL_NO_REPEATS,
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .max_scores = max_scores};
    return host;
}

/* Runs */

static void free_run(live_run *run)
{
    vfl_lookup_server_stop(&run->server);
    vfl_job_free(run->job);
    free(run);
}

static size_t count_runs(const vfl_lookup_host *host, bool only_used)
{
    size_t count = 0;

    for (const live_run *run = host->runs; run != NULL; run = run->next)
        count += !only_used || run->users > 0;
    return count;
}

/* The lock is held. *out gains a user. */
static vfl_status use_run(live_run **out, vfl_lookup_host *host, const vfl_call *call,
                          vfl_error *err)
{
    const char *id = call->head.runs.run;
    live_run *run = host->runs;

    while (run != NULL && strcmp(run->server.predictor.model.run, id) != 0)
        run = run->next;
    if (run == NULL) {
        if (count_runs(host, true) >= VFL_MOST_LIVE_RUNS)
            return vfl_fail(err, VFL_EINPUT, "the guest is serving too many runs at once");
        if ((run = calloc(1, sizeof *run)) == NULL)
            return vfl_no_memory(err);
        vfl_status status = host->job_of_call(&run->job, host->context, call, err);
        if (status == VFL_OK)
            status = vfl_lookup_server_open(&run->server, run->job, run->job->party, id, err);
        if (status != VFL_OK) {
            free_run(run);
            return status;
        }
        run->server.max_scores = host->max_scores;
        run->next = host->runs;
        host->runs = run;
    }
    run->users++;
    *out = run;
    return VFL_OK;
}

/* The lock is held. Accepts NULL. */
static void leave_run(live_run *run)
{
    if (run == NULL)
        return;
    run->users--;
    run->last_used = vfl_now();
}

vfl_status vfl_lookup_host_preload(vfl_lookup_host *host, const vfl_call *call, vfl_error *err)
{
    live_run *run = NULL;

    pthread_mutex_lock(&host->lock);
    vfl_status status = use_run(&run, host, call, err);
    pthread_mutex_unlock(&host->lock);
    VFL_TRY(status);
    status = vfl_lookup_server_await(&run->server, err);
    pthread_mutex_lock(&host->lock);
    leave_run(status == VFL_OK ? host->preloaded : run);
    if (status == VFL_OK)
        host->preloaded = run;
    pthread_mutex_unlock(&host->lock);
    return status;
}

/* Take out the run that has been unused for longest, if its time is up or there are too many. */
static live_run *take_unused(vfl_lookup_host *host)
{
    live_run **oldest = NULL, *taken = NULL;

    pthread_mutex_lock(&host->lock);
    for (live_run **link = &host->runs; *link != NULL; link = &(*link)->next)
        if ((*link)->users == 0 && (oldest == NULL || (*link)->last_used < (*oldest)->last_used))
            oldest = link;
    if (oldest != NULL && (vfl_now() > (*oldest)->last_used + UNUSED_SECONDS ||
                           count_runs(host, false) > count_runs(host, true) + SPARE_RUNS)) {
        taken = *oldest;
        *oldest = taken->next;
    }
    pthread_mutex_unlock(&host->lock);
    return taken;
}

void vfl_lookup_host_tidy(vfl_lookup_host *host)
{
    for (live_run *run = NULL; (run = take_unused(host)) != NULL;) {
        free_run(run);
        malloc_trim(0);
    }
}

bool vfl_lookup_host_is_stale(vfl_lookup_host *host)
{
    bool stale = false;

    pthread_mutex_lock(&host->lock);
    for (live_run *run = host->runs; run != NULL; run = run->next)
        stale |= vfl_table_source_is_stale(&run->server.tables);
    pthread_mutex_unlock(&host->lock);
    return stale;
}

void vfl_lookup_host_set_max_scores(vfl_lookup_host *host, size_t max_scores)
{
    pthread_mutex_lock(&host->lock);
    host->max_scores = max_scores;
    for (live_run *run = host->runs; run != NULL; run = run->next)
        run->server.max_scores = max_scores;
    pthread_mutex_unlock(&host->lock);
}

/* Sessions */

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    vfl_party party;
    vfl_status status = vfl_party_open(&party, job, net, notes, err);

    if (status == VFL_OK)
        status = vfl_lookup_server_run(context, &party, err);
    vfl_party_close(&party);
    return status;
}

static void free_session(session *s)
{
    vfl_visit_close(&s->visit);
    vfl_job_free(s->job);
    free(s);
}

static void *run_session(void *argument)
{
    session *s = argument;
    vfl_lookup_host *host = s->host;
    session **link = &host->sessions;
    vfl_error err;

    vfl_log_set_run(s->run->server.predictor.model.run);
    vfl_log(host->speaker, "a session of look-ups has begun");
    if (vfl_visit_run(&s->visit, INFINITY, &host->stopping, &err) != VFL_OK)
        vfl_log(host->speaker, "a session of look-ups has ended: %s", err.message);
    pthread_mutex_lock(&host->lock);
    while (*link != s)
        link = &(*link)->next;
    *link = s->next;
    host->session_count--;
    leave_run(s->run);
    pthread_mutex_unlock(&host->lock);
    free_session(s);
    malloc_trim(0);
    return NULL;
}

static vfl_status open_session(session *s, const vfl_call *call, vfl_error *err)
{
    vfl_lookup_host *host = s->host;
    pthread_t thread;

    VFL_TRY(host->job_of_call(&s->job, host->context, call, err));
    VFL_TRY(use_run(&s->run, host, call, err));
    s->command = (vfl_command){
        .name = "serve", .run = play, .context = &s->run->server, .speaker = host->speaker};
    VFL_TRY(vfl_visit_open(&s->visit, s->job, &s->command, &call->head, err));
    if (pthread_create(&thread, NULL, run_session, s) != 0)
        return vfl_fail(err, VFL_ENOMEM, "out of memory, or of threads");
    pthread_detach(thread);
    return VFL_OK;
}

/* The lock is held. NULL, and the reply to give, if there is to be no such session. */
static session *find_session(vfl_reply *reply, vfl_lookup_host *host, const vfl_call *call)
{
    session *s = host->sessions;
    vfl_error err;

    while (s != NULL && s->id != call->head.session)
        s = s->next;
    if (s != NULL)
        return s;
    *reply =
        call->head.rejoining
            ? vfl_reply_of(VFL_CALL_FORGOTTEN, "")
            : vfl_reply_of(VFL_CALL_LATER, "it has as many sessions with the guest as it takes");
    if (call->head.rejoining || host->stopping || host->session_count >= VFL_MOST_SESSIONS ||
        (s = calloc(1, sizeof *s)) == NULL)
        return NULL;
    *s = (session){.next = host->sessions, .host = host, .id = call->head.session};
    const vfl_status status = open_session(s, call, &err);
    if (status != VFL_OK) {
        if (vfl_is_news(&host->said, err.message))
            vfl_log(host->speaker, "refused to serve: %s", err.message);
        *reply = vfl_reply_to_failure(status, &err);
        leave_run(s->run);
        free_session(s);
        return NULL;
    }
    host->sessions = s;
    host->session_count++;
    return s;
}

void vfl_lookup_host_take(vfl_lookup_host *host, const vfl_call *call, vfl_line line)
{
    vfl_reply reply;

    pthread_mutex_lock(&host->lock);
    session *s = find_session(&reply, host, call);
    if (s != NULL)
        vfl_visit_take(&s->visit, &call->head, line);
    pthread_mutex_unlock(&host->lock);
    if (s != NULL)
        return;
    vfl_reply_send(line, reply);
    vfl_line_close(&line);
}

bool vfl_lookup_host_has_guest(vfl_lookup_host *host)
{
    bool connected = false;

    pthread_mutex_lock(&host->lock);
    for (session *s = host->sessions; s != NULL; s = s->next)
        connected |= vfl_visit_has_guest(&s->visit);
    pthread_mutex_unlock(&host->lock);
    return connected;
}

void vfl_lookup_host_stop(vfl_lookup_host *host)
{
    const double deadline = vfl_now() + STOP_SECONDS;

    host->stopping = 1;
    while (vfl_lookup_host_has_guest(host) && vfl_now() < deadline)
        usleep(10000);
}
