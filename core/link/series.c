/* The Fourier series: its coefficients, and how many of them the error bound needs.
 *
 * ERROR
 *
 * These bounds hold at the sum of the two rounded shares. Rounding to an angle moves each share by
 * at most P / 2^32, which is 5e-8 at a range of 180.
 *
 *   Source              Mean      Loss                                        Variance
 *   The series          0.992e-6  0.82e-6                                     0.9e-12
 *   Sines and weights   2e-9      1.65e-10 P                                  4e-14
 *   Rounding 33 shares  4e-9      4e-9                                        6e-14
 *   Total               1e-6      1e-6 up to a range of 1024; 1.5e-6 at 4096  1e-12
 *
 * The series has two errors. Its period puts mirror images of the function at P and -P, which add
 * at most e^(z - P) + e^(-z - P). The terms left out add at most the sum of their amplitudes, and
 * also, by Abel's inequality, at most the first amplitude over |sin(pi z / P)|. This file takes
 * the fewest terms for which these stay within the table's first row over the whole range. For no
 * range does that comparison come within a relative 6e-7 of a tie, so machines agree on the count.
 * Every frequency left out is above 4.2, so the terms left out cost the loss under half as much as
 * the mean.
 *
 * Sines come from a Taylor series and complex products with 62 fractional bits. The tests hold
 * harmonic k within k 2^-56 of the truth. Dot products are exact: the two halves of the parts are
 * summed in separate 128-bit integers, which stay under 2^119, and each share is rounded once.
 *
 * The dot products use wide integers, reduced once at the end. FP64 with FMA is up to twice as
 * fast, but these products are under 1% of a pass, and it needs instructions that a portable build
 * lacks. Residues cost more to convert than to multiply. */
#include "core/link/arithmetic.h"
#include "core/link/backend.h"

#include <assert.h>
#include <math.h>
#include <stdbool.h>

#define HEADER_BYTES offsetof(vfl_series, coefficients)

/* The series has a mirror image of the function at +-P, which lies `margin` beyond the range.
 * The tolerance is the promised error, less what the integer arithmetic may add. */
static const struct {
    double margin, tolerance;
} designs[][3] = {
    [VFL_SERIES_MEAN] =
        {[VFL_FINE] = {15, 0.992e-6}, [VFL_COARSE] = {10, 0.99e-4}, [VFL_FINEST] = {20, 1e-8}},
    [VFL_SERIES_VARIANCE] =
        {[VFL_FINE] = {15, 0.99e-6}, [VFL_COARSE] = {10, 0.99e-4}, [VFL_FINEST] = {28, 0.9e-12}},
};

double vfl_series_half_period(const vfl_series *series)
{
    return series->range + designs[series->kind][series->precision].margin;
}

static double frequency(const vfl_series *series, uint32_t term)
{
    return M_PI * (2 * term + 1) / vfl_series_half_period(series);
}

/* Of a sine for the mean, and of a cosine for the variance. */
static double amplitude(const vfl_series *series, uint32_t term)
{
    const double f = frequency(series, term);
    const double b = 2 * M_PI / vfl_series_half_period(series) / sinh(M_PI * f);

    return series->kind == VFL_SERIES_MEAN ? b : b * f;
}

/* Whether the error is within tolerance if the series stops before `terms`, and the amplitudes
 * left out sum to `tail`. Away from 0 and P those terms largely cancel (Abel's inequality), which
 * leaves room for the mirror images at the ends of the range. */
static bool is_accurate(const vfl_series *series, uint32_t terms, double tail)
{
    const double p = vfl_series_half_period(series), first_left_out = amplitude(series, terms);

    for (uint32_t z = 1; z <= series->range; z++) {
        const double least_sine = fmin(sin(M_PI * (z - 1) / p), sin(M_PI * z / p));
        const double left_out = z == 1 ? tail : fmin(tail, first_left_out / least_sine);

        if (left_out + exp(z - p) + exp(-(z + p)) >
            designs[series->kind][series->precision].tolerance)
            return false;
    }
    return true;
}

static uint32_t fewest_terms(const vfl_series *series)
{
    uint32_t terms = 3 * (uint32_t)vfl_series_half_period(series); /* the rest sum to under 1e-24 */
    double tail = 0;

    while (tail <= designs[series->kind][series->precision].tolerance)
        tail += amplitude(series, --terms);
    while (!is_accurate(series, terms, tail))
        tail -= amplitude(series, terms++);
    return terms;
}

static void start_series(vfl_series *out, vfl_series_kind kind, vfl_precision precision,
                         uint32_t range)
{
    assert(range >= 1 && range <= VFL_MAX_RANGE);
    out->kind = kind;
    out->range = range;
    out->precision = precision;
    out->terms = fewest_terms(out);
    assert(out->terms <= VFL_MAX_TERMS);
}

static void compute_term(int64_t coefficients[2], const vfl_series *series, uint32_t term)
{
    const double value = amplitude(series, term);
    const double loss = series->kind == VFL_SERIES_MEAN ? value / frequency(series, term) : 0;

    coefficients[0] = llround(ldexp(value, VFL_VALUE_COEFFICIENT_BITS));
    coefficients[1] = llround(ldexp(loss, VFL_LOSS_COEFFICIENT_BITS));
}

void vfl_series_compute(vfl_series *out, vfl_series_kind kind, vfl_precision precision,
                        uint32_t range)
{
    start_series(out, kind, precision, range);
    for (uint32_t term = 0; term < out->terms; term++)
        compute_term(out->coefficients[term], out, term);
}

size_t vfl_series_bytes(const vfl_series *series)
{
    return HEADER_BYTES + series->terms * sizeof series->coefficients[0];
}

size_t vfl_series_remainder_bytes(const vfl_series *series)
{
    return 2 * vfl_remainder_bytes(series->kind) * series->terms;
}

/* Allows for another machine's libm. Our own coefficients are never negative. */
static bool agrees(int64_t theirs, int64_t ours)
{
    const int64_t slack = ours == 0 ? 0 : 1 + (ours >> 45);

    return theirs >= ours - slack && theirs <= ours + slack;
}

vfl_status vfl_series_parse(vfl_series *out, const void *wire, size_t bytes, vfl_series_kind kind,
                            vfl_precision precision, uint32_t range, vfl_error *err)
{
    uint32_t header[HEADER_BYTES / sizeof(uint32_t)];

    if (range < 1 || range > VFL_MAX_RANGE)
        return vfl_fail(err, VFL_EPROTO, "no series covers a range of %u", range);
    if (bytes < HEADER_BYTES)
        return vfl_fail(err, VFL_EPROTO, "the link's series is cut short, at %zu bytes", bytes);
    memcpy(header, wire, HEADER_BYTES);
    start_series(out, kind, precision, range);
    if (memcmp(header, out, HEADER_BYTES) != 0)
        return vfl_fail(err, VFL_EPROTO, "the link's series is not the one for a range of %u",
                        range);
    if (bytes != vfl_series_bytes(out))
        return vfl_fail(err, VFL_EPROTO, "the link's series has %zu bytes in place of %zu", bytes,
                        vfl_series_bytes(out));
    memmove(out, wire, bytes);
    for (uint32_t term = 0; term < out->terms; term++) {
        const int64_t *theirs = out->coefficients[term];
        int64_t ours[2];

        compute_term(ours, out, term);
        if (!agrees(theirs[0], ours[0]) || !agrees(theirs[1], ours[1]))
            return vfl_fail(err, VFL_EPROTO, "term %u of the link's series is wrong", term + 1);
    }
    return VFL_OK;
}
