#include "fl/mpc/arbiter/masked_columns.h"

#include "core/paillier/lanes.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MOST_COLUMNS 1024
#define MOST_CELLS ((size_t)1 << 28) /* which the guest keeps, at 16 bytes each */
#define MESSAGE_CELLS ((size_t)1 << 19)
#define RUN_CELLS 2048 /* that one thread draws at once */
#define BLOCK_CELLS 4  /* in one of ChaCha's blocks */

/* Rows are numbered through the design's and then the host's further ones, and lie one after
 * another. */
struct vfl_masked_columns {
    const vfl_design *design;
    size_t host, columns;
    vfl_seed key;    /* of A; the host's and the arbiter's */
    vfl_u128 *cells; /* the guest's X - A */
};

bool vfl_masked_columns_pay(const vfl_design *design, size_t host)
{
    const size_t columns = design->blocks[host].columns;

    return !design->party->job->two_party && columns > 0 && columns <= MOST_COLUMNS &&
           columns * design->rows <= MOST_CELLS;
}

/* Some rows of A, which have no more than RUN_CELLS cells. Gives where they start in `room`. */
static const vfl_u128 *draw_rows(vfl_u128 room[RUN_CELLS + BLOCK_CELLS],
                                 const vfl_masked_columns *masked, size_t first, size_t count)
{
    const uint64_t nonce = 0;
    const size_t start = first * masked->columns, skipped = start % BLOCK_CELLS;
    const size_t bytes = (skipped + count * masked->columns) * sizeof *room;

    memset(room, 0, bytes);
    crypto_stream_chacha20_xor_ic((uint8_t *)room, (const uint8_t *)room, bytes,
                                  (const uint8_t *)&nonce, start / BLOCK_CELLS, masked->key.bytes);
    return room + skipped;
}

/* X - A for some rows of `x`, whose row 0 is our row `offset`. */
static void mask_rows(vfl_u128 *out, const vfl_masked_columns *masked, const vfl_matrix *x,
                      vfl_span span, size_t offset)
{
    const size_t columns = masked->columns, run = RUN_CELLS / columns;

#pragma omp parallel for
    for (size_t done = 0; done < span.count; done += run) {
        const size_t count = vfl_min(run, span.count - done);
        vfl_u128 room[RUN_CELLS + BLOCK_CELLS];
        double cells[RUN_CELLS];
        const vfl_u128 *mask = draw_rows(room, masked, offset + span.first + done, count);
        vfl_matrix_expand(x, cells, span.first + done, count);
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < columns; j++)
                out[(done + i) * columns + j] =
                    (vfl_u128)vfl_to_fixed(cells[j * count + i], VFL_FEATURE_BITS) -
                    mask[i * columns + j];
    }
}

static vfl_status send_rows(const vfl_masked_columns *masked, vfl_u128 *message,
                            const vfl_matrix *x, size_t offset, vfl_error *err)
{
    const size_t step = MESSAGE_CELLS / masked->columns;

    for (size_t first = 0; first < x->rows; first += step) {
        const vfl_span span = {first, vfl_min(step, x->rows - first)};
        mask_rows(message, masked, x, span, offset);
        VFL_TRY(vfl_net_send(masked->design->party->net, VFL_GUEST, "masked-rows", message,
                             span.count * masked->columns, sizeof *message, err));
    }
    return VFL_OK;
}

static vfl_status receive_rows(const vfl_masked_columns *masked, size_t rows, size_t offset,
                               vfl_error *err)
{
    const size_t step = MESSAGE_CELLS / masked->columns;

    for (size_t first = 0; first < rows; first += step)
        VFL_TRY(vfl_net_receive(masked->design->party->net, masked->host, "masked-rows",
                                masked->cells + (offset + first) * masked->columns,
                                vfl_min(step, rows - first) * masked->columns,
                                sizeof *masked->cells, err));
    return VFL_OK;
}

static vfl_status give_columns(const vfl_masked_columns *masked, vfl_error *err)
{
    const vfl_design *design = masked->design;
    vfl_u128 *message = malloc(MESSAGE_CELLS * sizeof *message);
    vfl_status status =
        message != NULL ? send_rows(masked, message, design->own.x, 0, err) : vfl_no_memory(err);

    if (status == VFL_OK)
        status = send_rows(masked, message, &design->extra, design->rows, err);
    free(message);
    return status;
}

