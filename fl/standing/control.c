#include "fl/standing/control.h"

#include "fl/standing/policy.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* The worker has a process group of its own, so that a terminal's signals reach only us. It is the
 * very program that we are, even if the file has been upgraded since. Gives errno's value. */
static int spawn(pid_t *pid, int control, int policy, char *const *words)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;

    sigemptyset(&none);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    int cause = posix_spawn_file_actions_adddup2(&files, policy, STDIN_FILENO);
    if (cause == 0)
        cause = posix_spawn_file_actions_adddup2(&files, control, VFL_CONTROL_SOCKET);
    if (cause == 0)
        cause = posix_spawn(pid, "/proc/self/exe", &files, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

vfl_status vfl_worker_spawn(pid_t *pid, int *control, int policy, const char *guest, bool lookups,
                            vfl_error *err)
{
    const char *words[] = {
        "vfl", "host", VFL_WORKER_OPTION, guest, lookups ? VFL_WORKER_LOOKUPS : "jobs", NULL};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return vfl_fail(err, VFL_EIO, "it cannot start a process: %s", strerror(errno));
    const int cause = spawn(pid, ends[1], policy, (char *const *)words);
    close(ends[1]);
    *control = ends[0];
    if (cause == 0)
        return VFL_OK;
    close(ends[0]);
    return vfl_fail(err, VFL_EIO, "it cannot start a process: %s", strerror(cause));
}

typedef union {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr aligned;
} attachment;

bool vfl_order_send(int control, vfl_order order)
{
    struct iovec body = {&order.max_scores, sizeof order.max_scores};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    attachment attached = {0};

    if (order.line >= 0) {
        message.msg_control = attached.bytes;
        message.msg_controllen = sizeof attached.bytes;
        struct cmsghdr *head = CMSG_FIRSTHDR(&message);
        head->cmsg_len = CMSG_LEN(sizeof order.line);
        head->cmsg_level = SOL_SOCKET;
        head->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(head), &order.line, sizeof order.line);
    }
    return sendmsg(control, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

bool vfl_order_receive(vfl_order *out)
{
    struct iovec body = {&out->max_scores, sizeof out->max_scores};
    attachment attached;
    struct msghdr message = {.msg_iov = &body,
                             .msg_iovlen = 1,
                             .msg_control = attached.bytes,
                             .msg_controllen = sizeof attached.bytes};

    out->line = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(VFL_CONTROL_SOCKET, &message, MSG_CMSG_CLOEXEC)) <= 0)
        return false;
    const struct cmsghdr *head = CMSG_FIRSTHDR(&message);
    if (head != NULL && head->cmsg_type == SCM_RIGHTS)
        memcpy(&out->line, CMSG_DATA(head), sizeof out->line);
    return true;
}

bool vfl_staleness_send(bool stale)
{
    const uint8_t byte = stale;

    return send(VFL_CONTROL_SOCKET, &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1;
}

void vfl_staleness_receive(bool *stale, int control)
{
    uint8_t byte = 0;

    while (recv(control, &byte, 1, MSG_DONTWAIT) == 1)
        *stale = byte != 0;
}

static vfl_status copy_policy(int to, int from, const char *path, vfl_error *err)
{
    char block[1 << 14];
    size_t total = 0;
    ssize_t length = 0;

    while (total <= VFL_POLICY_LIMIT && (length = read(from, block, sizeof block)) > 0 &&
           write(to, block, (size_t)length) == length)
        total += (size_t)length;
    if (total > VFL_POLICY_LIMIT)
        return vfl_fail(err, VFL_EINPUT, "%s has more than %zu bytes", path, VFL_POLICY_LIMIT);
    if (length != 0 || fcntl(to, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) != 0)
        return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    return VFL_OK;
}

vfl_status vfl_policy_snapshot(int *out, const char *path, vfl_error *err)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);

    *out = file >= 0 ? memfd_create("policy", MFD_CLOEXEC | MFD_ALLOW_SEALING) : -1;
    const vfl_status status =
        *out >= 0 ? copy_policy(*out, file, path, err)
                  : vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return status;
}

char *vfl_snapshot_text(size_t *length, int snapshot)
{
    struct stat about;

    *length = fstat(snapshot, &about) == 0 ? (size_t)about.st_size : 0;
    char *text = calloc(*length + 1, 1);
    if (text != NULL && pread(snapshot, text, *length, 0) != (ssize_t)*length)
        *length = 0;
    return text;
}
