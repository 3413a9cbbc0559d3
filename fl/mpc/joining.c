#include "fl/mpc/joining.h"

#include "core/base/json.h"
#include "fl/mpc/align.h"

#include <sodium.h>
#include <string.h>

vfl_status vfl_data_align(vfl_rows *out, vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    const vfl_ids ids = vfl_table_ids(data->table);
    uint64_t counts[2] = {ids.count, 0};

    if (party->leader)
        VFL_TRY(vfl_align(out, &data->arena, party, ids, false, err));
    if (party->job->shards == 1)
        return VFL_OK;

    counts[1] = out->count;
    VFL_TRY(vfl_share(party, "row-counts", counts, 2, sizeof *counts, err));
    if (counts[0] != ids.count)
        return vfl_fail(err, VFL_EINPUT, "the shards of %s read different files", party->name);
    uint32_t *index = VFL_NEW(&data->arena, uint32_t, counts[1]);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    if (party->leader)
        memcpy(index, out->index, counts[1] * sizeof *index);
    VFL_TRY(vfl_share(party, "joined-rows", index, counts[1], sizeof *index, err));
    for (size_t i = 0; i < counts[1]; i++)
        if (index[i] >= ids.count)
            return vfl_out_of_range(party, party->self, "joined-rows", err);
    *out = (vfl_rows){counts[1], index};
    return VFL_OK;
}

static vfl_status give_encoder(const vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    cJSON *json = vfl_encoder_to_json(data->encoder);
    char *text = cJSON_PrintUnformatted(json);
    const vfl_status status =
        text != NULL ? vfl_share(party, "encoder", text, strlen(text), 1, err) : vfl_no_memory(err);

    cJSON_free(text);
    cJSON_Delete(json);
    return status;
}

static vfl_status take_encoder(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    size_t length = 0;
    cJSON *json = NULL;

    VFL_TRY(vfl_net_peek(party->net, vfl_net_sibling(party->net, 0), "encoder", &length, INT32_MAX,
                         1, err));
    char *text = VFL_NEW(&data->arena, char, length + 1);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    VFL_TRY(vfl_share(party, "encoder", text, length, 1, err));
    VFL_TRY(vfl_json_parse(&json, text, length, "the leader's encoder", err));
    vfl_encoder_free(data->encoder);
    const vfl_status status = vfl_encoder_from_json(&data->encoder, json, err);
    cJSON_Delete(json);
    return status;
}

vfl_status vfl_data_share_encoder(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    if (party->job->shards == 1)
        return VFL_OK;
    return party->leader ? give_encoder(data, party, err) : take_encoder(data, party, err);
}

vfl_status vfl_data_place(vfl_places *out, vfl_dataset *data, vfl_party *party, vfl_rows joined,
                          vfl_error *err)
{
    const bool guest = party->self == VFL_GUEST;
    uint32_t **lists[] = {&out->group, &out->month, &out->fold};

    *out = (vfl_places){0};
    if (guest)
        VFL_TRY(vfl_dataset_place(out, data, joined, err));
    uint8_t has[] = {out->group != NULL, out->month != NULL, out->fold != NULL, out->grouped};
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "places", has, 1, sizeof has, err));
    out->grouped = has[3] != 0;
    /* Months and groups need the list of groups, and a trial needs its folds. */
    if (((has[1] || has[3]) && !has[0]) || (has[1] && has[3] && !has[2]))
        return vfl_out_of_range(party, VFL_GUEST, "places", err);
    for (size_t k = 0; k < VFL_COUNT(lists); k++) {
        if (!has[k])
            continue;
        *lists[k] = guest ? *lists[k] : VFL_NEW(&data->arena, uint32_t, joined.count);
        VFL_TRY(vfl_arena_check(&data->arena, err));
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "places", *lists[k], joined.count,
                              sizeof **lists[k], err));
    }
    for (size_t i = 0; i < joined.count && out->group != NULL; i++)
        if (out->group[i] >= joined.count && out->group[i] != VFL_LEFT_OUT)
            return vfl_out_of_range(party, VFL_GUEST, "places", err);
    for (size_t i = 0; i < joined.count && out->fold != NULL; i++)
        if (out->fold[i] >= vfl_fold_count(party->job) && out->fold[i] != VFL_HELD_OUT)
            return vfl_out_of_range(party, VFL_GUEST, "places", err);
    return VFL_OK;
}

/* Of all that a pass reads. Pieces are hashed apart, so that threads can share the work. */
static void absorb(uint8_t *digest, const void *data, size_t bytes)
{
    enum {
        PIECES = 16
    };
    uint8_t parts[PIECES + 1][VFL_DIGEST_BYTES];

    if (data == NULL)
        return;
#pragma omp parallel for if (bytes > 1000000)
    for (size_t piece = 0; piece < PIECES; piece++) {
        const vfl_span span = vfl_span_part((vfl_span){0, bytes}, piece, PIECES);
        crypto_generichash(parts[piece], VFL_DIGEST_BYTES, (const uint8_t *)data + span.first,
                           span.count, NULL, 0);
    }
    memcpy(parts[PIECES], digest, VFL_DIGEST_BYTES);
    crypto_generichash(digest, VFL_DIGEST_BYTES, (const uint8_t *)parts, sizeof parts, NULL, 0);
}

vfl_status vfl_data_digest(uint8_t digest[VFL_DIGEST_BYTES], const vfl_encoded *encoded,
                           vfl_party *party, vfl_error *err)
{
    const vfl_matrix *x = &encoded->x;
    const vfl_target *target = &encoded->target;
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;
    uint8_t leaders[VFL_DIGEST_BYTES];

    memset(digest, 0, VFL_DIGEST_BYTES);
    absorb(digest, x->dense, x->rows * x->dense_columns * sizeof *x->dense);
    absorb(digest, x->row, stored * sizeof *x->row);
    absorb(digest, x->value, stored * sizeof *x->value);
    absorb(digest, target->y, target->rows * sizeof *target->y);
    absorb(digest, target->weight, target->rows * sizeof *target->weight);
    absorb(digest, target->offset, target->rows * sizeof *target->offset);
    memcpy(leaders, digest, sizeof leaders);
    VFL_TRY(vfl_share(party, "data-digest", leaders, 1, sizeof leaders, err));
    if (memcmp(leaders, digest, sizeof leaders) != 0)
        return vfl_fail(err, VFL_EINPUT, "the shards of %s read different files", party->name);
    return VFL_OK;
}
