/* A host in training. It reads its file, and from then on only answers the guest's requests
 * (fl/mpc/request.h). It has no solver, and needs none of the model's settings.
 *
 * Each of the other headers here has both ends of one kind of request: the guest's vfl_ask_
 * function, and the host's vfl_answer_ function. */
#ifndef VFL_HOST_HOST_H
#define VFL_HOST_HOST_H

#include "core/solver/basis.h"
#include "fl/data/dataset.h"
#include "fl/mpc/checkpoint.h"
#include "fl/mpc/session.h"

/* Start it with the first four fields, and free it even after a failure. */
typedef struct {
    vfl_session *session;
    vfl_dataset *whole; /* read and joined. Its rows are set by the guest's first request */
    const vfl_checkpoint *checkpoint; /* every rotation of the run comes from its secret */
    const char *run;

    vfl_dataset part; /* a fold's or a trial's */
    vfl_notes unspoken;

    /* The columns of the fit that is under way. */
    vfl_dataset *data; /* `whole` or `part` */
    bool closed;
    const double *gram; /* Z'Z / rows; NULL for mini-batches */
    vfl_blocks blocks;  /* of the basis */
    vfl_flat_directions flat;
    vfl_basis basis;                /* its map is NULL if there is none */
    vfl_matrix served[VFL_DESIGNS]; /* where that is not the dataset's own matrix */
    vfl_matrix sample;              /* of Z, by which the blur of its scores is chosen */
    vfl_arena arena;

    double passes;   /* the sums that it has opened, in passes over the rows */
    size_t answered; /* requests for sums */
    vfl_model model; /* once the guest has ended the fit */
    bool has_model;
} vfl_host;

/* Answer requests until the guest says that the run is over. */
VFL_MUST_USE vfl_status vfl_host_serve(vfl_host *host, vfl_error *err);
void vfl_host_free(vfl_host *host);

/* Add to the passes that we have answered, and refuse once they are over our max_passes. */
VFL_MUST_USE vfl_status vfl_host_count_passes(vfl_host *host, double passes, vfl_error *err);

/* The arbiter's vfl_host_serve. *answered counts the requests for sums. */
VFL_MUST_USE vfl_status vfl_arbiter_serve(vfl_session *session, uint64_t *answered, vfl_error *err);

/* The dataset that a request is about: with VFL_PART the fold's or the trial's, and otherwise the
 * whole. NULL if it has no rows yet, or its table is gone. */
vfl_dataset *vfl_host_dataset(vfl_host *host, const vfl_request *request);

#endif
