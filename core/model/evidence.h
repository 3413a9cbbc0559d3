/* The L2 penalty that makes the rows most likely, if the coefficients are drawn from one normal
 * distribution (MacKay 1992). It is a fixed point: l2 = dispersion * freedom / (rows * |w|^2),
 * where the freedom is the effective number of coefficients. Each party finds its own part of that.
 */
#ifndef VFL_MODEL_EVIDENCE_H
#define VFL_MODEL_EVIDENCE_H

#include "core/base/arena.h"

#define VFL_EVIDENCE_ROUNDS 4

typedef struct {
    double rows;      /* independent ones */
    double curvature; /* of a typical row's loss */
    double columns;   /* at all parties */
} vfl_evidence_terms;

double vfl_evidence_first(vfl_evidence_terms terms);

/* Whether the penalty matters enough to be worth more fits. */
bool vfl_evidence_matters(vfl_evidence_terms terms);

/* The eigenvalues of a party's X'X / rows, without its first `skip` columns, in `arena`. */
VFL_MUST_USE vfl_status vfl_evidence_spectrum(vfl_numbers *out, vfl_arena *arena,
                                              const double *gram, size_t size, size_t skip,
                                              vfl_error *err);

double vfl_evidence_freedom(vfl_numbers spectrum, double curvature, double l2);

/* Move *l2 on, from the sums over the parties of their freedom and of |w|^2 over the dispersion. It
 * stays among the powers of the root of 2. False once it is near enough. */
bool vfl_evidence_next(double *l2, vfl_evidence_terms terms, double freedom, double squares);

#endif
