#include "fl/standing/supervisor.h"

#include "core/base/log.h"
#include "fl/standing/control.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_SECONDS 5.0 /* that a worker has to stop */

static vfl_status check_file(const vfl_job *job, vfl_error *err)
{
    const char *data = job->parties[job->party].data;

    if (data != NULL && access(data, R_OK) != 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", data, strerror(errno));
    return VFL_OK;
}

static vfl_status read_credentials(vfl_loaded_policy *loaded, vfl_error *err)
{
    vfl_policy *policy = &loaded->policy;
    vfl_notes notes = {.speaker = policy->name};

    loaded->credentials = VFL_NEW(&policy->arena, vfl_credentials, policy->guest_count);
    vfl_status status = vfl_arena_check(&policy->arena, err);
    for (size_t i = 0; i < policy->guest_count && status == VFL_OK; i++) {
        const vfl_job *job = policy->guests[i].job;
        status = vfl_credentials_read(&loaded->credentials[i], job, job->party, &notes, err);
        loaded->credentials[i].standing = true;
        notes.speaker = NULL; /* they are the same for every guest */
        if (status == VFL_OK)
            status = check_file(job, err);
    }
    vfl_notes_free(&notes);
    return status;
}

vfl_status vfl_policy_load(vfl_loaded_policy **out, const char *path, vfl_error *err)
{
    vfl_loaded_policy *loaded = *out = calloc(1, sizeof *loaded);
    size_t length = 0;

    if (loaded == NULL)
        return vfl_no_memory(err);
    loaded->users = 1;
    VFL_TRY(vfl_policy_snapshot(&loaded->snapshot, path, err));
    char *text = vfl_snapshot_text(&length, loaded->snapshot);
    if (text == NULL)
        return vfl_no_memory(err);
    const vfl_status status = vfl_policy_parse(&loaded->policy, text, length, path, err);
    free(text);
    return status == VFL_OK ? read_credentials(loaded, err) : status;
}

void vfl_policy_release(vfl_loaded_policy *loaded)
{
    if (loaded == NULL || --loaded->users > 0)
        return;
    for (size_t i = 0; loaded->credentials != NULL && i < loaded->policy.guest_count; i++)
        vfl_credentials_free(&loaded->credentials[i]);
    vfl_policy_free(&loaded->policy);
    if (loaded->snapshot >= 0)
        close(loaded->snapshot);
    free(loaded);
}

vfl_loaded_policy *vfl_supervisor_policy(vfl_supervisor *self)
{
    pthread_mutex_lock(&self->lock);
    vfl_loaded_policy *loaded = self->loaded;
    loaded->users++;
    pthread_mutex_unlock(&self->lock);
    return loaded;
}

vfl_guest_tally *vfl_supervisor_tally(vfl_supervisor *self, const char *guest)
{
    vfl_guest_tally **link = &self->tallies;

    while (*link != NULL && strcmp((*link)->guest, guest) != 0)
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) != NULL)
        snprintf((*link)->guest, sizeof(*link)->guest, "%s", guest);
    return *link;
}

vfl_status vfl_supervisor_spawn(vfl_worker **out, vfl_supervisor *self, vfl_guest_tally *tally,
                                vfl_call_kind kind, uint64_t session, vfl_error *err)
{
    vfl_worker *worker = malloc(sizeof *worker);

    if (worker == NULL)
        return vfl_no_memory(err);
    *worker = (vfl_worker){.next = self->workers, .tally = tally, .kind = kind, .session = session};
    const vfl_status status =
        vfl_worker_spawn(&worker->pid, &worker->control, self->loaded->snapshot, tally->guest,
                         kind == VFL_CALL_TO_SERVE, err);
    if (status == VFL_OK)
        *out = self->workers = worker;
    else
        free(worker);
    return status;
}

bool vfl_supervisor_order(const vfl_supervisor *self, const vfl_worker *worker, int line)
{
    const vfl_job *job = vfl_policy_find(&self->loaded->policy, worker->tally->guest)->job;
    const vfl_order order = {.line = line, .max_scores = job->parties[job->party].max_scores};

    return vfl_order_send(worker->control, order);
}

