/* The small factor of a matrix with indicators (core/dense/indicators.h), applied under encryption.
 * Each column and each mark has `width` ciphertexts, one after another. The results have
 * VFL_FEATURE_BITS more fractional bits, and are not re-randomised. */
#ifndef VFL_MPC_EFFECTS_H
#define VFL_MPC_EFFECTS_H

#include "core/dense/indicators.h"
#include "fl/mpc/keys.h"

/* From the sums over each mark's rows to the columns' sums. `out` may be `sums`. */
VFL_MUST_USE vfl_status vfl_effects_on_sums(vfl_crypt *crypt, uint64_t *out, const uint64_t *sums,
                                            const vfl_indicators *indicators, size_t width,
                                            vfl_error *err);

/* From the columns' coefficients to what each mark adds to a score. */
VFL_MUST_USE vfl_status vfl_effects_on_coefficients(vfl_crypt *crypt, uint64_t *out,
                                                    const uint64_t *coefficients,
                                                    const vfl_indicators *indicators, size_t width,
                                                    vfl_error *err);

#endif
