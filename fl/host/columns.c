#include "fl/host/columns.h"

#include "core/dense/dense.h"
#include "core/dense/indicators.h"
#include "core/encode/bins.h"
#include "core/model/evidence.h"
#include "core/privacy/blur.h"
#include "core/solver/vector.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CLOSED_CELLS ((size_t)1 << 31) /* a secret basis fills in many that were 0 */
#define WHOLE_COLUMN 4                      /* a flag beside a column's sign */
#define FREEDOM_UNIT 0x1p-7
#define FREEDOM_MIDDLE 96 /* the step at which the penalty equals a row's curvature */
#define DIGEST_PIECES 16
#define MOST_FLAT_DIRECTIONS 32

typedef struct {
    uint64_t columns, flat_count;
    double gain;
    uint8_t digest[VFL_DIGEST_BYTES];
} outline;

/* Pieces are hashed apart, so that threads can share the work. */
void vfl_digest_bytes(uint8_t digest[VFL_DIGEST_BYTES], const void *data, size_t bytes)
{
    uint8_t parts[DIGEST_PIECES + 1][VFL_DIGEST_BYTES];

    if (data == NULL)
        return;
#pragma omp parallel for if (bytes > 1000000)
    for (size_t piece = 0; piece < DIGEST_PIECES; piece++) {
        const vfl_span span = vfl_span_part((vfl_span){0, bytes}, piece, DIGEST_PIECES);
        crypto_generichash(parts[piece], VFL_DIGEST_BYTES, (const uint8_t *)data + span.first,
                           span.count, NULL, 0);
    }
    memcpy(parts[DIGEST_PIECES], digest, VFL_DIGEST_BYTES);
    crypto_generichash(digest, VFL_DIGEST_BYTES, (const uint8_t *)parts, sizeof parts, NULL, 0);
}

void vfl_digest_matrix(uint8_t digest[VFL_DIGEST_BYTES], const vfl_matrix *x)
{
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;

    vfl_digest_bytes(digest, x->dense, x->rows * x->dense_columns * sizeof *x->dense);
    vfl_digest_bytes(digest, x->row, stored * sizeof *x->row);
    vfl_digest_bytes(digest, x->value, stored * sizeof *x->value);
}

static bool is_closed(const vfl_party *party, size_t host)
{
    return party->options[host].disclose == VFL_DISCLOSE_NOTHING;
}

vfl_status vfl_ask_columns(vfl_party *party, vfl_columns_request asked, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_COLUMNS,
                                 .options = asked.options,
                                 .part = asked.stage,
                                 .rate = asked.ridge};

    return vfl_request_send(party, &request, err);
}

static vfl_status hear_open_columns(vfl_host_columns *out, vfl_arena *arena, vfl_party *party,
                                    size_t host, bool with_gram, vfl_error *err)
{
    const size_t size = out->columns, entries = with_gram ? size * size : 0;
    uint8_t *kinds = VFL_NEW(arena, uint8_t, size);

    out->whole = VFL_NEW(arena, bool, size);
    out->centring = VFL_NEW(arena, double, size + entries);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_net_receive(party->net, host, "column-kinds", kinds, size, 1, err));
    VFL_TRY(vfl_net_receive(party->net, host, "gram", out->centring, size + entries, sizeof(double),
                            err));
    out->gram = with_gram ? out->centring + size : NULL;
    for (size_t j = 0; j < size; j++) {
        if (kinds[j] >= 2 * WHOLE_COLUMN)
            return vfl_out_of_range(party, host, "column-kinds", err);
        out->signs[j] = (vfl_sign)(kinds[j] % WHOLE_COLUMN);
        out->whole[j] = kinds[j] >= WHOLE_COLUMN;
    }
    return VFL_OK;
}

