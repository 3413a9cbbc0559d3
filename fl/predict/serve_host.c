#include "fl/predict/serve_host.h"

#include "core/base/log.h"
#include "fl/job/exit.h"
#include "fl/net/dial.h"
#include "fl/net/listener.h"
#include "fl/net/stream.h"
#include "fl/net/tls.h"
#include "fl/predict/lookup_host.h"
#include "fl/predict/predictor.h"
#include "fl/service/repeats.h"
#include "fl/service/signals.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define DIAL_PAUSE 250000     /* microseconds */
#define PAUSES_TO_BE_CALLED 6 /* that a host with a port gives the guest, before it dials */

/* One reading of our keys and the guest's authority. A handshake may outlast the next. */
typedef struct {
    vfl_credentials credentials;
    _Atomic size_t users;
} keyring;

typedef struct {
    const vfl_job *job;
    const vfl_job_party *own;
    pthread_mutex_t lock; /* over `keys` */
    keyring *keys;
    vfl_lookup_host *lookups;
    vfl_repeats said;
    sem_t reload;
} service;

/* Accepts NULL. */
static void release_keys(keyring *keys)
{
    if (keys == NULL || --keys->users > 0)
        return;
    vfl_credentials_free(&keys->credentials);
    free(keys);
}

/* After a failure, any earlier keys stay. */
static vfl_status read_keys(service *self, vfl_error *err)
{
    vfl_notes notes = {.speaker = self->own->name};
    keyring *keys = calloc(1, sizeof *keys), *unused = keys;

    if (keys == NULL)
        return vfl_no_memory(err);
    keys->users = 1;
    const vfl_status status =
        vfl_credentials_read(&keys->credentials, self->job, self->job->party, &notes, err);
    vfl_notes_free(&notes);
    keys->credentials.standing = true;
    if (status == VFL_OK) {
        pthread_mutex_lock(&self->lock);
        unused = self->keys;
        self->keys = keys;
        pthread_mutex_unlock(&self->lock);
    }
    release_keys(unused);
    return status;
}

/* As vfl_tls_connect, with the keys that we have now. */
static vfl_status shake_hands(vfl_connection *out, service *self, int socket, size_t peer,
                              vfl_error *err)
{
    pthread_mutex_lock(&self->lock);
    keyring *keys = self->keys;
    keys->users++;
    pthread_mutex_unlock(&self->lock);
    const vfl_status status =
        vfl_tls_connect(&keys->credentials, out, socket, peer, vfl_now() + VFL_CALL_SECONDS, err);
    release_keys(keys);
    return status;
}

static vfl_status job_of_call(vfl_job **out, const void *context, const vfl_call *call,
                              vfl_error *err)
{
    (void)call;
    *out = vfl_job_copy(context);
    return *out != NULL ? VFL_OK : vfl_no_memory(err);
}

/* A guest that we dial may be waiting for our `train` or `predict`, so it is not sent away. */
static vfl_status take_call(service *self, vfl_line line, bool dialled, vfl_error *err)
{
    vfl_call call;
    vfl_status status = vfl_call_read(&call, line, err);

    if (status == VFL_OK && strcmp(call.head.command, "serve") != 0)
        status =
            vfl_refuse(err,
                       "it runs vfl serve, which only answers look-ups. To train and predict "
                       "on the same port, it would run vfl host",
                       "the guest asks for \"%s\", which vfl serve does not answer; see vfl host",
                       call.head.command);
    if (status == VFL_OK) {
        vfl_lookup_host_take(self->lookups, &call, line);
    } else {
        if (status == VFL_EINPUT)
            vfl_reply_send(line,
                           vfl_reply_of(dialled ? VFL_CALL_LATER : VFL_CALL_REFUSED, err->reason));
        vfl_line_close(&line);
    }
    vfl_call_free(&call);
    return status;
}

static void answer(void *context, vfl_caller *caller)
{
    service *self = context;
    vfl_connection connection;
    vfl_error err;
    vfl_status status = shake_hands(&connection, self, caller->socket, SIZE_MAX, &err);

    if (status == VFL_OK) {
        vfl_caller_keep(caller);
        status = take_call(self, vfl_line_of_tls(connection.ssl), false, &err);
    }
    if (status != VFL_OK && vfl_is_news(&self->said, err.message))
        vfl_log(self->own->name, "dropped a connection from %s: %s", caller->address, err.message);
}

static void hold_nothing(void *context, int socket)
{
    (void)context;
    (void)socket;
}

static vfl_status meet_dialled(void *context, int socket, vfl_error *err)
{
    service *self = context;
    vfl_connection connection;
    const vfl_status status = shake_hands(&connection, self, socket, VFL_GUEST, err);

    if (status == VFL_OK)
        return take_call(self, vfl_line_of_tls(connection.ssl), true, err);
    close(socket);
    return status;
}