static vfl_status take_columns(vfl_masked_columns *masked, vfl_error *err)
{
    const vfl_design *design = masked->design;
    const size_t extra = design->blocks[masked->host].penalty_rows + design->tail_rows;

    masked->cells = malloc((design->rows + extra) * masked->columns * sizeof *masked->cells);
    if (masked->cells == NULL)
        return vfl_no_memory(err);
    VFL_TRY(receive_rows(masked, design->rows, 0, err));
    return receive_rows(masked, extra, design->rows, err);
}

vfl_status vfl_masked_columns_open(vfl_masked_columns **out, const vfl_design *design, size_t host,
                                   vfl_error *err)
{
    vfl_party *party = design->party;
    vfl_masked_columns *masked = *out = calloc(1, sizeof *masked);

    if (masked == NULL)
        return vfl_no_memory(err);
    *masked = (vfl_masked_columns){
        .design = design, .host = host, .columns = design->blocks[host].columns};
    party->uses++;
    if (party->self == VFL_GUEST)
        return take_columns(masked, err);
    if (party->self == host || party->self == VFL_ARBITER)
        vfl_party_stream(party, &masked->key, sizeof masked->key,
                         &party->host_seeds[host - VFL_FIRST_HOST], 0);
    return party->self == host ? give_columns(masked, err) : VFL_OK;
}

/* out += (our matrix) vector, for a run of its rows or for the listed ones. */
static void add_products(vfl_u128 *out, const vfl_masked_columns *masked, vfl_span span,
                         const uint32_t *index, const vfl_u128 *vector)
{
    const size_t columns = masked->columns, run = index != NULL ? 1 : RUN_CELLS / columns;

#pragma omp parallel for if (span.count * columns > 16 * RUN_CELLS)
    for (size_t done = 0; done < span.count; done += run) {
        const size_t count = vfl_min(run, span.count - done);
        const size_t first = index != NULL ? index[done] : span.first + done;
        vfl_u128 room[RUN_CELLS + BLOCK_CELLS];
        const vfl_u128 *cells = masked->cells != NULL ? masked->cells + first * columns
                                                      : draw_rows(room, masked, first, count);
        for (size_t i = 0; i < count; i++) {
            vfl_u128 sum = 0;
            for (size_t j = 0; j < columns; j++)
                sum += cells[i * columns + j] * vector[j];
            out[done + i] += sum;
        }
    }
}

vfl_status vfl_masked_columns_multiply(vfl_u128 *out, const vfl_masked_columns *masked,
                                       const vfl_subset *rows, size_t extra, const double *v,
                                       vfl_error *err)
{
    vfl_party *party = masked->design->party;
    const size_t columns = masked->columns;
    vfl_u128 vector[MOST_COLUMNS], difference[MOST_COLUMNS];

    party->uses++;
    if (party->self == VFL_ARBITER) {
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "masked-coefficients", vector, columns,
                                sizeof *vector, err));
    } else if (party->self == masked->host) {
        vfl_party_stream(party, vector, columns * sizeof *vector, &party->mask_seed, 0);
    } else if (party->self == VFL_GUEST) {
        vfl_party_stream(party, difference, columns * sizeof *vector, &party->mask_seed, 0);
        for (size_t j = 0; j < columns; j++) {
            vector[j] = (vfl_u128)vfl_to_fixed(v[j], VFL_MASKED_BITS - VFL_FEATURE_BITS);
            difference[j] = vector[j] - difference[j];
        }
        VFL_TRY(vfl_net_send(party->net, VFL_ARBITER, "masked-coefficients", difference, columns,
                             sizeof *difference, err));
    } else {
        return VFL_OK;
    }
    add_products(out, masked, rows->span, rows->index, vector);
    add_products(out + rows->span.count, masked, (vfl_span){masked->design->rows, extra}, NULL,
                 vector);
    sodium_memzero(vector, sizeof vector);
    return VFL_OK;
}

void vfl_masked_columns_free(vfl_masked_columns *masked)
{
    if (masked == NULL)
        return;
    free(masked->cells);
    sodium_memzero(masked, sizeof *masked);
    free(masked);
}
