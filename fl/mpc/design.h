/* A design is a list of rows with every data party's columns side by side. No party has more of it
 * than its own columns. Opening one sends, once, what later products on it will need.
 *
 * A *closed* host serves U = Z B, where Z is its standardised columns and B its secret basis, and
 * the guest holds the coefficients of U. An *open* host, which discloses sums, serves Z itself. */
#ifndef VFL_MPC_DESIGN_H
#define VFL_MPC_DESIGN_H

#include "core/dense/matrix.h"
#include "fl/mpc/request.h"

#define VFL_MAX_DESIGN_COLUMNS                                                                     \
    10000000 /* beyond what any party can read, yet safe to allocate for */

/* What a data party brings. It must outlive the design. */
typedef struct {
    const vfl_matrix *x; /* quantised. The guest's may be NULL in a design with no sums */
    bool closed;
    /* A host's, in a design that is trained on; otherwise NULL. */
    const double *basis; /* B, row after row. An open host has one if it is not too wide */
    const double
        *centring; /* its part of the raw intercept is this . w; NULL unless it may be told */
    const uint32_t *group; /* beside the rows: the person of each; NULL if each row is one */
} vfl_columns;

/* What a data party tells the others of its columns. */
typedef struct {
    uint64_t columns, stored; /* the second is the values that a row stores, on average */
    uint64_t closed, marked;  /* 0 or 1; the second for a host whose matrix has indicators */
    uint64_t penalty_rows;    /* a closed host's columns, if the design is trained on; or else 0 */
    /* A host's, rounded up: the length of its longest row, and of the longest outside its tail. */
    double longest, body;
} vfl_block;

/* Some of a design's rows. */
typedef struct {
    uint32_t part;         /* as in a request */
    const vfl_matrix *x;   /* our columns, or the sample's rows of them; NULL at the arbiter */
    vfl_span span;         /* of x */
    const uint32_t *index; /* for the sample, the number of each of its rows; else NULL */
} vfl_subset;

/* Start it as {0}. */
typedef struct vfl_design {
    vfl_party *party; /* NULL while it is not open */
    vfl_design_slot slot;
    vfl_columns own;
    size_t rows, batches;
    vfl_block blocks[VFL_MAX_PARTIES];
    /* A host's further rows, which are scored with the others. First come its penalty rows, B'B.
     * Then comes its tail: a copy of its longest rows, which bound the range of its scores. */
    size_t tail_rows;
    vfl_matrix extra;
    double range_ratio; /* the guest's: the last range that held, over the coefficients' length */
    /* The guest's: the last search for a range, from which those of nearby coefficients follow. */
    struct {
        uint32_t range; /* that it found; 0 if there was none */
        uint32_t part;
        bool tight;   /* whether the next narrower one failed */
        bool tails;   /* whether `bound` is on those alone */
        double bound; /* on the scores */
        double *v;
    } tested;

    struct vfl_masked_columns *masked[VFL_MAX_PARTIES]; /* by host; NULL for packed rows */
    struct vfl_layout *layout;                          /* NULL if there are no sums */
    struct {
        size_t rows; /* 0 if there is none */
        uint32_t *index;
        vfl_matrix x;
    } sample;
    vfl_matrix spaced; /* a host's: the rows of the last request for VFL_SPACED_ROWS */
    double *gram;      /* once vfl_design_gram has found it */
    vfl_arena arena;
} vfl_design;

/* Every party calls this together, on a request of kind VFL_ASK_DESIGN: `count` rows in `part`
 * batches. A design for VFL_FOR_STATISTICS has no scores, and one without VFL_WITH_SUMS has no
 * sums. It closes what `design` held. Close it again even if this fails. */
VFL_MUST_USE vfl_status vfl_design_open(vfl_design *design, vfl_party *party, vfl_columns own,
                                        const vfl_request *request, vfl_error *err);
void vfl_design_close(vfl_design *design);

/* False if the design has no such part. */
bool vfl_design_subset(vfl_subset *out, const vfl_design *design, uint32_t part);

/* Number i of `count` rows that are evenly spaced among the design's. */
static inline size_t vfl_spaced_row(const vfl_design *design, size_t count, size_t i)
{
    return i * design->rows / count;
}

/* Those rows. Only a host gets its columns of them. */
VFL_MUST_USE vfl_status vfl_design_space_rows(vfl_subset *out, vfl_design *design, size_t count,
                                              vfl_error *err);

/* The number, among the design's rows, of a subset's row i. */
static inline size_t vfl_subset_row(const vfl_subset *subset, size_t i)
{
    return subset->index != NULL ? subset->index[i] : subset->span.first + i;
}

/* Where a data party's columns start among everyone's; for job->party_count, their total. */
size_t vfl_columns_before(const vfl_design *design, size_t party);

static inline size_t vfl_design_columns(const vfl_design *design)
{
    return vfl_columns_before(design, design->party->job->party_count);
}

/* Likewise for the hosts' columns alone, and for their penalty rows. */
static inline size_t vfl_host_columns_before(const vfl_design *design, size_t host)
{
    return vfl_columns_before(design, host) - design->blocks[VFL_GUEST].columns;
}

size_t vfl_penalty_rows_before(const vfl_design *design, size_t host);

/* Whether no host is closed, so that the guest may have the Hessian itself. */
bool vfl_design_is_open(const vfl_design *design);

/* Our X'X / rows, which lives as long as the design. */
VFL_MUST_USE vfl_status vfl_design_gram(const double **out, vfl_design *design, vfl_error *err);

/* The same for any matrix, in `arena`. */
VFL_MUST_USE vfl_status vfl_mean_gram(double **out, vfl_arena *arena, const vfl_matrix *x,
                                      vfl_error *err);

/* X map, as a dense matrix, which has indicators if x has. `map` is square, row after row. Free
 * `out` even if this fails. */
VFL_MUST_USE vfl_status vfl_matrix_in_basis(vfl_matrix *out, const vfl_matrix *x, const double *map,
                                            vfl_error *err);

#endif
