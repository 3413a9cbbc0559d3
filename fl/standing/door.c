#include "fl/standing/door.h"

#include "core/base/log.h"
#include "fl/net/stream.h"
#include "fl/net/tls.h"
#include "fl/predict/lookup_host.h"
#include "fl/service/priority.h"
#include "fl/standing/relay.h"
#include "fl/standing/supervisor.h"

#include <string.h>
#include <unistd.h>

#define MOST_CONNECTIONS (VFL_MOST_SESSIONS + 64) /* for one guest, with those of its jobs */

/* A caller who has proved itself, on a thread of its own. */
typedef struct {
    vfl_supervisor *supervisor;
    vfl_loaded_policy *loaded; /* under which it did */
    size_t *ranks;             /* its rank in each guest's job, or SIZE_MAX */
    vfl_guest_tally *tally;    /* of the guest whose connections it counts among */
    vfl_line line, worker;
    vfl_call call;
    /* Once it is admitted. */
    bool to_job;
    const char *guest;  /* whose worker it has */
    uint64_t adoptions; /* the supervisor's, when its certificate was last checked */
} visitor;

static void free_visitor(visitor *v)
{
    if (v->tally != NULL)
        v->tally->connections--;
    vfl_line_close(&v->line);
    vfl_line_close(&v->worker);
    vfl_call_free(&v->call);
    vfl_policy_release(v->loaded);
    free(v->ranks);
    free(v);
}

/* The first guest in whose job the caller has a place, or NULL. `as_guest` says which place. */
static const vfl_policy_guest *guest_of(const visitor *v, bool as_guest)
{
    for (size_t i = 0; i < v->loaded->policy.guest_count; i++)
        if (v->ranks[i] != SIZE_MAX && (v->ranks[i] == VFL_GUEST) == as_guest)
            return &v->loaded->policy.guests[i];
    return NULL;
}

/* Whether the caller is the party that its call names, in this guest's job. */
static bool is_party_of(const visitor *v, const char *guest_name)
{
    const vfl_policy_guest *guest = vfl_policy_find(&v->loaded->policy, guest_name);
    const size_t rank = guest != NULL ? v->ranks[guest - v->loaded->policy.guests] : SIZE_MAX;

    return rank != SIZE_MAX && strcmp(guest->job->parties[rank].name, v->call.head.from) == 0;
}

/* The next three hold the lock. A verdict other than VFL_CALL_ADMITTED leaves *out NULL. */

/* An arbiter or another host may only join a job that its guest has begun. */
static vfl_reply route_partner(vfl_worker **out, const visitor *v)
{
    for (vfl_worker *worker = v->supervisor->workers; worker != NULL; worker = worker->next)
        if (worker->kind != VFL_CALL_TO_SERVE && worker->session == v->call.head.session &&
            worker->retired == 0 && is_party_of(v, worker->tally->guest))
            *out = worker;
    if (*out != NULL)
        return vfl_reply_of(VFL_CALL_ADMITTED, "");
    return vfl_reply_of(VFL_CALL_LATER, "the guest has no such job there yet");
}

static vfl_reply route_guest(vfl_worker **out, const visitor *v, const vfl_policy_guest *guest)
{
    vfl_supervisor *supervisor = v->supervisor;
    const vfl_call_head *head = &v->call.head;
    vfl_call_kind kind = VFL_CALL_KINDS;
    vfl_error err;

    if (!is_party_of(v, guest->name) || head->session == 0)
        return vfl_reply_of(VFL_CALL_REFUSED, "the call is malformed");
    if (vfl_policy_check_date(guest, &err) != VFL_OK ||
        vfl_call_kind_of(&kind, head, &err) != VFL_OK)
        return vfl_reply_of(VFL_CALL_REFUSED, err.reason);
    for (vfl_worker *worker = supervisor->workers; worker != NULL; worker = worker->next)
        if (worker->tally == v->tally && worker->kind == kind && worker->retired == 0 &&
            (kind == VFL_CALL_TO_SERVE || worker->session == head->session))
            *out = worker;
    if (*out != NULL)
        return vfl_reply_of(VFL_CALL_ADMITTED, "");
    if (head->rejoining)
        return vfl_reply_of(VFL_CALL_FORGOTTEN, "");
    if (kind != VFL_CALL_TO_SERVE && vfl_supervisor_jobs(supervisor, v->tally) >= VFL_MOST_JOBS)
        return vfl_reply_of(VFL_CALL_LATER, "it runs as many of the guest's jobs as it takes at "
                                            "once, and this one waits for its turn");
    if (vfl_supervisor_spawn(out, supervisor, v->tally, kind, head->session, &err) == VFL_OK)
        return vfl_reply_of(VFL_CALL_ADMITTED, "");
    vfl_log(supervisor->name, "%s: warning: %s", guest->name, err.message);
    return vfl_reply_to_failure(VFL_EIO, &err);
}

/* Give the worker one end of a new socket, and keep the other. */
static vfl_reply route(visitor *v)
{
    const vfl_policy_guest *guest = guest_of(v, true);
    vfl_worker *worker = NULL;
    int ends[2];

    if (v->supervisor->loaded != v->loaded)
        return vfl_reply_of(VFL_CALL_LATER, "it has just read its policy again");
    const vfl_reply reply =
        guest != NULL ? route_guest(&worker, v, guest) : route_partner(&worker, v);
    if (worker == NULL)
        return reply;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        return vfl_reply_of(VFL_CALL_LATER, "it has too many open files");
    v->worker = (vfl_line){.socket = ends[0]};
    v->to_job = worker->kind != VFL_CALL_TO_SERVE;
    v->guest = worker->tally->guest;
    v->adoptions = v->supervisor->adoptions;
    const bool sent = vfl_supervisor_order(v->supervisor, worker, ends[1]);
    close(ends[1]);
    return sent ? reply : vfl_reply_of(VFL_CALL_LATER, "it is busy");
}

