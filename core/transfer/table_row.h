/* One row of the table link (table_link.h), for C and for CUDA device code.
 *
 * Numbers are fractions of a ring, in the top bits of 64, so that all of them wrap together. A
 * row's steps, each one transfer as in steps.h, come in three runs:
 *
 * 1. Each halves the holder's table, until the two share the coefficients of the chooser's cell.
 * 2. Each adds a coefficient times one bit of its Legendre polynomial, at the chooser's place.
 * 3. Each shares whether a function's two shares wrapped round the ring. That follows from their
 * top bits, and the chooser has its own only after these steps. So it chooses by a coin, and later
 *    tells the holder whether the coin was right.
 *
 * Addresses depend on the holder's scores and on the chooser's cell. */
#ifndef VFL_TRANSFER_TABLE_ROW_H
#define VFL_TRANSFER_TABLE_ROW_H

#include "core/base/basics.h"
#include "core/link/chacha.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#define VFL_TABLE_TERMS 7      /* the most in a cell's polynomial */
#define VFL_TABLE_FUNCTIONS 2  /* a shape, and perhaps its integral */
#define VFL_TABLE_ENTRIES 1024 /* the most in a row's table */
#define VFL_TABLE_MOST_BITS 56

#define VFL_TABLE_SCORE_BITS 32 /* fractional, of the shares that come in and go out */
#define VFL_TABLE_DITHER 4096   /* a share's lowest bits decide which way its numbers are rounded */

/* The holder reads a cell's coefficients off a grid of centres, beyond which the shapes are flat.
 */
#define VFL_TABLE_REACH 24
#define VFL_TABLE_DENSITY 32 /* points in a unit */
#define VFL_TABLE_POINTS (2 * VFL_TABLE_REACH * VFL_TABLE_DENSITY + 2)

/* The sizes that the holder chooses. */
typedef struct {
    uint8_t width; /* a cell is 2^width / 2 long */
    uint8_t terms;
    uint8_t basis_bits[VFL_TABLE_TERMS]; /* of each polynomial's value; the constant has none */
    uint8_t entry_bits[VFL_TABLE_FUNCTIONS][VFL_TABLE_TERMS];
} vfl_table_link_plan;

/* All that the rows have in common. The arrays are in the memory of the device that works. */
typedef struct vfl_table_link_rows {
    vfl_table_link_plan plan;
    unsigned functions, cells;
    unsigned whole_bits[VFL_TABLE_FUNCTIONS]; /* a function's ring is 2^this long */
    unsigned wrap_bits;                       /* of the shares of a wrap */

    const vfl_i128 *scores;
    const double *own, *factors; /* the holder's, which are all 0 and all 1 if NULL */
    const double *grid;          /* the holder's: by point, function and term */
    const uint8_t *coins;        /* the chooser's: bit f of a row's byte is for function f */
    /* By function. A row's share of the ring is in the low half, and of the wrap in the high. */
    vfl_i128 *out[VFL_TABLE_FUNCTIONS];
} vfl_table_link_rows;

/* The number of `bits` bits at a bit of some bytes, moved to the top. It reads 8 bytes. */
VFL_ANY_DEVICE uint64_t vfl_table_link_read(const uint8_t *bytes, unsigned at, unsigned bits)
{
    uint64_t word = 0;

    memcpy(&word, bytes + at / 8, sizeof word);
    return word >> at % 8 << (64 - bits);
}

/* A message that is being written. */
typedef struct {
    uint8_t *next;
    uint64_t pending;
    unsigned count; /* of the pending bits */
} vfl_table_link_writer;

VFL_ANY_DEVICE void vfl_table_link_write(vfl_table_link_writer *writer, uint64_t number,
                                         unsigned bits)
{
    const uint64_t low = number >> (64 - bits);

    writer->pending |= low << writer->count;
    writer->count += bits;
    if (writer->count < 64)
        return;
    memcpy(writer->next, &writer->pending, sizeof writer->pending);
    writer->next += sizeof writer->pending;
    writer->count -= 64;
    writer->pending = low >> (bits - writer->count);
}

/* The bits that a step's pad takes among the row's. */
VFL_ANY_DEVICE unsigned vfl_table_link_pad_end(unsigned used)
{
    return (used + 127) / 128 * 128;
}

