#include "fl/predict/shares.h"

#include "core/cost/cost.h"
#include "core/paillier/fixed_point.h"
#include "core/solver/vector.h"

#include <omp.h>
#include <sodium.h>
#include <string.h>

#define MOST_CELLS ((size_t)1 << 22) /* in one product */
#define HASHED_BITS 16               /* of a cell, so that its last digit cannot change the noise */
#define ROWS_A_CIPHERTEXT 16         /* roughly */

/* Noise that is served as a column has only a cell's digits, so a score's last digits would still
 * tell the patterns of discrete columns apart. This much more covers those. */
#define DITHER 0x1p-16

/* What a host tells the guest of its model. */
typedef struct {
    double columns, rounding;
} host_terms;

/* A gaussian host cannot add noise of a width that is given on the label's scale, since it does not
 * know the unit. It serves the noise as one more column, whose coefficient is that width. */
static bool serves_noise(const vfl_model *model)
{
    return model->labels.family == VFL_GAUSSIAN;
}

static vfl_status tell_terms(vfl_score_sharing *sharing, vfl_error *err)
{
    vfl_party *party = sharing->party;
    const size_t columns = vfl_model_columns(sharing->model);
    const host_terms terms = {(double)columns, sharing->model->rounding};

    sharing->hosts[party->self].columns = columns + serves_noise(sharing->model);
    return vfl_net_send(party->net, VFL_GUEST, "blur", &terms, 2, sizeof(double), err);
}

static vfl_status hear_terms(vfl_score_sharing *sharing, size_t host, vfl_error *err)
{
    vfl_party *party = sharing->party;
    const char *name = party->job->parties[host].name;
    vfl_numbers kept;
    host_terms terms;

    VFL_TRY(vfl_model_host_coefficients(&kept, sharing->model, name, err));
    VFL_TRY(vfl_net_receive(party->net, host, "blur", &terms, 2, sizeof(double), err));
    if (terms.columns * (double)sharing->outcomes != (double)kept.count)
        return vfl_fail(err, VFL_EINPUT,
                        "the model of %s does not have the number of columns that the guest's "
                        "model expects. Restore both from one run, or train again",
                        name);
    const size_t columns = kept.count / sharing->outcomes + serves_noise(sharing->model);
    double *v = VFL_NEW(&sharing->arena, double, (sharing->outcomes * columns));
    VFL_TRY(vfl_arena_check(&sharing->arena, err));
    vfl_scale(v, 1 / sharing->unit, kept.items, kept.count);
    if (serves_noise(sharing->model))
        v[kept.count] = terms.rounding / sharing->unit;
    sharing->hosts[host].columns = columns;
    sharing->hosts[host].v = v;
    if (!(vfl_norm_max(v, sharing->outcomes * columns) < 0x1p32))
        return vfl_fail(err, VFL_EINPUT,
                        "the coefficients or the score_rounding of %s are too large to score with",
                        name);
    return VFL_OK;
}

static double unit_of(const vfl_model *model)
{
    double size = 0;

    for (const vfl_host_part *part = model->host_parts; part < model->host_parts + model->hosts;
         part++)
        size = hypot(size, vfl_norm(part->coefficients.items, part->coefficients.count));
    return model->labels.family == VFL_GAUSSIAN && size > 0 ? size : 1;
}

vfl_status vfl_score_sharing_open(vfl_score_sharing *sharing, vfl_error *err)
{
    vfl_party *party = sharing->party;
    uint64_t outcomes = vfl_labels_outcomes(&sharing->model->labels);

    sharing->outcomes = outcomes;
    sharing->unit = 1;
    if (sharing->model->shared)
        return VFL_OK;
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "outcomes", &outcomes, 1, sizeof outcomes, err));
    if (outcomes == 0 || outcomes > VFL_MAX_CLASSES)
        return vfl_out_of_range(party, VFL_GUEST, "outcomes", err);
    sharing->outcomes = outcomes;
    VFL_TRY(vfl_packed_rows_prepare(party, err));
    if (party->self != VFL_GUEST)
        return tell_terms(sharing, err);
    sharing->unit = unit_of(sharing->model);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(hear_terms(sharing, host, err));
    return VFL_OK;
}

/* `count` numbers that are uniform on -1/2 to 1/2. The blur's widths are hashed too, because the
 * same noise at two widths would cancel. */
static void draw_noise(double *out, size_t count, const vfl_model *model, const char *id,
                       const double *cells)
{
    const double widths[] = {model->rounding, model->blur.step};
    uint8_t seed[randombytes_SEEDBYTES];
    crypto_generichash_state state;

    crypto_generichash_init(&state, model->blur.key, sizeof model->blur.key, sizeof seed);
    crypto_generichash_update(&state, (const uint8_t *)widths, sizeof widths);
    crypto_generichash_update(&state, (const uint8_t *)id, strlen(id) + 1);
    for (size_t j = 0; j < vfl_model_columns(model); j++) {
        const int64_t cell = llrint(ldexp(cells[j], HASHED_BITS));
        crypto_generichash_update(&state, (const uint8_t *)&cell, sizeof cell);
    }
    crypto_generichash_final(&state, seed, sizeof seed);
    randombytes_buf_deterministic(out, count * sizeof *out, seed);
    for (size_t at = 0; at < count; at++) {
        int64_t bits = 0;
        memcpy(&bits, &out[at], sizeof bits);
        out[at] = ldexp((double)bits, -64);
    }
    sodium_memzero(seed, sizeof seed);
}

