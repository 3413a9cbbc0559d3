/* A host makes its secret basis, offers its columns for the designs of a fit (fl/mpc/design.h), and
 * describes them to the guest. A closed host's description is a few coarse numbers. */
#ifndef VFL_HOST_COLUMNS_H
#define VFL_HOST_COLUMNS_H

#include "fl/host/host.h"

#define VFL_DIGEST_BYTES 32

/* The stage of a fit that no checkpoint holds. Its rotation is new even in a resumed run. */
#define VFL_UNSAVED_STAGE (UINT32_MAX - 1)

/* None of this may depend on a label, a weight or a date. */
typedef struct {
    /* VFL_PART; VFL_WITH_GRAM unless the fit needs no Gram matrix; and VFL_ROTATED for a solver
     * whose steps a change of scale would alter, so that the basis is only a rotation. */
    uint32_t options;
    uint32_t stage; /* numbers the fits' row lists, each of which has a rotation of its own */
    double ridge;   /* added to the Gram matrix before it is whitened */
} vfl_columns_request;

typedef struct {
    size_t columns;
    bool closed;
    double gain; /* a closed host's: the most that a unit step moves a coefficient, coarsely */
    vfl_flat_directions flat;         /* a closed host's, if its basis is in blocks */
    uint8_t digest[VFL_DIGEST_BYTES]; /* of its rows, under its secret seed */
    /* An open host's, by column. */
    vfl_sign *signs;
    bool *whole;  /* the column is all there is of one of its file's columns */
    double *gram; /* Z'Z / rows, if it was asked for */
    double
        *centring; /* its part of the raw intercept is this . w; zeros unless it gets its model */
} vfl_host_columns;

/* The hosts get to work when they are asked. The guest may do its own before it hears each of them.
 */
VFL_MUST_USE vfl_status vfl_ask_columns(vfl_party *party, vfl_columns_request asked,
                                        vfl_error *err);
VFL_MUST_USE vfl_status vfl_hear_columns(vfl_host_columns *out, vfl_arena *arena, vfl_party *party,
                                         size_t host, vfl_columns_request asked, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_columns(vfl_host *host, const vfl_request *request,
                                           vfl_error *err);

/* Close the designs, and free the columns that they were opened on. */
void vfl_host_withdraw_columns(vfl_host *host);

/* For l2 "auto": the closed hosts' summed effective number of coefficients (core/model/evidence.h).
 * The guest's penalty is secret, so they give it for every one that could be chosen. */
#define VFL_FREEDOM_STEPS 128

typedef struct {
    double by_step[VFL_FREEDOM_STEPS];
} vfl_freedom_table;

VFL_MUST_USE vfl_status vfl_ask_freedom(vfl_freedom_table *out, vfl_party *party, vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_freedom(vfl_host *host, const vfl_request *request,
                                           vfl_error *err);

/* At a penalty that is this many times a row's curvature. */
double vfl_freedom_at(const vfl_freedom_table *table, double ratio);

/* Add a matrix, or some numbers if they are not NULL, to a digest. */
void vfl_digest_matrix(uint8_t digest[VFL_DIGEST_BYTES], const vfl_matrix *x);
void vfl_digest_bytes(uint8_t digest[VFL_DIGEST_BYTES], const void *data, size_t bytes);

#endif
