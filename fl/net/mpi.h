/* Ranks that mpirun or srun started. This file alone knows of MPI, which can start only once in a
 * process. It carries each link's TLS stream, and never sees what is in it. */
#ifndef VFL_NET_MPI_H
#define VFL_NET_MPI_H

#include "fl/net/stream.h"
#include "fl/net/tls.h"

typedef struct {
    size_t rank, size;
    unsigned local_rank;
    bool one_machine;
} vfl_mpi_world;

/* Whether a launcher started this process as a rank. */
bool vfl_mpi_launched(void);

/* Join the other processes, within `patience` seconds. MPI's own failures end the process. */
vfl_mpi_world vfl_mpi_start(double patience);

/* Link the mailbox to every rank that it talks to among the processes, whose ranks run from
 * `first`.
 */
VFL_MUST_USE vfl_status vfl_mpi_link(vfl_mailbox *mailbox, size_t first,
                                     const vfl_credentials *ours, vfl_error *err);

/* Several processes often fail for one reason, on one terminal. It returns to the first that calls,
 * which prints its failure and calls vfl_mpi_abort; the others end here with its exit status. One
 * that has only `heard` of a failure lets the others go first. */
void vfl_mpi_await_turn(bool heard);

/* End every process. */
_Noreturn void vfl_mpi_abort(int exit_status);

/* Leave, once every process is ready to. */
void vfl_mpi_finish(double patience);

#endif
