#include "fl/mpc/arbiter/masked_columns.h"

#include "core/base/huge_pages.h"
#include "core/paillier/fixed_point.h"
#include "fl/mpc/layout.h"

#include <math.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MOST_COLUMNS 1024
#define MOST_CELLS ((size_t)1 << 28) /* which the guest keeps, at 16 bytes each */
#define MESSAGE_CELLS ((size_t)1 << 19)
#define RUN_CELLS 2048 /* that one thread draws at once */

/* Rows are numbered through the design's and then the host's further ones, and lie one after
 * another. */
struct vfl_masked_columns {
    const vfl_design *design;
    size_t host, columns;
    size_t run_rows; /* that one thread draws at once */
    vfl_seed key;    /* of A; the host's and the arbiter's */
    vfl_u128 *cells; /* the guest's X - A */
};

bool vfl_masked_columns_pay(const vfl_design *design, size_t host)
{
    const size_t columns = design->blocks[host].columns;

    if (design->blocks[host].marked && design->layout != NULL &&
        columns >= design->layout->least_packed)
        return false;
    return !design->party->job->two_party && columns > 0 && columns <= MOST_COLUMNS &&
           columns * design->rows <= MOST_CELLS;
}

/* A cell of A is AES of the cell's number. Each thread has its own cipher, which is NULL if memory
 * ran out. */
static EVP_CIPHER_CTX *new_generator(const vfl_masked_columns *masked)
{
    EVP_CIPHER_CTX *generator = EVP_CIPHER_CTX_new();

    if (generator == NULL ||
        EVP_EncryptInit_ex(generator, EVP_aes_128_ecb(), NULL, masked->key.bytes, NULL))
        return generator;
    EVP_CIPHER_CTX_free(generator);
    return NULL;
}

static bool draw_cells(vfl_u128 out[RUN_CELLS], EVP_CIPHER_CTX *generator, size_t first,
                       size_t count)
{
    int written = 0;

    for (size_t at = 0; at < count; at++)
        out[at] = first + at;
    return generator != NULL &&
           EVP_EncryptUpdate(generator, (uint8_t *)out, &written, (const uint8_t *)out,
                             (int)(count * sizeof *out)) > 0;
}

/* X - A for some rows of `x`, whose row 0 is our row `offset`. */
static bool mask_rows(vfl_u128 *out, const vfl_masked_columns *masked, const vfl_matrix *x,
                      vfl_span span, size_t offset)
{
    const size_t columns = masked->columns, run = masked->run_rows;
    bool ok = true;

#pragma omp parallel reduction(&& : ok)
    {
        EVP_CIPHER_CTX *generator = new_generator(masked);
#pragma omp for
        for (size_t done = 0; done < span.count; done += run) {
            const size_t count = vfl_min(run, span.count - done);
            vfl_u128 mask[RUN_CELLS];
            double cells[RUN_CELLS];
            ok &= draw_cells(mask, generator, (offset + span.first + done) * columns,
                             count * columns);
            vfl_matrix_expand(x, cells, span.first + done, count);
            for (size_t i = 0; i < count; i++)
                for (size_t j = 0; j < columns; j++)
                    out[(done + i) * columns + j] =
                        (vfl_u128)vfl_to_fixed(cells[j * count + i], VFL_FEATURE_BITS) -
                        mask[i * columns + j];
        }
        EVP_CIPHER_CTX_free(generator);
    }
    return ok;
}

static vfl_status send_rows(const vfl_masked_columns *masked, vfl_u128 *message,
                            const vfl_matrix *x, size_t offset, vfl_error *err)
{
    const size_t step = MESSAGE_CELLS / masked->columns;

    for (size_t first = 0; first < x->rows; first += step) {
        const vfl_span span = {first, vfl_min(step, x->rows - first)};
        if (!mask_rows(message, masked, x, span, offset))
            return vfl_no_memory(err);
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
    vfl_prefer_huge_pages(masked->cells, design->rows * masked->columns * sizeof *masked->cells);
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
    *masked = (vfl_masked_columns){.design = design,
                                   .host = host,
                                   .columns = design->blocks[host].columns,
                                   .run_rows = RUN_CELLS / design->blocks[host].columns};
    party->uses++;
    if (party->self == VFL_GUEST)
        return take_columns(masked, err);
    if (party->self == host || party->self == VFL_ARBITER)
        vfl_party_stream(party, &masked->key, sizeof masked->key,
                         &party->host_seeds[host - VFL_FIRST_HOST], 0);
    return party->self == host ? give_columns(masked, err) : VFL_OK;
}

/* out = (our matrix) vector, for a run of its rows or for the listed ones. */
static bool multiply_rows(vfl_u128 *out, const vfl_masked_columns *masked, vfl_span span,
                          const uint32_t *index, const vfl_u128 *vector)
{
    const size_t columns = masked->columns, run = index != NULL ? 1 : masked->run_rows;
    const bool drawn = masked->cells == NULL;
    bool ok = true;

#pragma omp parallel reduction(&& : ok) if (span.count * columns > 16 * RUN_CELLS)
    {
        EVP_CIPHER_CTX *generator = drawn ? new_generator(masked) : NULL;
#pragma omp for
        for (size_t done = 0; done < span.count; done += run) {
            const size_t count = vfl_min(run, span.count - done);
            const size_t first = (index != NULL ? index[done] : span.first + done) * columns;
            vfl_u128 room[RUN_CELLS];
            const vfl_u128 *cells = drawn ? room : masked->cells + first;
            if (drawn)
                ok &= draw_cells(room, generator, first, count * columns);
            for (size_t i = 0; i < count; i++) {
                vfl_u128 sum = 0;
                for (size_t j = 0; j < columns; j++)
                    sum += cells[i * columns + j] * vector[j];
                out[done + i] = sum;
            }
        }
        EVP_CIPHER_CTX_free(generator);
    }
    return ok;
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
    const vfl_span further = {masked->design->rows, extra};
    const bool ok = multiply_rows(out, masked, rows->span, rows->index, vector) &&
                    multiply_rows(out + rows->span.count, masked, further, NULL, vector);
    sodium_memzero(vector, sizeof vector);
    return ok ? VFL_OK : vfl_no_memory(err);
}

void vfl_masked_columns_free(vfl_masked_columns *masked)
{
    if (masked == NULL)
        return;
    free(masked->cells);
    sodium_memzero(masked, sizeof *masked);
    free(masked);
}