/* Fill row i of `served` with the blurred features, in the host's basis, and start the row's shares
 * with the blur of its scores. `room` has space for the features twice, and for the outcomes. */
static void blur_row(vfl_matrix *served, vfl_u128 *shares, double *room,
                     const vfl_score_sharing *sharing, const vfl_rows_to_share *asked, size_t i)
{
    const vfl_model *model = sharing->model;
    const size_t size = vfl_model_columns(model), row = asked->rows.index[i];
    double *cells = room, *noise = room + size;
    double width = model->blur.step;

    vfl_matrix_expand(asked->features, cells, row, 1);
    draw_noise(noise, size + sharing->outcomes, model, asked->names[row], cells);
    for (size_t j = 0; j < size; j++)
        cells[j] += model->blur.widths[j] * noise[j];
    if (model->basis != NULL) {
        memset(noise, 0, size * sizeof *noise);
        for (size_t j = 0; j < size; j++)
            vfl_add_scaled(noise, cells[j], model->basis + j * size, size);
        cells = noise;
    }
    for (size_t j = 0; j < size; j++)
        served->dense[j * served->rows + i] = cells[j];
    if (serves_noise(model)) {
        served->dense[size * served->rows + i] = noise[size];
        width += model->rounding > 0 ? DITHER : 0;
    } else {
        width += model->rounding;
    }
    for (size_t k = 0; k < sharing->outcomes; k++)
        shares[i * sharing->outcomes + k] =
            (vfl_u128)vfl_to_fixed(width * noise[size + k], VFL_RECORD_BITS);
}

static vfl_status blur_rows(vfl_matrix *served, vfl_u128 *shares, vfl_arena *arena,
                            const vfl_score_sharing *sharing, const vfl_rows_to_share *asked,
                            vfl_error *err)
{
    const size_t room = 2 * served->dense_columns + sharing->outcomes;
    double *rooms = VFL_NEW(arena, double, (room * (size_t)omp_get_max_threads()));

    served->dense = VFL_NEW(arena, double, (served->rows * served->dense_columns));
    VFL_TRY(vfl_arena_check(arena, err));
#pragma omp parallel for if (served->rows > 256)
    for (size_t i = 0; i < served->rows; i++)
        blur_row(served, shares, rooms + room * (size_t)omp_get_thread_num(), sharing, asked, i);
    vfl_matrix_quantise(served);
    return VFL_OK;
}

static vfl_status multiply(vfl_u128 *out, vfl_arena *arena, vfl_score_sharing *sharing,
                           const vfl_rows_to_share *asked, vfl_error *err)
{
    const size_t count = asked->rows.count, columns = sharing->hosts[asked->host].columns;
    const bool guest = sharing->party->self == VFL_GUEST;
    vfl_matrix served = {.rows = count, .dense_columns = columns};
    vfl_packed_product product = {
        .host = asked->host, .columns = columns, .pieces = {{&served, {0, count}}}};
    vfl_i128 *shares = VFL_NEW(arena, vfl_i128, count);

    VFL_TRY(vfl_arena_check(arena, err));
    memset(out, 0, count * sharing->outcomes * sizeof *out);
    if (!guest)
        VFL_TRY(blur_rows(&served, out, arena, sharing, asked, err));
    for (size_t k = 0; k < sharing->outcomes; k++) {
        product.kept = &sharing->hosts[asked->host].bases[k];
        if (product.kept->arena == NULL)
            *product.kept = (vfl_packed_bases){.arena = &sharing->arena, .rows = asked->table_rows};
        if (guest)
            product.v = sharing->hosts[asked->host].v + k * columns;
        VFL_TRY(vfl_packed_rows_multiply(shares, sharing->party, &product, err));
        for (size_t i = 0; i < count; i++)
            out[i * sharing->outcomes + k] += (vfl_u128)shares[i]
                                              << (VFL_RECORD_BITS - VFL_SHARE_BITS);
    }
    return VFL_OK;
}

/* A job that trained on a GPU may be scored where there is none. */
static vfl_status choose_device(vfl_score_sharing *sharing, size_t rows, size_t columns,
                                vfl_error *err)
{
    vfl_party *party = sharing->party;
    const vfl_job *job = party->job;
    const size_t ciphertexts = rows * sharing->outcomes / ROWS_A_CIPHERTEXT;

    if (sharing->has_device || job->device == VFL_DEVICE_CPU)
        return VFL_OK;
    sharing->has_device = true;
    return vfl_device_choose(&party->device, VFL_DEVICE_AUTO,
                             vfl_gpu_pays_for_training(ciphertexts, columns, job->key_bits),
                             vfl_net_local_rank(party->net), party->notes, err);
}

vfl_status vfl_share_scores(vfl_u128 *out, vfl_score_sharing *sharing, vfl_rows_to_share asked,
                            vfl_error *err)
{
    const size_t count = asked.rows.count, columns = sharing->hosts[asked.host].columns;
    const size_t step = 1 + MOST_CELLS / (1 + columns);
    vfl_status status = choose_device(sharing, asked.table_rows, columns, err);

    for (size_t first = 0; first < count && status == VFL_OK; first += step) {
        vfl_arena arena = {0};
        asked.rows.count = vfl_min(step, count - first);
        status = multiply(out + first * sharing->outcomes, &arena, sharing, &asked, err);
        vfl_arena_free(&arena);
        if (asked.rows.index != NULL)
            asked.rows.index += asked.rows.count;
    }
    return status;
}
