/* The link's integer arithmetic on one term of one row, which the CPU and the GPU both compile.
 * Nothing here branches on a secret or looks one up. series.c derives the bounds. */
#ifndef VFL_LINK_ARITHMETIC_H
#define VFL_LINK_ARITHMETIC_H

#include "core/link/chacha.h"
#include "core/link/link.h"

#include <string.h>

/* Fractional bits of a point on the unit circle, and of a series' two columns of coefficients. */
#define VFL_PHASOR_BITS 62
#define VFL_VALUE_COEFFICIENT_BITS 60
#define VFL_LOSS_COEFFICIENT_BITS 50

/* A part is high 2^VFL_PART_LOW_BITS + low. */
#define VFL_PART_LOW_BITS 44
#define VFL_PART_LOW_MASK (((int64_t)1 << VFL_PART_LOW_BITS) - 1)

/* A term's parts take four 64-bit words of a host's stream, and each row starts a new block. */
#define VFL_TERM_WORDS 4
#define VFL_BLOCK_TERMS 2

/* The size of one remainder. A term has two. */
#define VFL_MEAN_REMAINDER_BYTES 11
#define VFL_VARIANCE_REMAINDER_BYTES 13

typedef struct {
    int64_t cosine, sine;
} vfl_phasor;

/* The odd harmonics of an angle, one after another. */
typedef struct {
    vfl_phasor next, step;
} vfl_harmonics;

/* One party's additive part of a sine or a cosine. The halves leave room for sums over the hosts,
 * and for whole dot products, with no carry between them. */
typedef struct {
    int64_t low, high;
} vfl_link_part;

typedef struct {
    vfl_link_part sine, cosine;
} vfl_term_parts;

typedef struct {
    vfl_i128 low, high;
} vfl_link_dot;

/* A row's dot products so far. */
typedef struct {
    vfl_harmonics mask;
    vfl_link_dot value, loss;
} vfl_row_sums;

VFL_ANY_DEVICE int vfl_sine_bits(vfl_series_kind kind)
{
    return kind == VFL_SERIES_MEAN ? 30 : 44;
}

VFL_ANY_DEVICE size_t vfl_remainder_bytes(vfl_series_kind kind)
{
    return kind == VFL_SERIES_MEAN ? VFL_MEAN_REMAINDER_BYTES : VFL_VARIANCE_REMAINDER_BYTES;
}

VFL_ANY_DEVICE uint32_t vfl_row_blocks(uint32_t terms)
{
    return (terms + VFL_BLOCK_TERMS - 1) / VFL_BLOCK_TERMS;
}

/* `value` times a coordinate of a phasor, rounded down. */
VFL_ANY_DEVICE int64_t vfl_phasor_scale(int64_t value, int64_t coordinate)
{
    return (int64_t)((vfl_i128)value * coordinate >> VFL_PHASOR_BITS);
}

VFL_ANY_DEVICE vfl_phasor vfl_phasor_product(vfl_phasor a, vfl_phasor b)
{
    const vfl_phasor product = {
        (int64_t)(((vfl_i128)a.cosine * b.cosine - (vfl_i128)a.sine * b.sine) >> VFL_PHASOR_BITS),
        (int64_t)(((vfl_i128)a.cosine * b.sine + (vfl_i128)a.sine * b.cosine) >> VFL_PHASOR_BITS)};

    return product;
}

/* e^(2 pi i angle / 2^32): Taylor's series at an eighth of the angle, squared three times. */
VFL_ANY_DEVICE vfl_phasor vfl_phasor_of(uint32_t angle)
{
    const int64_t one = (int64_t)1 << VFL_PHASOR_BITS, eighth_of_turn = 0x3243f6a8885a308d;
    const int64_t x = (int64_t)((vfl_i128)(int32_t)angle * eighth_of_turn >> 32);
    vfl_phasor sum = {one, 0};

    for (int n = 15; n >= 1; n--) {
        const vfl_phasor inner = sum;

        sum.cosine = one - vfl_phasor_scale(x / n, inner.sine);
        sum.sine = vfl_phasor_scale(x / n, inner.cosine);
    }
    for (int i = 0; i < 3; i++)
        sum = vfl_phasor_product(sum, sum);
    return sum;
}

VFL_ANY_DEVICE vfl_harmonics vfl_harmonics_of(uint32_t angle)
{
    const vfl_phasor first = vfl_phasor_of(angle);
    const vfl_harmonics harmonics = {first, vfl_phasor_product(first, first)};

    return harmonics;
}

VFL_ANY_DEVICE vfl_phasor vfl_harmonics_take(vfl_harmonics *harmonics)
{
    const vfl_phasor taken = harmonics->next;

    harmonics->next = vfl_phasor_product(taken, harmonics->step);
    return taken;
}

/* Add a host's parts, which are uniform signed integers of `bits` bits cut from its stream. */
VFL_ANY_DEVICE void vfl_parts_add(vfl_term_parts *sum, const int64_t words[VFL_TERM_WORDS],
                                  int bits)
{
    const int unused_bits = 64 + VFL_PART_LOW_BITS - bits;

    sum->sine.low += words[0] & VFL_PART_LOW_MASK;
    sum->sine.high += words[1] >> unused_bits;
    sum->cosine.low += words[2] & VFL_PART_LOW_MASK;
    sum->cosine.high += words[3] >> unused_bits;
}

