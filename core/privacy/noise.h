/* Gaussian noise for differential privacy. Its time depends on the draws. */
#ifndef VFL_PRIVACY_NOISE_H
#define VFL_PRIVACY_NOISE_H

#include "core/base/basics.h"

#define VFL_NOISE_SEED_BYTES 32

/* The least deviation that gives (epsilon, delta) for a sensitivity of 1 (Balle and Wang 2018,
 * theorem 8). */
double vfl_noise_deviation(double epsilon, double delta);

/* Exact draws from the discrete Gaussian with this deviation, which is 1 or more (Canonne, Kamath
 * and Steinke 2020). One secret seed gives one sequence. */
void vfl_noise_draw(int64_t *out, size_t count, uint64_t deviation,
                    const uint8_t seed[VFL_NOISE_SEED_BYTES]);

#endif