/* A firewall may let only us dial. */
static _Noreturn void *keep_dialling(void *context)
{
    service *self = context;
    const char *address = self->job->parties[VFL_GUEST].address;
    const vfl_dialler how = {
        .job = self->job, .context = self, .hold = hold_nothing, .meet = meet_dialled};
    const size_t patience = vfl_party_port(self->own) != NULL ? PAUSES_TO_BE_CALLED : 1;
    vfl_error err;

    for (size_t pauses = 0;; usleep(DIAL_PAUSE)) {
        pauses = vfl_lookup_host_has_guest(self->lookups) ? 0 : pauses + 1;
        if (pauses < patience)
            continue;
        pauses = 0;
        if (vfl_dial(&how, address, &err) != VFL_OK && vfl_is_news(&self->said, err.message))
            vfl_log(self->own->name, "cannot yet reach guest at %s: %s", address, err.message);
    }
}

static vfl_status preload_latest(service *self, vfl_error *err)
{
    vfl_call call = {0};
    vfl_predictor latest;
    vfl_notes unspoken = {0};
    const vfl_status status =
        vfl_predictor_open(&latest, self->job, self->job->party, &unspoken, err);

    snprintf(call.head.runs.run, sizeof call.head.runs.run, "%s", latest.model.run);
    vfl_predictor_free(&latest);
    vfl_notes_free(&unspoken);
    return status == VFL_OK ? vfl_lookup_host_preload(self->lookups, &call, err) : status;
}

static vfl_status open_port(service *self, vfl_error *err)
{
    static vfl_listener *listener;
    const char *port = vfl_party_port(self->own);
    pthread_t dialler;

    if (port != NULL) {
        VFL_TRY(vfl_listener_open(&listener, port, answer, self, err));
        vfl_log(self->own->name, "listening on %s", port);
    }
    if (self->job->parties[VFL_GUEST].address == NULL)
        return VFL_OK;
    return vfl_start_quiet_thread(&dialler, keep_dialling, self, err);
}

static vfl_status start(service *self, vfl_error *err)
{
    const vfl_job *job = self->job;

    VFL_TRY(vfl_job_need_identities(job, err));
    if (vfl_party_port(self->own) == NULL && job->parties[VFL_GUEST].address == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "neither %s nor guest has an address in this job: of each two parties, at "
                        "least one needs one",
                        self->own->name);
    VFL_TRY(read_keys(self, err));
    self->lookups = vfl_lookup_host_new(self->own->name, job_of_call, job, self->own->max_scores);
    return self->lookups != NULL ? VFL_OK : vfl_no_memory(err);
}

/* Preparing a file takes a while, so signals have a thread of their own. */
static _Noreturn void *await_signals(void *context)
{
    service *self = context;
    const sigset_t signals = vfl_service_signals();
    int received = 0;

    while (sigwait(&signals, &received) == 0 && received == SIGHUP)
        sem_post(&self->reload);
    vfl_lookup_host_stop(self->lookups);
    vfl_log(self->own->name, "stopped");
    _exit(0);
}

static vfl_status serve(const vfl_job *job, vfl_error *err)
{
    static service self = {.lock = PTHREAD_MUTEX_INITIALIZER, .said = VFL_NO_REPEATS};
    const sigset_t signals = vfl_service_signals();
    pthread_t watcher;

    self.job = job;
    self.own = &job->parties[job->party];
    sem_init(&self.reload, 0, 0);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    VFL_TRY(start(&self, err));
    VFL_TRY(vfl_start_quiet_thread(&watcher, await_signals, &self, err));
    VFL_TRY(preload_latest(&self, err));
    VFL_TRY(open_port(&self, err));
    for (struct timespec until;; vfl_lookup_host_tidy(self.lookups)) {
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec++;
        if (sem_clockwait(&self.reload, CLOCK_MONOTONIC, &until) != 0)
            continue;
        if (read_keys(&self, err) != VFL_OK)
            vfl_log(self.own->name, "warning: the earlier keys stay: %s", err->message);
        if (preload_latest(&self, err) == VFL_OK)
            vfl_log(self.own->name, "the latest model is ready");
        else
            vfl_log(self.own->name, "warning: the latest model cannot be served: %s", err->message);
    }
}

/* Its threads use the job until the process ends, so a failure ends the process here. */
int vfl_serve_host(vfl_job *job)
{
    vfl_error err;

    vfl_job_for_serving(job);
    const vfl_status status = serve(job, &err);
    _exit(vfl_exit_status(status, job->parties[job->party].name, &err));
}
