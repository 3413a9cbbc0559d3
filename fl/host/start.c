#include "fl/host/start.h"

#include "core/solver/vector.h"
#include "fl/mpc/checkpoint.h"
#include "fl/mpc/packed_rows.h"

#include <stdlib.h>
#include <string.h>

static int compare_features(const void *a, const void *b)
{
    return strcmp((*(const vfl_feature *const *)a)->name, (*(const vfl_feature *const *)b)->name);
}

vfl_status vfl_carry_coefficients(double *out, const vfl_dataset *data, const vfl_encoder *earlier,
                                  const double *old, size_t count, vfl_error *err)
{
    const vfl_feature *before = NULL, *now = NULL;
    const size_t old_size = vfl_encoder_features(earlier, &before);
    const size_t size = vfl_encoder_features(data->encoder, &now), skip = data->party == VFL_GUEST;
    const vfl_feature **sorted = calloc(old_size + 1, sizeof(const vfl_feature *));

    if (sorted == NULL)
        return vfl_no_memory(err);
    for (size_t j = 0; j < old_size; j++)
        sorted[j] = &before[j];
    qsort(sorted, old_size, sizeof(const vfl_feature *), compare_features);
    for (size_t k = 0; k < count; k++, out += skip + size, old += skip + old_size) {
        memset(out, 0, (skip + size) * sizeof *out);
        memcpy(out, old, skip * sizeof *out);
        for (size_t j = 0; j < size; j++) {
            const vfl_feature *wanted = &now[j];
            const vfl_feature **found =
                bsearch(&wanted, sorted, old_size, sizeof(const vfl_feature *), compare_features);
            if (found == NULL)
                continue;
            const double raw = old[skip + (size_t)(*found - before)] / (*found)->scale;
            out[skip + j] = raw * now[j].scale;
            if (skip > 0)
                out[0] += raw * (now[j].mean - (*found)->mean);
        }
    }
    free((void *)sorted);
    return VFL_OK;
}

/* The guest and one host multiply, and the guest gets the result; the host has no `out`. Its share
 * is cut short first, so that the last digits do not spell out its matrix. */
static vfl_status multiply(double *out, vfl_party *party, vfl_arena *arena,
                           const vfl_packed_product *product, vfl_error *err)
{
    const size_t rows = product->pieces->span.count;
    vfl_i128 *ours = VFL_NEW(arena, vfl_i128, rows), *theirs = VFL_NEW(arena, vfl_i128, rows);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_packed_rows_multiply(ours, party, product, err));
    if (out == NULL) {
        for (size_t j = 0; j < rows; j++)
            ours[j] >>= VFL_SHARE_BITS - VFL_FEATURE_BITS;
        return vfl_net_send(party->net, VFL_GUEST, "start-shares", ours, rows, sizeof *ours, err);
    }
    VFL_TRY(vfl_net_receive(party->net, product->host, "start-shares", theirs, rows, sizeof *ours,
                            err));
    for (size_t j = 0; j < rows; j++) {
        const vfl_u128 sum =
            (vfl_u128)(ours[j] >> (VFL_SHARE_BITS - VFL_FEATURE_BITS)) + (vfl_u128)theirs[j];
        out[j] = ldexp((double)(vfl_i128)sum, -VFL_FEATURE_BITS);
    }
    return VFL_OK;
}

static vfl_status ask_host(double *out, vfl_session *session, vfl_arena *arena, size_t host,
                           const vfl_model *saved, size_t outcomes, vfl_error *err)
{
    const vfl_design *design = &session->designs[VFL_TRAINING];
    const size_t all = vfl_host_columns_before(design, session->party->job->party_count);
    const bool ours = saved != NULL && !saved->shared;
    vfl_numbers held = {0};

    if (ours)
        VFL_TRY(vfl_model_host_coefficients(&held, saved, session->party->job->parties[host].name,
                                            err));
    uint64_t told[] = {ours, held.count / outcomes};
    vfl_packed_product product = {.host = host,
                                  .columns = ours ? told[1] : outcomes,
                                  .pieces = {{NULL, {0, design->blocks[host].columns}}}};

    VFL_TRY(vfl_net_send(session->party->net, host, "start-size", told, 2, sizeof *told, err));
    for (size_t k = 0; k < outcomes; k++) {
        double pick[VFL_MAX_CLASSES] = {0};
        pick[k] = 1;
        product.v = ours ? held.items + k * product.columns : pick;
        VFL_TRY(multiply(out + k * all + vfl_host_columns_before(design, host), session->party,
                         arena, &product, err));
    }
    return VFL_OK;
}

