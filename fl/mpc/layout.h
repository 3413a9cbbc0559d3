/* X'r for every data party's columns X, opened to the guest, where r is the sum of the data
 * parties' shares. Nobody sees r or another's X. A layout is the choice of which of the two travels
 * encrypted. */
#ifndef VFL_MPC_LAYOUT_H
#define VFL_MPC_LAYOUT_H

#include "fl/mpc/design.h"

#define VFL_EVERYONE SIZE_MAX

/* Every party calls a product together. */
typedef struct {
    vfl_subset rows;
    /* The only party whose shares are not 0, or VFL_EVERYONE. If that is a host, only the guest's
     * columns are summed. */
    size_t from;
    vfl_i128 *shares; /* with VFL_SHARE_BITS fractional bits; they are spoiled */
    /* NULL, or shares of numbers to add to the closed hosts' sums, in their units: one for each
     * penalty row. Only the guest's and that host's count. */
    const vfl_i128 *extra;
    double *out; /* the guest's: all the parties' sums; NaN if one has overflowed */
} vfl_product_task;

/* At the guest, when all the shares are its own: its columns' sums need no encryption. */
VFL_MUST_USE vfl_status vfl_sum_own_columns(const vfl_product_task *task, vfl_arena *arena,
                                            vfl_error *err);

typedef struct vfl_layout vfl_layout;

typedef struct {
    vfl_layout_kind kind;
    size_t size; /* of its state, which starts with a vfl_layout */
    vfl_status (*open)(vfl_layout *layout, vfl_error *err);
    vfl_status (*multiply)(vfl_layout *layout, const vfl_product_task *task, vfl_error *err);
    void (*release)(vfl_layout *layout);
} vfl_layout_ops;

struct vfl_layout {
    const vfl_layout_ops *ops;
    const vfl_design *design;
    bool bounded; /* no r is over 1 in size; otherwise their mean is under 2^VFL_UNBOUNDED_BITS */
    unsigned reply_cost; /* of a ciphertext that returns a sum, in those that bring residuals */
    /* With an arbiter: the columns from which a host with indicators scores by packed rows. */
    size_t least_packed;
    vfl_arena arena;
};

#define VFL_UNBOUNDED_BITS 26

extern const vfl_layout_ops vfl_held_features_layout, vfl_packed_residuals_layout;

/* Give the design the layout that the job names, or the one that should be quicker. */
VFL_MUST_USE vfl_status vfl_layout_open(vfl_design *design, const vfl_request *request,
                                        vfl_error *err);
void vfl_layout_free(vfl_layout *layout); /* accepts NULL */

#endif
