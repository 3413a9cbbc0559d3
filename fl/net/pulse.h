/* Keeping the ranks alive together, and ending them together. Only the wire's thread calls these.
 *
 * Ranks trade one-byte notices beside the channels. These are not sealed: they carry nothing but
 * "alive", "leaving" or "stop", and whoever can forge them could as well cut the connection.
 *
 * Several ranks often fail for one reason, so a failing rank asks a referee whether it is the
 * first. The first prints its message and tells the others to stop. */
#ifndef VFL_NET_PULSE_H
#define VFL_NET_PULSE_H

#include "fl/job/job.h"

enum {
    VFL_TAG_PIECE,
    VFL_TAG_NOTICE,
};

typedef struct {
    const vfl_job *job; /* NULL if it could not be read */
    size_t rank, ranks;
    struct vfl_pulse_peer {
        double silence; /* seconds for which we have listened and heard nothing */
        bool left;
    } * peers;
    double last_look, last_beat;
    bool leaving;
    bool refereed; /* some rank has had our leave to print */
} vfl_pulse;

/* Send and read notices. Ends the process if another rank has failed, or one has frozen. */
void vfl_pulse_tend(vfl_pulse *pulse);

/* Say that we are leaving, once. True when every other rank has said so too. */
bool vfl_pulse_leave(vfl_pulse *pulse);

/* End every rank, printing the failure unless another rank's came first. */
_Noreturn void vfl_pulse_fail(vfl_pulse *pulse, vfl_status status, const vfl_error *err);

/* Print the failure and end this process alone. Any thread may call it. */
_Noreturn void vfl_pulse_die(const char *speaker, vfl_status status, const vfl_error *err);

#endif