VFL_ANY_DEVICE unsigned vfl_table_link_cell_bits(const vfl_table_link_rows *t)
{
    return VFL_TABLE_SCORE_BITS - 1U + t->plan.width;
}

/* The cell of the circle in which a share lies. */
VFL_ANY_DEVICE unsigned vfl_table_link_cell(const vfl_table_link_rows *t, vfl_i128 share)
{
    const vfl_i128 whole = share >> vfl_table_link_cell_bits(t);
    const int64_t cells = t->cells, word = (int64_t)(UINT64_MAX % t->cells) + 1;
    const int64_t high = (int64_t)(whole >> 64) % cells + cells;

    return (unsigned)((high * word + (int64_t)((uint64_t)whole % t->cells)) % cells);
}

/* Its place in that cell, from 0 to 1. */
VFL_ANY_DEVICE double vfl_table_link_place(const vfl_table_link_rows *t, vfl_i128 share)
{
    const uint64_t length = UINT64_C(1) << vfl_table_link_cell_bits(t);

    return (double)(int64_t)((uint64_t)share & (length - 1)) / (double)(int64_t)length;
}

VFL_ANY_DEVICE double vfl_table_link_dither(vfl_i128 share)
{
    return ((double)((uint32_t)share % VFL_TABLE_DITHER) + 0.5) / VFL_TABLE_DITHER;
}

/* The step from one value of a rounded polynomial to the next. The line's are the middles of equal
 * parts of [-1, 1], and the others' run from end to end. */
VFL_ANY_DEVICE double vfl_table_link_basis_step(unsigned term, unsigned bits)
{
    return 2.0 / ((1U << bits) - (term > 1));
}

/* The chooser's bits for a row, the first step's lowest. */
VFL_ANY_DEVICE vfl_u128 vfl_table_link_choose(const vfl_table_link_rows *t, size_t row)
{
    const vfl_i128 share = t->scores[row];
    const double place = vfl_table_link_place(t, share), x = 2 * place - 1;
    unsigned cell = vfl_table_link_cell(t, share), step = 0;
    double before = 1, polynomial = x;
    vfl_u128 bits = 0;

    for (unsigned left = t->cells; left > 1; left = (left + 1) / 2) {
        const unsigned half = (left + 1) / 2, upper = cell >= half;
        bits |= (vfl_u128)upper << step++;
        cell -= upper * half;
    }
    for (unsigned k = 1; k < t->plan.terms; k++) {
        const unsigned count = t->plan.basis_bits[k], most = (1U << count) - 1;
        const double steps = (polynomial + 1) / vfl_table_link_basis_step(k, count);
        const unsigned rounded = (unsigned)(steps + (k > 1 ? vfl_table_link_dither(share) : 0));
        const double next = ((2 * k + 1) * x * polynomial - k * before) / (k + 1);
        bits |= (vfl_u128)(rounded < most ? rounded : most) << step;
        step += count;
        before = polynomial;
        polynomial = next;
    }
    return bits | (vfl_u128)(t->coins[row] % (1U << t->functions)) << step;
}

/* The integral of sigmoid - 1/2. The table has only its change from the holder's own score. */
VFL_ANY_DEVICE double vfl_table_link_integral(double x)
{
    return fabs(x) / 2 + log1p(exp(-fabs(x))) - M_LN2;
}