vfl_status vfl_hear_columns(vfl_host_columns *out, vfl_arena *arena, vfl_party *party, size_t host,
                            vfl_columns_request asked, vfl_error *err)
{
    const bool with_gram = asked.options & VFL_WITH_GRAM;
    outline told;

    VFL_TRY(vfl_net_receive(party->net, host, "column-outline", &told, 1, sizeof told, err));
    if (told.columns > (with_gram ? VFL_MAX_PARTY_COLUMNS : VFL_MAX_DESIGN_COLUMNS) ||
        told.flat_count > MOST_FLAT_DIRECTIONS || !(told.gain >= 0 && isfinite(told.gain)))
        return vfl_out_of_range(party, host, "column-outline", err);
    *out = (vfl_host_columns){
        .columns = told.columns,
        .closed = is_closed(party, host),
        .gain = told.gain,
        .flat = {told.flat_count, VFL_NEW(arena, double, (told.flat_count * told.columns))},
        .signs = VFL_NEW(arena, vfl_sign, told.columns)};
    memcpy(out->digest, told.digest, sizeof told.digest);
    VFL_TRY(vfl_arena_check(arena, err));
    if (told.flat_count > 0)
        VFL_TRY(vfl_net_receive(party->net, host, "flat-directions", out->flat.vectors,
                                told.flat_count * told.columns, sizeof(double), err));
    return out->closed ? VFL_OK : hear_open_columns(out, arena, party, host, with_gram, err);
}

void vfl_host_withdraw_columns(vfl_host *host)
{
    for (size_t slot = 0; slot < VFL_DESIGNS; slot++) {
        vfl_design_close(&host->session->designs[slot]);
        host->session->offered[slot] = (vfl_columns){0};
        vfl_matrix_free(&host->served[slot]);
    }
    vfl_session_forget_rows(host->session);
    vfl_matrix_free(&host->sample);
    vfl_arena_free(&host->arena);
    host->data = NULL;
    host->gram = NULL;
    host->flat = (vfl_flat_directions){0};
    host->basis = (vfl_basis){0};
}

static vfl_status check_width(const vfl_host *host, bool needs_basis, vfl_error *err)
{
    const vfl_dataset *data = host->data;
    const size_t columns = vfl_dataset_columns(data);

    if (host->closed && (columns > VFL_MAX_PARTY_COLUMNS ||
                         vfl_blocks_stored(host->blocks, &data->training.x) > MOST_CLOSED_CELLS))
        return vfl_refuse(err, "it has too many columns to serve under \"disclose\": \"nothing\"",
                          "%zu encoded columns on %zu rows are too many to hide in a secret basis. "
                          "Pool rare levels (min_level_rows), or set our disclose to \"sums\"",
                          columns, data->used_rows);
    if (needs_basis && columns > VFL_MAX_PARTY_COLUMNS)
        return vfl_bad_request(host->session->party, err);
    return VFL_OK;
}

/* Blocks will not do if they leave too many directions flat. */
static vfl_status follow_recipe(vfl_host *host, vfl_basis_recipe recipe, vfl_error *err)
{
    vfl_flat_directions *flat = &host->flat;

    VFL_TRY(vfl_basis_make(&host->basis, &host->arena, recipe, err));
    if (recipe.later_blocks == 0 || recipe.scale == 0)
        return VFL_OK;
    flat->vectors = VFL_NEW(&host->arena, double, (MOST_FLAT_DIRECTIONS * recipe.size));
    VFL_TRY(vfl_arena_check(&host->arena, err));
    VFL_TRY(vfl_basis_flat_directions(flat->vectors, &flat->count, MOST_FLAT_DIRECTIONS,
                                      &host->basis, recipe, err));
    if (flat->count != SIZE_MAX)
        return VFL_OK;
    flat->count = host->blocks.later = recipe.later_blocks = 0;
    VFL_TRY(check_width(host, true, err));
    return vfl_basis_make(&host->basis, &host->arena, recipe, err);
}

