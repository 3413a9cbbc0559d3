/* The call by which a party asks a standing one for a session, or joins one again.
 *
 * A standing party says that it is one in the handshake (tls.h). The other end then sends a call,
 * and the proposal if it is the guest, and gets a reply. Once it is admitted, the connection
 * carries chunks like any other. */
#ifndef VFL_NET_CALL_H
#define VFL_NET_CALL_H

#include "fl/job/job.h"
#include "fl/net/line.h"

#define VFL_CALL_SECONDS 10.0                  /* for a handshake, a call, or a reply */
#define VFL_PROPOSAL_LIMIT ((size_t)128 << 10) /* bytes */
#define VFL_CALL_RUN_BYTES 40

/* What a guest's command is about. Each is a run's id, or empty. */
typedef struct {
    char run[VFL_CALL_RUN_BYTES];        /* the one to make, or to score with */
    char resumed[VFL_CALL_RUN_BYTES];    /* the one whose checkpoint it goes on from */
    char warm_start[VFL_CALL_RUN_BYTES]; /* the one whose model it starts from */
} vfl_call_runs;

/* Its layout never changes. */
typedef struct {
    uint64_t protocol;
    uint64_t session;   /* random, and the guest's choice; 0 if the caller has yet to hear it */
    uint16_t rejoining; /* 1 if the session has had a connection between these two */
    uint16_t resuming;  /* 1 under --resume */
    uint32_t proposal_bytes; /* that follow: the guest's settings, as fl/job/proposal.h has them */
    char from[VFL_MAX_NAME + 8]; /* the caller's party */
    char command[16];
    vfl_call_runs runs;
} vfl_call_head;

typedef struct {
    vfl_call_head head;
    char *proposal; /* it ends with a NUL */
} vfl_call;

typedef enum {
    VFL_CALL_ADMITTED,
    VFL_CALL_LATER,     /* call again */
    VFL_CALL_REFUSED,   /* for good */
    VFL_CALL_FORGOTTEN, /* the session is over here, so start another */
} vfl_verdict;

typedef struct {
    uint32_t verdict;
    char reason[sizeof((vfl_error *)0)->reason];
} vfl_reply;

/* Whether the text is 32 lower-case hexadecimal digits, and so is safe as a folder's name. */
bool vfl_is_run_id(const char *text);

/* Check a head that a peer sent. Its texts then end within their fields, and are printable. A
 * protocol that is not ours is VFL_EINPUT, with a reason for the caller. */
VFL_MUST_USE vfl_status vfl_call_check(const vfl_call_head *head, vfl_error *err);

/* Read and check a call. Free it even after a failure. */
VFL_MUST_USE vfl_status vfl_call_read(vfl_call *out, vfl_line line, vfl_error *err);
void vfl_call_free(vfl_call *call);

/* Send a call, and wait for the reply. */
VFL_MUST_USE vfl_status vfl_call_make(vfl_reply *out, vfl_line line, const vfl_call *call,
                                      vfl_error *err);

/* Make the whole message the reason, for a refusal that holds nothing of our data. It gives
 * VFL_EINPUT. */
vfl_status vfl_refuse_openly(vfl_error *err);

vfl_reply vfl_reply_of(vfl_verdict verdict, const char *reason);

/* VFL_EINPUT is a refusal. Any other failure may pass, so the caller is to call again. */
vfl_reply vfl_reply_to_failure(vfl_status status, const vfl_error *err);

/* If the reply is lost, the caller calls again. */
void vfl_reply_send(vfl_line line, vfl_reply reply);

#endif