/* Write a coordinate, rounded, less the hosts' parts of it, in little-endian two's complement. */
VFL_ANY_DEVICE void vfl_remainder_write(uint8_t *out, vfl_series_kind kind, int64_t coordinate,
                                        vfl_link_part hosts)
{
    const int dropped = VFL_PHASOR_BITS - vfl_sine_bits(kind);
    const int64_t low = ((coordinate + ((int64_t)1 << (dropped - 1))) >> dropped) - hosts.low;
    const int64_t high = (low >> VFL_PART_LOW_BITS) - hosts.high;
    const uint64_t first =
        (uint64_t)high << VFL_PART_LOW_BITS | (uint64_t)(low & VFL_PART_LOW_MASK);
    const int64_t rest = high >> (64 - VFL_PART_LOW_BITS);

    memcpy(out, &first, sizeof first);
    memcpy(out + sizeof first, &rest, vfl_remainder_bytes(kind) - sizeof first);
}

VFL_ANY_DEVICE vfl_link_part vfl_remainder_read(const uint8_t *in, vfl_series_kind kind)
{
    const size_t bytes = vfl_remainder_bytes(kind);
    int64_t first, last;

    memcpy(&first, in, sizeof first);
    memcpy(&last, in + bytes - sizeof last, sizeof last);
    const vfl_link_part part = {first & VFL_PART_LOW_MASK,
                                last >> (64 + VFL_PART_LOW_BITS - 8 * bytes)};
    return part;
}

/* The arbiter's work on the next term of the masked score. */
VFL_ANY_DEVICE void vfl_term_split(uint8_t *out, vfl_series_kind kind, vfl_harmonics *score,
                                   const vfl_term_parts *hosts)
{
    const vfl_phasor harmonic = vfl_harmonics_take(score);

    vfl_remainder_write(out, kind, harmonic.sine, hosts->sine);
    vfl_remainder_write(out + vfl_remainder_bytes(kind), kind, harmonic.cosine, hosts->cosine);
}

/* The guest's parts, as vfl_term_split wrote them. */
VFL_ANY_DEVICE vfl_term_parts vfl_term_read(const uint8_t *in, vfl_series_kind kind)
{
    const vfl_term_parts parts = {vfl_remainder_read(in, kind),
                                  vfl_remainder_read(in + vfl_remainder_bytes(kind), kind)};

    return parts;
}

VFL_ANY_DEVICE void vfl_dot_add(vfl_link_dot *dot, const vfl_term_parts *parts, int64_t sine_weight,
                                int64_t cosine_weight)
{
    dot->low += (vfl_i128)parts->sine.low * sine_weight;
    dot->low += (vfl_i128)parts->cosine.low * cosine_weight;
    dot->high += (vfl_i128)parts->sine.high * sine_weight;
    dot->high += (vfl_i128)parts->cosine.high * cosine_weight;
}

/* The nearest integer to the dot product over 2^dropped, where dropped > VFL_PART_LOW_BITS. */
VFL_ANY_DEVICE vfl_i128 vfl_dot_round(const vfl_link_dot *dot, int dropped)
{
    const int shift = dropped - VFL_PART_LOW_BITS;

    return (dot->high + (dot->low >> VFL_PART_LOW_BITS) + ((int64_t)1 << (shift - 1))) >> shift;
}

VFL_ANY_DEVICE vfl_row_sums vfl_row_start(uint32_t summed_mask)
{
    const vfl_row_sums sums = {vfl_harmonics_of(summed_mask), {0, 0}, {0, 0}};

    return sums;
}

/* A data party's work on the next term. With u the masked score and r the mask,
 * sin(u - r) = sin u cos r - cos u sin r, and cos(u - r) = sin u sin r + cos u cos r. */
VFL_ANY_DEVICE void vfl_row_add(vfl_row_sums *sums, vfl_series_kind kind,
                                const int64_t coefficients[2], const vfl_term_parts *parts)
{
    const vfl_phasor r = vfl_harmonics_take(&sums->mask);
    const int64_t sine = vfl_phasor_scale(coefficients[0], r.sine);
    const int64_t cosine = vfl_phasor_scale(coefficients[0], r.cosine);

    if (kind == VFL_SERIES_VARIANCE) {
        vfl_dot_add(&sums->value, parts, sine, cosine);
        return;
    }
    vfl_dot_add(&sums->value, parts, cosine, -sine);
    vfl_dot_add(&sums->loss, parts, vfl_phasor_scale(-coefficients[1], r.sine),
                vfl_phasor_scale(-coefficients[1], r.cosine));
}

VFL_ANY_DEVICE vfl_i128 vfl_row_value(const vfl_row_sums *sums, vfl_series_kind kind)
{
    const int kept = kind == VFL_SERIES_MEAN ? VFL_SHARE_BITS : VFL_VARIANCE_BITS;

    return vfl_dot_round(&sums->value, vfl_sine_bits(kind) + VFL_VALUE_COEFFICIENT_BITS - kept);
}

/* `constant` is this party's share of the series' constant term, scaled as a coefficient. */
VFL_ANY_DEVICE vfl_i128 vfl_row_loss(const vfl_row_sums *sums, int64_t constant)
{
    const int sine_bits = vfl_sine_bits(VFL_SERIES_MEAN);
    const vfl_link_dot loss = {sums->loss.low + ((vfl_i128)constant << sine_bits), sums->loss.high};

    return vfl_dot_round(&loss, sine_bits + VFL_LOSS_COEFFICIENT_BITS - VFL_SHARE_BITS);
}

#endif