static vfl_status make_basis(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    const bool rotated = request->options & VFL_ROTATED;
    const size_t size = vfl_dataset_columns(host->data);
    const vfl_sign *signs = vfl_dataset_signs(host->data);
    double *gram = NULL;
    uint8_t seed[VFL_ROTATION_SEED_BYTES];

    VFL_TRY(vfl_arena_check(&host->data->arena, err));
    VFL_TRY(vfl_mean_gram(&gram, &host->arena, &host->data->training.x, err));
    host->gram = gram;
    crypto_generichash(seed, sizeof seed, (const uint8_t *)&request->part, sizeof request->part,
                       host->checkpoint->secret, VFL_ROTATION_SEED_BYTES);
    const vfl_basis_recipe recipe = {.gram = gram,
                                     .signs = signs,
                                     .size = size,
                                     .scale = rotated ? 0 : 1,
                                     .ridge = rotated ? 1 : request->rate,
                                     .seed = request->part == VFL_UNSAVED_STAGE ? NULL : seed,
                                     .later_blocks = host->blocks.later};
    const vfl_status status = follow_recipe(host, recipe, err);
    sodium_memzero(seed, sizeof seed);
    if (status == VFL_OK)
        vfl_dataset_warn_of_collinear(host->data, host->basis.collinear);
    return status;
}

/* Z B, or for an open host Z itself. */
static vfl_status offer(vfl_host *host, vfl_design_slot slot, vfl_matrix *z, vfl_error *err)
{
    vfl_matrix *x = host->closed ? &host->served[slot] : z;

    host->session->offered[slot] = (vfl_columns){.x = x, .closed = host->closed};
    if (host->closed && z->rows > 0 && host->blocks.later == 0)
        VFL_TRY(vfl_matrix_in_basis(x, z, host->basis.map, err));
    if (z->rows > 0 && host->blocks.later > 0 &&
        !vfl_matrix_in_blocks(x, z, host->basis.map, host->blocks))
        return vfl_no_memory(err);
    if (x->indicators == NULL)
        vfl_matrix_quantise(x);
    if (host->closed)
        vfl_matrix_free(z);
    return VFL_OK;
}

static vfl_status describe_open_columns(const vfl_host *host, vfl_arena *arena, bool with_gram,
                                        vfl_error *err)
{
    vfl_net *net = host->session->party->net;
    const double *centring = host->session->offered[VFL_TRAINING].centring;
    const size_t size = vfl_dataset_columns(host->data), entries = with_gram ? size * size : 0;
    uint8_t *kinds = VFL_NEW(arena, uint8_t, size);
    double *numbers = VFL_NEW(arena, double, size + entries);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t j = 0; j < size; j++) {
        const vfl_feature *feature = vfl_dataset_feature(host->data, j);
        const bool whole = vfl_column_about(host->data->encoder, feature->column).features == 1;
        kinds[j] = (uint8_t)(feature->sign + (whole ? WHOLE_COLUMN : 0));
        numbers[j] = centring != NULL ? centring[j] : 0;
    }
    if (with_gram)
        memcpy(numbers + size, host->gram, entries * sizeof *numbers);
    VFL_TRY(vfl_net_send(net, VFL_GUEST, "column-kinds", kinds, size, 1, err));
    return vfl_net_send(net, VFL_GUEST, "gram", numbers, size + entries, sizeof *numbers, err);
}

static vfl_status describe(vfl_host *host, outline told, bool with_gram, vfl_error *err)
{
    double longest = 1;

    for (size_t j = 0; j < told.columns && host->closed; j++)
        longest = fmax(longest, vfl_norm(host->basis.map + j * told.columns, told.columns));
    told.gain = exp2(round(log2(longest)));
    told.flat_count = host->flat.count;
    VFL_TRY(vfl_net_send(host->session->party->net, VFL_GUEST, "column-outline", &told, 1,
                         sizeof told, err));
    if (told.flat_count > 0)
        VFL_TRY(vfl_net_send(host->session->party->net, VFL_GUEST, "flat-directions",
                             host->flat.vectors, told.flat_count * told.columns, sizeof(double),
                             err));
    return host->closed ? VFL_OK : describe_open_columns(host, &host->arena, with_gram, err);
}