/* One function's entries for every cell of a row. Each is `stride` after the last cell's. */
VFL_ANY_DEVICE void vfl_table_link_fill(uint64_t *entries, unsigned stride,
                                        const vfl_table_link_rows *t, unsigned function, size_t row)
{
    const vfl_table_link_plan *plan = &t->plan;
    const uint8_t *bits = plan->entry_bits[function];
    const vfl_i128 share = t->scores[row];
    const double own = t->own != NULL ? t->own[row] : 0, dither = vfl_table_link_dither(share);
    const double ring = (double)(1U << t->whole_bits[function]);
    const double factor = (t->factors != NULL ? t->factors[row] : 1) / ring;
    const double length = (1U << plan->width) / 2.0, centre = vfl_table_link_place(t, share) + 0.5;
    const double base = function > 0 ? vfl_table_link_integral(own) : 0;
    const double whole = (double)(INT64_C(1) << bits[0]);
    double gains[VFL_TABLE_TERMS], middles[VFL_TABLE_TERMS];
    unsigned turned = vfl_table_link_cell(t, share);

    for (unsigned k = 1; k < plan->terms; k++) {
        const double units = (double)(INT64_C(1) << bits[k]);
        gains[k] = factor * vfl_table_link_basis_step(k, plan->basis_bits[k]) * units;
        middles[k] = ((1U << plan->basis_bits[k]) - 1) / 2.0 / units;
    }
    for (unsigned cell = 0; cell < t->cells; cell++, entries += stride) {
        const double along = turned + centre;
        const double z = own + length * (2 * along < t->cells ? along : along - t->cells);
        const double beyond = fabs(z) > VFL_TABLE_REACH ? fabs(z) - VFL_TABLE_REACH : 0;
        const double at = (z - copysign(beyond, z) + VFL_TABLE_REACH) * VFL_TABLE_DENSITY;
        const unsigned point = (unsigned)(int)at;
        const double *low = t->grid + (size_t)point * stride + (size_t)function * plan->terms;
        const double *high = low + stride, part = at - point;
        const double rise = function > 0 ? beyond / 2 - base : 0;
        /* A quarter of the ring is added, so that the result lies in its lower half. */
        double constant = 0.25 + factor * (low[0] + part * (high[0] - low[0]) + rise);

        for (unsigned k = 1; k < plan->terms; k++) {
            const double entry = floor((low[k] + part * (high[k] - low[k])) * gains[k] + dither);
            entries[k] = (uint64_t)(int64_t)entry << (64 - bits[k]);
            constant -= entry * middles[k];
        }
        entries[0] = (uint64_t)(int64_t)floor(constant * whole + dither) << (64 - bits[0]);
        turned = turned + 1 < t->cells ? turned + 1 : 0;
    }
}

/* The holder's side of the steps so far. */
typedef struct {
    vfl_table_link_writer message;
    const uint8_t *pads0, *pads1;
    unsigned used; /* bits of the pads */
} vfl_table_link_holder;

/* The holder's next share of a number that stays as it is if the chooser's bit is 0, and otherwise
 * gains `change`. */
VFL_ANY_DEVICE uint64_t vfl_table_link_offer(vfl_table_link_holder *holder, uint64_t share,
                                             uint64_t change, unsigned bits)
{
    const uint64_t pad0 = vfl_table_link_read(holder->pads0, holder->used, bits);
    const uint64_t pad1 = vfl_table_link_read(holder->pads1, holder->used, bits);

    holder->used += bits;
    vfl_table_link_write(&holder->message, change + pad0 - pad1, bits);
    return share - pad0;
}

/* `table` is room for the row's entries. */
VFL_ANY_DEVICE void vfl_table_link_hold(const vfl_table_link_rows *t, size_t row, uint64_t *table,
                                        uint8_t *message, const uint8_t *pads0,
                                        const uint8_t *pads1)
{
    const vfl_table_link_plan *plan = &t->plan;
    const unsigned terms = plan->terms, stride = t->functions * terms;
    vfl_table_link_holder holder = {{message, 0, 0}, pads0, pads1, 0};

    for (unsigned f = 0; f < t->functions; f++)
        vfl_table_link_fill(table + (size_t)f * terms, stride, t, f, row);
    for (unsigned left = t->cells; left > 1; left = (left + 1) / 2) {
        const uint64_t *upper = table + (size_t)(left + 1) / 2 * stride;
        uint64_t *lower = table;
        for (unsigned cell = 0; cell < left / 2; cell++)
            for (unsigned f = 0; f < t->functions; f++)
                for (unsigned k = 0; k < terms; k++, lower++, upper++)
                    *lower = vfl_table_link_offer(&holder, *lower, *upper - *lower,
                                                  plan->entry_bits[f][k]);
        holder.used = vfl_table_link_pad_end(holder.used);
    }
    for (unsigned k = 1; k < terms; k++) {
        for (unsigned bit = 0; bit < plan->basis_bits[k]; bit++) {
            for (unsigned f = 0; f < t->functions; f++) {
                uint64_t *own = table + (size_t)f * terms;
                *own = vfl_table_link_offer(&holder, *own, own[k] << bit,
                                            plan->entry_bits[f][k] - bit);
            }
            holder.used = vfl_table_link_pad_end(holder.used);
        }
    }
    for (unsigned f = 0; f < t->functions; f++) {
        const uint64_t share = table[(size_t)f * terms], unit = UINT64_C(1) << (64 - t->wrap_bits);
        const uint64_t wrap = vfl_table_link_offer(&holder, 0, (~share >> 63) * unit, t->wrap_bits);
        holder.used = vfl_table_link_pad_end(holder.used);
        t->out[f][row] = (vfl_i128)((vfl_u128)wrap << 64 | share);
    }
    for (unsigned byte = 0; 8 * byte < holder.message.count; byte++)
        holder.message.next[byte] = (uint8_t)(holder.message.pending >> 8 * byte);
}

