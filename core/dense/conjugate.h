/* Normal equations with too many sparse columns to form, solved by conjugate gradients.
 *
 * The preconditioner is the explicit inverse of each block on the diagonal: one block for the dense
 * columns, and one for each run of neighbouring sparse ones. So it removes the correlation between
 * neighbours, and applying it is a batch of small matrix-vector products. */
#ifndef VFL_DENSE_CONJUGATE_H
#define VFL_DENSE_CONJUGATE_H

#include "core/dense/sparse.h"
#include "core/device/device.h"

/* The widest block. It takes the fewest iterations, and no more time than narrower ones. */
#define VFL_CONJUGATE_BLOCK 64

/* (X' diag(weights) X + ridge I) s = b, except that column 0 has no ridge. If the matrix is
 * singular, b must lie in its range. */
typedef struct {
    const double *weights, *b;
    double ridge;
    size_t block;     /* sparse columns in a block: 1 is the diagonal, and 0 no preconditioner */
    double tolerance; /* stop when the residual is this fraction of b's length */
    size_t max_iterations;
} vfl_system;

typedef struct vfl_conjugate vfl_conjugate;

/* The matrix must have a dense column and a row. On a GPU it must fit, at 24 bytes a stored value.
 * `sparse` must outlive the result. */
VFL_MUST_USE vfl_status vfl_conjugate_open(vfl_conjugate **out, const vfl_device *device,
                                           const vfl_sparse *sparse, vfl_error *err);
void vfl_conjugate_close(vfl_conjugate *conjugate); /* accepts NULL */

/* Running out of iterations is no failure: s is then the best so far. */
VFL_MUST_USE vfl_status vfl_conjugate_solve(vfl_conjugate *conjugate, double *s, size_t *iterations,
                                            const vfl_system *system, vfl_error *err);

/* What a device does for it. The GPU module's table is "vfl_gpu_conjugate". */
typedef struct {
    vfl_status (*open)(void **state, const vfl_sparse *sparse, vfl_error *err);
    void (*close)(void *state); /* accepts NULL */
    /* Take the system's weights, and invert its sparse blocks as vfl_cholesky_invert does. */
    vfl_status (*prepare)(void *state, const vfl_system *system, vfl_error *err);
    /* out = X' diag(weights) X p */
    vfl_status (*multiply)(void *state, double *out, const double *p, vfl_error *err);
    /* Apply the inverses. Here both vectors start at the first sparse column. */
    vfl_status (*precondition)(void *state, double *out, const double *r, vfl_error *err);
} vfl_conjugate_ops;

extern const vfl_conjugate_ops vfl_cpu_conjugate;

#endif