vfl_status vfl_ask_start(double *out, vfl_session *session, const vfl_model *saved, size_t outcomes,
                         size_t candidate, vfl_error *err)
{
    vfl_party *party = session->party;
    const vfl_request request = {.kind = VFL_ASK_START,
                                 .options = saved == NULL ? VFL_RESUMED : 0,
                                 .part = (uint32_t)candidate,
                                 .models = (uint32_t)outcomes};
    vfl_arena arena = {0};

    VFL_TRY(vfl_request_send(party, &request, err));
    vfl_status status = vfl_packed_rows_prepare(party, err);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && status == VFL_OK; host++)
        status = ask_host(out, session, &arena, host, saved, outcomes, err);
    vfl_arena_free(&arena);
    return status;
}

/* What each of the guest's numbers adds to our coefficients: a row for each. */
static vfl_status effects_of_model(double *out, vfl_host *host, const vfl_model *saved,
                                   const uint64_t told[2], size_t count, vfl_error *err)
{
    const size_t old_size = vfl_model_columns(saved);
    const bool matches =
        saved->shared ? vfl_labels_outcomes(&saved->labels) == count : old_size == count;

    if (saved->guest || saved->shared == (told[0] != 0) || !matches)
        return vfl_fail(err, VFL_EINPUT,
                        "our model in train.warm_start and the guest's come from different runs");
    if (saved->shared)
        return vfl_carry_coefficients(out, host->data, saved->encoder, saved->w, count, err);
    double *effects = VFL_NEW(&host->arena, double, (count * count));
    VFL_TRY(vfl_arena_check(&host->arena, err));
    for (size_t at = 0; at < count * count; at++) {
        const size_t k = at / count, j = at % count;
        effects[at] = saved->basis != NULL ? saved->basis[j * count + k] : (double)(j == k);
    }
    return vfl_carry_coefficients(out, host->data, saved->encoder, effects, count, err);
}

static vfl_status find_effects(double *out, vfl_host *host, const vfl_request *request,
                               const uint64_t told[2], size_t count, vfl_error *err)
{
    const vfl_party *party = host->session->party;
    vfl_model saved = {0};

    if (request->options & VFL_RESUMED && told[0] == 0) {
        vfl_checkpoint_read_released(host->checkpoint, out, vfl_dataset_columns(host->data), count,
                                     request->part);
        return VFL_OK;
    }
    if (party->job->train.warm_start == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the guest starts from an earlier model, but our job has no "
                        "train.warm_start");
    VFL_TRY(vfl_model_read(&saved, &host->arena, party->job->train.warm_start, party->name, err));
    const vfl_status status = effects_of_model(out, host, &saved, told, count, err);
    vfl_model_free_encoders(&saved);
    return status;
}

vfl_status vfl_answer_start(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    uint64_t told[2]; /* whether the guest has the coefficients, and how many */

    if (host->data == NULL || request->models == 0 || request->models > VFL_MAX_CLASSES)
        return vfl_bad_request(party, err);
    VFL_TRY(vfl_packed_rows_prepare(party, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "start-size", told, 2, sizeof *told, err));
    if (told[0] > 1 || told[1] > VFL_MAX_PARTY_COLUMNS)
        return vfl_out_of_range(party, VFL_GUEST, "start-size", err);
    const size_t size = vfl_dataset_columns(host->data),
                 count = told[0] ? told[1] : request->models;
    vfl_matrix matrix = {.rows = size,
                         .dense_columns = count,
                         .dense = VFL_NEW(&host->arena, double, (count * size))};
    VFL_TRY(vfl_arena_check(&host->arena, err));
    VFL_TRY(find_effects(matrix.dense, host, request, told, count, err));
    for (size_t k = 0; k < count && host->closed; k++)
        vfl_basis_coordinates(&host->basis, matrix.dense + k * size, matrix.dense + k * size);
    vfl_matrix_quantise(&matrix);

    const vfl_packed_product product = {
        .host = party->self, .columns = count, .pieces = {{&matrix, {0, size}}}};
    for (size_t k = 0; k < request->models; k++)
        VFL_TRY(multiply(NULL, party, &host->arena, &product, err));
    return VFL_OK;
}