/* The chooser's side. */
typedef struct {
    const uint8_t *message, *pads;
    unsigned read, used; /* the bits of each that earlier steps took */
    vfl_u128 bits;       /* of this step and the later ones */
} vfl_table_link_chooser;

/* What the chooser's share of a number gains, which lies at some bit of this step. */
VFL_ANY_DEVICE uint64_t vfl_table_link_accept(const vfl_table_link_chooser *chooser, unsigned at,
                                              unsigned bits)
{
    const uint64_t set = 0 - ((uint64_t)chooser->bits & 1);

    return vfl_table_link_read(chooser->pads, chooser->used + at, bits) +
           (vfl_table_link_read(chooser->message, chooser->read + at, bits) & set);
}

VFL_ANY_DEVICE void vfl_table_link_next_step(vfl_table_link_chooser *chooser, unsigned step_bits)
{
    chooser->read += step_bits;
    chooser->used = vfl_table_link_pad_end(chooser->used + step_bits);
    chooser->bits >>= 1;
}

/* The bits of one cell's entries. */
VFL_ANY_DEVICE unsigned vfl_table_link_entry_bits(const vfl_table_link_rows *t)
{
    unsigned bits = 0;

    for (unsigned f = 0; f < t->functions; f++)
        for (unsigned k = 0; k < t->plan.terms; k++)
            bits += t->plan.entry_bits[f][k];
    return bits;
}

VFL_ANY_DEVICE void vfl_table_link_take(const vfl_table_link_rows *t, size_t row, vfl_u128 bits,
                                        const uint8_t *message, const uint8_t *pads)
{
    const vfl_table_link_plan *plan = &t->plan;
    const unsigned cell_bits = vfl_table_link_entry_bits(t);
    vfl_table_link_chooser chooser = {message, pads, 0, 0, bits};
    uint64_t shares[VFL_TABLE_FUNCTIONS][VFL_TABLE_TERMS] = {{0}};
    unsigned cell = vfl_table_link_cell(t, t->scores[row]);

    for (unsigned left = t->cells; left > 1; left = (left + 1) / 2) {
        cell -= ((unsigned)chooser.bits & 1) * ((left + 1) / 2);
        /* The middle one of an odd number of cells has no partner, and stays as it is. */
        for (unsigned f = 0, at = cell * cell_bits; f < t->functions && cell < left / 2; f++)
            for (unsigned k = 0; k < plan->terms; at += plan->entry_bits[f][k++])
                shares[f][k] += vfl_table_link_accept(&chooser, at, plan->entry_bits[f][k]);
        vfl_table_link_next_step(&chooser, left / 2 * cell_bits);
    }
    for (unsigned k = 1; k < plan->terms; k++) {
        for (unsigned bit = 0; bit < plan->basis_bits[k]; bit++) {
            unsigned at = 0;
            for (unsigned f = 0; f < t->functions; at += plan->entry_bits[f++][k] - bit)
                shares[f][0] += vfl_table_link_accept(&chooser, at, plan->entry_bits[f][k] - bit) +
                                (shares[f][k] << bit) * ((uint64_t)chooser.bits & 1);
            vfl_table_link_next_step(&chooser, at);
        }
    }
    for (unsigned f = 0; f < t->functions; f++) {
        const uint64_t wrap = vfl_table_link_accept(&chooser, 0, t->wrap_bits);
        vfl_table_link_next_step(&chooser, t->wrap_bits);
        t->out[f][row] = (vfl_i128)((vfl_u128)wrap << 64 | shares[f][0]);
    }
}

#endif
