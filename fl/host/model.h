/* The end of a fit. Without guest.share_model a host gets nothing but the number of outcomes, and
 * its model is its encoder, its basis and its blur. With it, a host gets its own coefficients. */
#ifndef VFL_HOST_MODEL_H
#define VFL_HOST_MODEL_H

#include "fl/host/host.h"
#include "fl/output/output.h"

/* What troubles a fit. Each is a vector of coefficients, and is about the columns where that is
 * over 1 in size. */
typedef enum {
    VFL_COPIES,   /* of another party's columns */
    VFL_ESCAPING, /* they separate the labels */
    VFL_FLAT,
    VFL_HUGE,
    VFL_TROUBLES
} vfl_trouble;

/* Warn of a party's own columns. `vectors` has one for each trouble, `stride` apart. */
VFL_MUST_USE vfl_status vfl_warn_of_troubles(vfl_dataset *data, const double *vectors,
                                             size_t stride, vfl_error *err);

/* Tell the guest which troubles a host's columns have a hand in. */
void vfl_warn_of_host_troubles(vfl_notes *notes, const char *host, const double *vectors,
                               size_t columns, size_t stride);

void vfl_warn_of_no_optimum(vfl_notes *notes);

/* What the guest has of all the parties' served columns. Each array is made of rows of `stride`. */
typedef struct {
    size_t stride;
    const double *w; /* by outcome, on the true scale */
    const double
        *errors; /* likewise, if the guest could find the hosts' standard errors; or NULL */
    const double
        *factors;    /* by outcome: what turns a closed Hessian's variances into the model's */
    double clusters; /* that the standard errors rest on, or 0 */
    bool unbounded;  /* no optimum exists */
    const double *troubles; /* by trouble */
    const double *dropped; /* the variance inflation of each column that was dropped for it; or 0 */
    const double *covariances; /* with the label, standardised, where a host may know them; or 0 */
} vfl_fitted_columns;

/* `model` is the guest's. It gains the coefficients that it must keep of the hosts, and the record
 * the columns that they disclose, in `arena`. Free the disclosed encoders even after a failure. */
VFL_MUST_USE vfl_status vfl_ask_model(vfl_model *model, vfl_run_record *record, vfl_arena *arena,
                                      vfl_session *session, const vfl_fitted_columns *fitted,
                                      vfl_error *err);
void vfl_free_disclosed_encoders(vfl_model *model);
VFL_MUST_USE vfl_status vfl_answer_model(vfl_host *host, const vfl_request *request,
                                         vfl_error *err);

#endif
