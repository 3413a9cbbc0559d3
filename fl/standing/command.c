#include "fl/standing/command.h"

#include "core/base/log.h"
#include "fl/job/exit.h"
#include "fl/service/signals.h"
#include "fl/standing/control.h"
#include "fl/standing/door.h"
#include "fl/standing/monitoring.h"
#include "fl/standing/supervisor.h"
#include "fl/standing/worker.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    vfl_supervisor supervisor;
    char path[2 * PATH_MAX]; /* the policy's, from the root */
    vfl_loaded_policy *first;
    vfl_listener *listener;
    vfl_http *http;
} standing;

/* The policy's paths start at its folder, so that is where we and the workers work. */
static vfl_status enter_folder(standing *self, const char *given, vfl_error *err)
{
    char folder[sizeof self->path] = "";

    if (given[0] != '/' && getcwd(folder, PATH_MAX) == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", given, strerror(errno));
    snprintf(self->path, sizeof self->path, "%.*s%s%s", PATH_MAX, folder,
             given[0] != '/' ? "/" : "", given);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(self->path, '/') + 1 - self->path),
             self->path);
    if (chdir(folder) != 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", given, strerror(errno));
    return VFL_OK;
}

/* Each connection takes two descriptors here, and five at its worker. */
static void allow_many_files(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

static vfl_status start(standing *self, const char *path, vfl_error *err)
{
    vfl_supervisor *supervisor = &self->supervisor;

    VFL_TRY(enter_folder(self, path, err));
    VFL_TRY(vfl_policy_load(&self->first, self->path, err));
    const vfl_policy *policy = &self->first->policy;
    supervisor->loaded = self->first;
    self->first->users++;
    snprintf(supervisor->name, sizeof supervisor->name, "%s", policy->name);
    umask(S_IRWXG | S_IRWXO);
    allow_many_files();
    VFL_TRY(vfl_database_open(&supervisor->database, policy->state, VFL_SURVIVE_KILL, err));
    const vfl_http_options options = {.speaker = supervisor->name,
                                      .address = policy->http,
                                      .context = supervisor,
                                      .health = vfl_standing_health,
                                      .metrics = vfl_standing_metrics};
    VFL_TRY(vfl_listener_open(&self->listener, policy->listen, vfl_door_answer, supervisor, err));
    if (policy->http != NULL)
        VFL_TRY(vfl_http_start(&self->http, &options, err));
    vfl_log(supervisor->name, "listening on %s, for %zu guest%s", policy->listen,
            policy->guest_count, policy->guest_count == 1 ? "" : "s");
    return VFL_OK;
}

static bool differ(const char *a, const char *b)
{
    return strcmp(a != NULL ? a : "", b != NULL ? b : "") != 0;
}

static void reload(standing *self)
{
    vfl_supervisor *supervisor = &self->supervisor;
    const vfl_policy *first = &self->first->policy;
    vfl_loaded_policy *loaded = NULL;
    vfl_error err;
    vfl_status status = vfl_policy_load(&loaded, self->path, &err);

    if (status == VFL_OK &&
        (differ(loaded->policy.name, first->name) || differ(loaded->policy.state, first->state)))
        status = vfl_fail(&err, VFL_EINPUT, "name and state change only with a restart");
    supervisor->policy_is_stale = status != VFL_OK;
    if (status != VFL_OK) {
        vfl_log(supervisor->name, "warning: the earlier policy still holds: %s", err.message);
        vfl_policy_release(loaded);
        return;
    }
    if (differ(loaded->policy.listen, first->listen) || differ(loaded->policy.http, first->http))
        vfl_log(supervisor->name, "warning: listen and http change only with a restart");
    const size_t guests = loaded->policy.guest_count;
    vfl_supervisor_adopt(supervisor, loaded);
    vfl_log(supervisor->name, "read the policy again, for %zu guest%s", guests,
            guests == 1 ? "" : "s");
}

/* The workers tell their guests, through us. */
static void stop(standing *self)
{
    vfl_listener_close(self->listener);
    do {
        vfl_supervisor_retire_all(&self->supervisor);
        usleep(10000);
    } while (vfl_supervisor_look_over(&self->supervisor) > 0);
    vfl_http_stop(self->http);
    vfl_database_close(self->supervisor.database);
    vfl_log(self->supervisor.name, "stopped");
}

int vfl_command_host(vfl_names arguments)
{
    static standing self = {.supervisor = {.name = "vfl",
                                           .said = VFL_NO_REPEATS,
                                           .lock = PTHREAD_MUTEX_INITIALIZER,
                                           .database_lock = PTHREAD_MUTEX_INITIALIZER}};
    sigset_t signals = vfl_service_signals();
    vfl_error err;

    if (arguments.count == 3 && strcmp(arguments.items[0], VFL_WORKER_OPTION) == 0) {
        vfl_log_start_stamps();
        vfl_worker_run(arguments.items[1], strcmp(arguments.items[2], VFL_WORKER_LOOKUPS) == 0);
    }
    if (arguments.count != 1 || arguments.items[0][0] == '-')
        return vfl_exit_status(vfl_fail(&err, VFL_EINPUT, "give one policy file; see vfl --help"),
                               "vfl", &err);
    vfl_log_start_stamps();
    signal(SIGPIPE, SIG_IGN); /* from a log's reader that has gone */
    signal(SIGCHLD, SIG_DFL);
    sigaddset(&signals, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    const vfl_status status = start(&self, arguments.items[0], &err);
    for (int received = 0; status == VFL_OK && received != SIGTERM && received != SIGINT;) {
        received = sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = 1});
        if (received == SIGHUP)
            reload(&self);
        vfl_supervisor_look_over(&self.supervisor);
    }
    if (status == VFL_OK)
        stop(&self);
    /* Callers' threads may still be using OpenSSL, which exit would take down under them. */
    _exit(vfl_exit_status(status, self.supervisor.name, &err));
}