size_t vfl_supervisor_jobs(const vfl_supervisor *self, const vfl_guest_tally *tally)
{
    size_t jobs = 0;

    for (const vfl_worker *worker = self->workers; worker != NULL; worker = worker->next)
        jobs += worker->tally == tally && worker->kind != VFL_CALL_TO_SERVE;
    return jobs;
}

bool vfl_supervisor_data_is_stale(const vfl_supervisor *self, const vfl_guest_tally *tally)
{
    bool stale = false;

    for (const vfl_worker *worker = self->workers; worker != NULL; worker = worker->next)
        stale |= worker->tally == tally && worker->data_is_stale;
    return stale;
}

static void retire(vfl_worker *worker, int signal_number)
{
    if (worker->retired > 0)
        return;
    worker->retired = vfl_now();
    kill(worker->pid, signal_number);
}

void vfl_supervisor_adopt(vfl_supervisor *self, vfl_loaded_policy *loaded)
{
    pthread_mutex_lock(&self->lock);
    vfl_loaded_policy *old = self->loaded;
    self->loaded = loaded;
    self->adoptions++;
    for (vfl_worker *worker = self->workers; worker != NULL; worker = worker->next) {
        const vfl_policy_guest *before = vfl_policy_find(&old->policy, worker->tally->guest);
        const vfl_policy_guest *now = vfl_policy_find(&loaded->policy, worker->tally->guest);
        if (worker->retired > 0)
            continue;
        if (now == NULL || !vfl_policy_same_guest(before, now) ||
            (worker->kind == VFL_CALL_TO_SERVE &&
             !(vfl_policy_same_lookups(before, now) && vfl_supervisor_order(self, worker, -1))))
            retire(worker, SIGTERM);
    }
    pthread_mutex_unlock(&self->lock);
    vfl_policy_release(old);
}

static void note_end(const vfl_supervisor *self, const vfl_worker *worker, int how)
{
    const bool done = WIFEXITED(how) && WEXITSTATUS(how) == 0;

    if (worker->kind != VFL_CALL_TO_SERVE)
        (done ? worker->tally->done : worker->tally->failed)[worker->kind]++;
    if (!WIFSIGNALED(how) || worker->retired > 0)
        return;
    worker->tally->crashed++;
    vfl_log(self->name, "%s: warning: the process for its %s was ended by a signal: %s",
            worker->tally->guest, vfl_call_commands[worker->kind], strsignal(WTERMSIG(how)));
}

/* A worker that is killed says nothing, so its guest calls again, and hears which limit it met. */
static void check_time(const vfl_supervisor *self, vfl_worker *worker)
{
    const vfl_policy_guest *guest = vfl_policy_find(&self->loaded->policy, worker->tally->guest);
    vfl_error err;

    if (worker->retired > 0 && vfl_now() > worker->retired + STOP_SECONDS)
        kill(worker->pid, SIGKILL);
    if (worker->retired == 0 && vfl_policy_check_date(guest, &err) != VFL_OK)
        retire(worker, SIGKILL);
}

size_t vfl_supervisor_look_over(vfl_supervisor *self)
{
    size_t left = 0;
    int how = 0;

    pthread_mutex_lock(&self->lock);
    for (vfl_worker **link = &self->workers, *worker = NULL; (worker = *link) != NULL;) {
        if (waitpid(worker->pid, &how, WNOHANG) == 0) {
            check_time(self, worker);
            vfl_staleness_receive(&worker->data_is_stale, worker->control);
            link = &worker->next;
            left++;
            continue;
        }
        note_end(self, worker, how);
        *link = worker->next;
        close(worker->control);
        free(worker);
    }
    pthread_mutex_unlock(&self->lock);
    return left;
}

void vfl_supervisor_retire_all(vfl_supervisor *self)
{
    pthread_mutex_lock(&self->lock);
    for (vfl_worker *worker = self->workers; worker != NULL; worker = worker->next)
        retire(worker, SIGTERM);
    pthread_mutex_unlock(&self->lock);
}