/* A worker logs its own refusals. */
static vfl_reply answer_call(visitor *v)
{
    vfl_supervisor *supervisor = v->supervisor;
    char event[sizeof(vfl_reply) + VFL_MAX_NAME + 32];
    vfl_error err = {0};
    const vfl_status status = vfl_call_read(&v->call, v->line, &err);
    vfl_reply reply = vfl_reply_to_failure(status, &err);

    if (status == VFL_OK) {
        pthread_mutex_lock(&supervisor->lock);
        reply = route(v);
        pthread_mutex_unlock(&supervisor->lock);
    }
    snprintf(event, sizeof event, "%s: refused a call: %s", v->tally->guest, reply.reason);
    if (reply.verdict == VFL_CALL_REFUSED && vfl_is_news(&supervisor->said, event))
        vfl_log(supervisor->name, "%s", event);
    if (reply.verdict == VFL_CALL_ADMITTED &&
        vfl_call_make(&reply, v->worker, &v->call, &err) != VFL_OK)
        return vfl_reply_of(VFL_CALL_LATER, "its process for the job did not answer");
    return reply;
}

/* A guest or a partner that the policy no longer has is for vfl_supervisor_adopt to deal with. */
static vfl_status check_certificate(const visitor *v, const vfl_loaded_policy *loaded,
                                    vfl_error *err)
{
    const vfl_policy_guest *guest = vfl_policy_find(&loaded->policy, v->guest);

    for (size_t party = 0; guest != NULL && party < guest->job->party_count; party++)
        if (strcmp(guest->job->parties[party].name, v->call.head.from) == 0)
            return vfl_credentials_check_certificate(
                &loaded->credentials[guest - loaded->policy.guests], party, v->line.ssl, err);
    return VFL_OK;
}

/* A connection for look-ups lasts for months, so each new policy checks its certificate again. */
static bool may_stay(void *context)
{
    visitor *v = context;
    const uint64_t adoptions = v->supervisor->adoptions;
    vfl_error err;

    if (adoptions == v->adoptions)
        return true;
    v->adoptions = adoptions;
    vfl_loaded_policy *loaded = vfl_supervisor_policy(v->supervisor);
    const vfl_status status = check_certificate(v, loaded, &err);
    vfl_policy_release(loaded);
    if (status != VFL_OK)
        vfl_log(v->supervisor->name, "%s: closed a connection: %s", v->guest, err.message);
    return status == VFL_OK;
}

static void *attend(void *context)
{
    visitor *v = context;
    const vfl_reply reply = answer_call(v);

    v->tally->refused += reply.verdict == VFL_CALL_REFUSED;
    vfl_reply_send(v->line, reply);
    vfl_call_free(&v->call);
    vfl_policy_release(v->loaded);
    v->loaded = NULL;
    if (v->to_job)
        vfl_lower_priority();
    if (reply.verdict == VFL_CALL_ADMITTED)
        vfl_relay(v->line, v->worker, may_stay, v);
    free_visitor(v);
    return NULL;
}

static vfl_status let_in(visitor *v, vfl_caller *caller, vfl_error *err)
{
    const vfl_policy *policy = &v->loaded->policy;
    vfl_connection connection;
    pthread_t thread;

    if ((v->ranks = calloc(policy->guest_count, sizeof *v->ranks)) == NULL)
        return vfl_no_memory(err);
    VFL_TRY(vfl_tls_answer_any(v->loaded->credentials, v->ranks, policy->guest_count, &connection,
                               caller->socket, vfl_now() + VFL_CALL_SECONDS, err));
    vfl_caller_keep(caller);
    v->line = vfl_line_of_tls(connection.ssl);
    const vfl_policy_guest *guest = guest_of(v, connection.peer == VFL_GUEST);
    pthread_mutex_lock(&v->supervisor->lock);
    v->tally = vfl_supervisor_tally(v->supervisor, guest->name);
    pthread_mutex_unlock(&v->supervisor->lock);
    if (v->tally == NULL)
        return vfl_no_memory(err);
    if (++v->tally->connections > MOST_CONNECTIONS)
        return vfl_fail(err, VFL_EIO, "%s has %d connections already", guest->name,
                        MOST_CONNECTIONS);
    VFL_TRY(vfl_start_quiet_thread(&thread, attend, v, err));
    pthread_detach(thread);
    return VFL_OK;
}

void vfl_door_answer(void *context, vfl_caller *caller)
{
    vfl_supervisor *supervisor = context;
    visitor *v = malloc(sizeof *v);
    vfl_error err;

    if (v == NULL)
        return;
    *v = (visitor){.supervisor = supervisor,
                   .loaded = vfl_supervisor_policy(supervisor),
                   .line = VFL_NO_LINE,
                   .worker = VFL_NO_LINE};
    if (let_in(v, caller, &err) == VFL_OK)
        return;
    if (vfl_is_news(&supervisor->said, err.message))
        vfl_log(supervisor->name, "dropped a connection from %s: %s", caller->address, err.message);
    free_visitor(v);
}
