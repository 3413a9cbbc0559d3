/* The plaintext fit, for someone who holds every column: `vfl fit`, and the guest-only baseline.
 * It minimises weighted mean loss + l2 / 2 |w|^2 + l1 |w|_1, leaving column 0, the intercept, free.
 * The mean divides by the sum of the weights. The method is iteratively reweighted least squares:
 * Newton's steps, solved by Cholesky or, with very many sparse columns, by conjugate gradients. */
#ifndef VFL_MODEL_GLM_H
#define VFL_MODEL_GLM_H

#include "core/base/arena.h"
#include "core/dense/conjugate.h"
#include "core/device/device.h"
#include "core/family/family.h"
#include "core/solver/sign.h"

/* With more sparse columns than this, the Hessian is never formed... */
#define VFL_GLM_DIRECT_COLUMNS 1024
/* ...unless the covariance is wanted, and there are at most this many. */
#define VFL_GLM_COVARIANCE_COLUMNS 8192

/* What fits of one matrix on one device share: its copy on a GPU, and its sparse columns by row.
 * It starts as {0}. */
typedef struct {
    const struct vfl_pass_ops *ops;
    void *pass;
    vfl_matrix wide; /* x with sparse columns for its dense ones, if those outnumber its rows */
    vfl_sparse sparse;
    vfl_conjugate *conjugate;
    vfl_arena arena;
} vfl_glm_cache;

/* Leaves it as {0}. After a fit has failed, this is all that it is good for. */
void vfl_glm_cache_free(vfl_glm_cache *cache);

typedef struct {
    const vfl_matrix *x; /* standardised, after a column of ones */
    const double *y;
    const double *weight, *offset; /* either may be NULL */
    vfl_family_kind family;
    double l2, l1;
    size_t max_passes;
    bool covariance;        /* also invert the Hessian */
    size_t memory;          /* the most bytes of data to keep on a GPU; 0 for as many as fit */
    vfl_glm_cache *cache;   /* NULL if x is fitted only once */
    double parameter;       /* the family's */
    const vfl_sign *signs;  /* for each column; NULL leaves all free */
    bool robust;            /* the covariance is the sandwich one */
    const uint32_t *groups; /* its clusters: runs of rows with one number; NULL for single rows */
} vfl_glm_problem;

/* Its arrays live in the caller's arena. */
typedef struct {
    double *w;
    size_t passes;
    double *loss; /* the objective after each pass */
    /* If asked for, and the fit converged: the inverse of the summed objective's expected Hessian,
     * times the dispersion. A row of weight k counts as k rows. It is columns x columns, with zeros
     * for a column that is collinear or held at 0. Otherwise NULL. */
    double *covariance;
    double dispersion; /* with it: Pearson's statistic over the degrees of freedom */
    double freedom;
    /* The columns that earlier ones explain, whose coefficients are 0. A penalty settles how such
     * columns share their effect, so then none is marked; nor is any if the Hessian is not formed.
     */
    bool *collinear;
    bool *diverging; /* the columns that lead a separation */
    bool converged;
    bool separated; /* no optimum exists, since the loss falls for ever along some direction */
    bool streamed;  /* x did not fit on the GPU, and part of it was sent in every pass */
} vfl_glm_result;

/* VFL_EINPUT if no row has any weight. Not converging is no failure. */
VFL_MUST_USE vfl_status vfl_glm_fit(vfl_glm_result *out, vfl_arena *arena, const vfl_device *device,
                                    const vfl_glm_problem *problem, vfl_error *err);

#endif
