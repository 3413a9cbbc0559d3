/* The oblivious pseudorandom function of RFC 9497: mode 0x00, with ristretto255 and SHA-512. The
 * server multiplies by its key with vfl_blind_points. Inputs are under 65,536 bytes. */
#ifndef VFL_CURVE_OPRF_H
#define VFL_CURVE_OPRF_H

#include "core/curve/blind.h"

#define VFL_OPRF_BYTES 64

/* The input's point. */
void vfl_oprf_point(vfl_curve_point *out, const void *input, size_t length);

/* The output, from the input's point times the key. */
void vfl_oprf_output(uint8_t out[VFL_OPRF_BYTES], const void *input, size_t length,
                     const vfl_curve_point *keyed);

/* The client's two steps, with a fresh secret `blind`. Each is false if a point is not one, or is
 * the identity. */
VFL_MUST_USE bool vfl_oprf_blind(vfl_curve_point *out, const vfl_scalar *blind, const void *input,
                                 size_t length);
VFL_MUST_USE bool vfl_oprf_finalize(uint8_t out[VFL_OPRF_BYTES], const vfl_scalar *blind,
                                    const void *input, size_t length,
                                    const vfl_curve_point *evaluated);

#endif
