/* How a host coarsens its scores. Columns of few values, which are called discrete here, can be
 * read off a precise score, even beside a column such as an age. So the score keeps only half of
 * their bits. These are heuristics: see docs/security.md. */
#ifndef VFL_PRIVACY_BLUR_H
#define VFL_PRIVACY_BLUR_H

#include "core/model/reasons.h"

/* Rows from all through x, enough to judge its columns by. Free `out` even after a failure. */
VFL_MUST_USE vfl_status vfl_blur_sample(vfl_matrix *out, const vfl_matrix *x, vfl_error *err);

/* For a host that has its coefficients: a power of two to round its scores to. If `lenient`, the
 * rounding is only slight wherever continuous columns vary the score as well. */
VFL_MUST_USE vfl_status vfl_safe_rounding(double *out, vfl_explained sample, bool lenient,
                                          vfl_error *err);

/* For a host that has none: for each feature, the width of the uniform noise to add to its cells.
 * That blurs a score as much as the rounding would, whatever the coefficients are. */
VFL_MUST_USE vfl_status vfl_blur_widths(double *out, const vfl_encoder *encoder,
                                        const vfl_matrix *sample, vfl_error *err);

#endif
