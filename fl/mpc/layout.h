/* X'r for each data party's matrix X, where r is the sum of the data parties' shares, and nobody
 * sees r or another's X. A layout is the choice of which of the two travels encrypted. */
#ifndef VFL_MPC_LAYOUT_H
#define VFL_MPC_LAYOUT_H

#include "core/dense/matrix.h"
#include "fl/mpc/party.h"

/* What all parties know of the matrices, and our own. Batch b is part b of the rows. */
typedef struct {
    const vfl_matrix *x; /* quantised; it must outlive the layout, and is empty at the arbiter */
    size_t rows, batches;
    size_t lanes;            /* the most vectors r that are wanted at once */
    const uint64_t *columns; /* by party */
    bool bounded;            /* no r is over 1 in size; otherwise their mean is under 2^26 */
    bool noisy;              /* the guest will add noise, so it must know where each column lies */
} vfl_binding;

/* Where a data party's columns start among everyone's; for job->party_count, their total. */
static inline size_t vfl_columns_before(const uint64_t *columns, size_t party)
{
    size_t before = 0;

    for (size_t other = VFL_GUEST; other < party; other++)
        before += columns[other];
    return before;
}

/* The rows of one product: this shard's part of a batch, or of a sample. */
typedef struct {
    size_t batch;
    const vfl_matrix *x;   /* the bound matrix, or the sample's rows of it */
    vfl_span span;         /* of x */
    const uint32_t *index; /* for a sample, the number of each of its rows; else NULL */
} vfl_subset;

#define VFL_EVERYONE SIZE_MAX

typedef struct {
    vfl_subset rows;
    size_t lanes;
    size_t from;      /* the only party whose shares are not 0, or VFL_EVERYONE */
    vfl_i128 *shares; /* with VFL_SHARE_BITS fractional bits, lane after lane; they are spoiled */
    /* The guest's leader may add integers to the sums of one lane, in units of
     * 2^-(VFL_SHARE_BITS + VFL_FEATURE_BITS): one for each column of each data party in turn. */
    const vfl_i128 *noise;
    double *out; /* the leader's sums, lane after lane; all NaN if one has overflowed */
} vfl_multiplying;

typedef struct vfl_layout vfl_layout;

typedef struct {
    vfl_layout_kind kind;
    size_t size; /* of its state, which starts with a vfl_layout */
    vfl_status (*bind)(vfl_layout *layout, vfl_error *err);
    vfl_status (*multiply)(vfl_layout *layout, const vfl_multiplying *task, vfl_error *err);
    void (*release)(vfl_layout *layout);
} vfl_layout_ops;

struct vfl_layout {
    const vfl_layout_ops *ops;
    vfl_party *party;
    vfl_binding binding;
    size_t capacity; /* the most lanes in one product */
    vfl_arena arena;
};

/* Only held features take a sample, or noise. */
extern const vfl_layout_ops vfl_features_layout, vfl_residuals_layout;

/* The one that the job names, or that should be quicker. */
const vfl_layout_ops *vfl_layout_choose(const vfl_job *job, const vfl_binding *binding,
                                        size_t stored_values);

/* Every rank calls this together. Free *out even if it fails. */
VFL_MUST_USE vfl_status vfl_layout_open(vfl_layout **out, const vfl_layout_ops *ops,
                                        vfl_party *party, vfl_binding binding, vfl_error *err);
void vfl_layout_free(vfl_layout *layout); /* accepts NULL */

/* This shard's part of a batch. */
vfl_subset vfl_layout_batch(const vfl_layout *layout, size_t batch);

#endif