vfl_status vfl_answer_columns(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_dataset *data = request->options & VFL_PART ? &host->part : host->whole;
    const bool with_gram = request->options & VFL_WITH_GRAM;
    outline told = {0};

    if (data->training.x.rows == 0 || request->rate < 0)
        return vfl_bad_request(party, err);
    vfl_host_withdraw_columns(host);
    vfl_dataset_drop_table(data);
    host->data = data;
    host->closed = is_closed(party, party->self);
    host->blocks = (vfl_blocks){.size = vfl_dataset_columns(data)};
    if (host->closed)
        host->blocks = vfl_blocks_for(&data->training.x);
    VFL_TRY(check_width(host, with_gram, err));
    told.columns = vfl_dataset_columns(data);
    memcpy(told.digest, host->checkpoint->secret, sizeof told.digest);
    vfl_digest_matrix(told.digest, &data->training.x);
    VFL_TRY(vfl_blur_sample(&host->sample, &data->training.x, err));
    if (!host->closed)
        vfl_matrix_quantise(&data->training.x);
    if (!vfl_indicators_find(&data->training.x))
        return vfl_no_memory(err);
    if (with_gram || host->closed)
        VFL_TRY(make_basis(host, request, err));
    VFL_TRY(offer(host, VFL_TRAINING, &data->training.x, err));
    VFL_TRY(offer(host, VFL_VALIDATION, &data->validation.x, err));

    vfl_columns *trained = &host->session->offered[VFL_TRAINING];
    trained->basis = host->basis.map;
    trained->group = data->training_rows.group;
    host->session->offered[VFL_VALIDATION].group = data->held_out_rows.group;
    if (party->options[VFL_GUEST].share_model)
        trained->centring = vfl_dataset_centring(data);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    return describe(host, told, with_gram, err);
}

vfl_status vfl_ask_freedom(vfl_freedom_table *out, vfl_party *party, vfl_error *err)
{
    vfl_freedom_table theirs;

    *out = (vfl_freedom_table){0};
    VFL_TRY(vfl_request_send(party, &(vfl_request){.kind = VFL_ASK_FREEDOM}, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        if (!is_closed(party, host))
            continue;
        VFL_TRY(vfl_net_receive(party->net, host, "freedom", theirs.by_step, VFL_FREEDOM_STEPS,
                                sizeof(double), err));
        if (!(vfl_norm_max(theirs.by_step, VFL_FREEDOM_STEPS) <= VFL_MAX_PARTY_COLUMNS))
            return vfl_out_of_range(party, host, "freedom", err);
        vfl_add_scaled(out->by_step, 1, theirs.by_step, VFL_FREEDOM_STEPS);
    }
    return VFL_OK;
}

vfl_status vfl_answer_freedom(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_freedom_table table;
    vfl_numbers spectrum;

    (void)request;
    if (host->data == NULL)
        return vfl_bad_request(party, err);
    if (!host->closed)
        return VFL_OK;
    VFL_TRY(vfl_evidence_spectrum(&spectrum, &host->arena, host->gram, host->basis.size, 0, err));
    for (size_t step = 0; step < VFL_FREEDOM_STEPS; step++) {
        const double ratio = exp2(((double)step - FREEDOM_MIDDLE) / 2);
        table.by_step[step] =
            FREEDOM_UNIT * rint(vfl_evidence_freedom(spectrum, 1, ratio) / FREEDOM_UNIT);
    }
    return vfl_net_send(party->net, VFL_GUEST, "freedom", table.by_step, VFL_FREEDOM_STEPS,
                        sizeof(double), err);
}

double vfl_freedom_at(const vfl_freedom_table *table, double ratio)
{
    const double step = round(2 * log2(ratio)) + FREEDOM_MIDDLE;

    return table->by_step[(size_t)fmin(fmax(step, 0), VFL_FREEDOM_STEPS - 1)];
}
