/* Checking a ristretto255 point that a peer has sent. */
#ifndef VFL_CURVE_POINT_H
#define VFL_CURVE_POINT_H

#include <stdbool.h>
#include <stdint.h>

/* RFC 9496 (4.3.1) rejects an encoding whose top bit is set. libsodium 1.0.18 checks all else, but
 * ignores that bit, so test it before libsodium gets a peer's point. */
static inline bool vfl_point_top_bit_clear(const uint8_t point[32])
{
    return point[31] < 128;
}

#endif
