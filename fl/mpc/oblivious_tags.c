#include "fl/mpc/oblivious_tags.h"

#include "core/base/log.h"

#include <sodium.h>
#include <string.h>

#define PILE_BITS 8
#define PILES ((size_t)1 << PILE_BITS)
#define PARALLEL 50000 /* tags */

/* Points in one message of a host's, so that the guest unblinds some while it makes the next. */
#define POINTS_AT_ONCE ((size_t)1 << 17)
#define PROGRESS_SECONDS 5.0

/* What a host says before its answers. */
typedef struct {
    uint64_t rows, padded_width;
} tag_count;

typedef struct {
    vfl_arena arena;
    vfl_party *party;
    size_t peer;
    const vfl_curve_ops *curve;
    void *blinder;
    vfl_scalar blind, inverse; /* the guest's */
    vfl_buffer piece;
} exchange;

static vfl_status end(exchange *self, vfl_status status)
{
    self->curve->close(self->blinder);
    vfl_buffer_free(&self->piece);
    vfl_arena_free(&self->arena);
    sodium_memzero(self, sizeof *self);
    return status;
}

static vfl_status use_scalar(exchange *self, const vfl_scalar *scalar, vfl_ids keys, vfl_error *err)
{
    self->curve->close(self->blinder);
    self->blinder = NULL;
    return self->curve->open(&self->blinder, scalar, keys, err);
}

static vfl_status multiply(exchange *self, vfl_curve_point *points, size_t count, vfl_error *err)
{
    bool valid = false;

    VFL_TRY(self->curve->blind_points(self->blinder, points, &valid, count, err));
    if (valid)
        return VFL_OK;
    return vfl_fail(err, VFL_EPROTO, "%s sent a blinded id that is not a point of the group",
                    self->party->job->parties[self->peer].name);
}

static vfl_status send_blinded(exchange *self, vfl_curve_point *points, vfl_ids keys,
                               vfl_error *err)
{
    const vfl_rows all = vfl_all_rows(&self->arena, keys.count);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    crypto_core_ristretto255_scalar_random(self->blind.bytes);
    if (crypto_core_ristretto255_scalar_invert(self->inverse.bytes, self->blind.bytes) != 0)
        return vfl_fail(err, VFL_ENUMERIC, "a random scalar is 0");
    VFL_TRY(use_scalar(self, &self->blind, keys, err));
    VFL_TRY(self->curve->blind_ids(self->blinder, points, all, err));
    return vfl_net_send(self->party->net, self->peer, "blinded-ids", points, keys.count,
                        sizeof *points, err);
}

/* Replace our blinded points by the host's answers to them, unblinded. */
static vfl_status unblind(exchange *self, vfl_curve_point *points, size_t count, vfl_error *err)
{
    VFL_TRY(use_scalar(self, &self->inverse, (vfl_ids){0}, err));
    for (size_t first = 0; first < count; first += POINTS_AT_ONCE) {
        const size_t some = vfl_min(POINTS_AT_ONCE, count - first);
        VFL_TRY(vfl_net_receive(self->party->net, self->peer, "reblinded-ids", points + first, some,
                                sizeof *points, err));
        VFL_TRY(multiply(self, points + first, some, err));
    }
    return VFL_OK;
}

/* They are dealt out by their first byte, and threads sort those piles. */
static vfl_status sort_tags(exchange *self, vfl_id_tag *sorted, const vfl_curve_point *points,
                            size_t count, vfl_error *err)
{
    vfl_id_tag *tags = VFL_NEW(&self->arena, vfl_id_tag, count);
    size_t starts[PILES + 2] = {0};
    bool ok = true;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (uint32_t i = 0; i < count; i++)
        starts[(vfl_tag_of(&points[i], i).high >> (64 - PILE_BITS)) + 2]++;
    for (size_t pile = 2; pile <= PILES; pile++)
        starts[pile] += starts[pile - 1];
    for (uint32_t i = 0; i < count; i++) {
        const vfl_id_tag tag = vfl_tag_of(&points[i], i);
        tags[starts[(tag.high >> (64 - PILE_BITS)) + 1]++] = tag;
    }
#pragma omp parallel for schedule(dynamic) reduction(&& : ok) if (count > PARALLEL)
    for (size_t pile = 0; pile < PILES; pile++)
        ok = ok && vfl_tags_sort(sorted + starts[pile], tags + starts[pile],
                                 starts[pile + 1] - starts[pile], PILE_BITS);
    return ok ? VFL_OK : vfl_no_memory(err);
}

static vfl_status search_pieces(exchange *self, vfl_tag_search *search, size_t rows, vfl_error *err)
{
    vfl_party *party = self->party;
    const size_t pieces = (size_t)1 << search->layout.piece_bits;
    double told = vfl_now();

    while (search->pieces < pieces) {
        size_t bytes = 0;
        VFL_TRY(vfl_net_peek(party->net, self->peer, "host-tags", &bytes,
                             vfl_piece_bytes(search->layout, rows), 1, err));
        if (!vfl_buffer_reserve(&self->piece, bytes))
            return vfl_no_memory(err);
        VFL_TRY(
            vfl_net_receive(party->net, self->peer, "host-tags", self->piece.data, bytes, 1, err));
        if (!vfl_piece_search(search, self->piece.data, bytes))
            return vfl_out_of_range(party, self->peer, "host-tags", err);
        if (party->notes->speaker != NULL && vfl_now() > told + PROGRESS_SECONDS) {
            vfl_log(party->notes->speaker, "%zu%% of the tags of %s have come",
                    100 * search->pieces / pieces, party->job->parties[self->peer].name);
            told = vfl_now();
        }
    }
    return search->tags == rows ? VFL_OK : vfl_out_of_range(party, self->peer, "host-tags", err);
}

static vfl_status ask(exchange *self, uint32_t *places, vfl_tag_asker *asker, vfl_ids keys,
                      vfl_error *err)
{
    vfl_curve_point *points = VFL_NEW(&self->arena, vfl_curve_point, keys.count);
    vfl_id_tag *ours = VFL_NEW(&self->arena, vfl_id_tag, keys.count);
    bool coded = false;
    tag_count told;

    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(vfl_send_table(&coded, points, self->party, self->peer, &asker->proposals[self->peer],
                           keys, err));
    if (!coded)
        VFL_TRY(send_blinded(self, points, keys, err));
    VFL_TRY(vfl_net_receive(self->party->net, self->peer, "tag-count", &told, 1, sizeof told, err));
    if (told.rows > VFL_MAX_TAGS)
        return vfl_out_of_range(self->party, self->peer, "tag-count", err);
    asker->padded_width = vfl_max(asker->padded_width, told.padded_width);
    if (!coded)
        VFL_TRY(unblind(self, points, keys.count, err));
    VFL_TRY(sort_tags(self, ours, points, keys.count, err));
    memset(places, 0xff, keys.count * sizeof *places);
    vfl_tag_search search = {.layout = vfl_tag_layout_for(told.rows),
                             .ours = ours,
                             .count = keys.count,
                             .places = places};
    return search_pieces(self, &search, told.rows, err);
}

void vfl_tag_asker_close(vfl_tag_asker *asker)
{
    vfl_curve_device_wait(&asker->device);
    sodium_memzero(asker->proposals, sizeof asker->proposals);
}

vfl_status vfl_announce_keys(vfl_tag_asker *asker, size_t host, size_t keys, vfl_error *err)
{
    VFL_TRY(vfl_curve_device(&asker->device, asker->party, 2 * keys, err));
    const bool pays = asker->device.kind != VFL_DEVICE_GPU && keys >= VFL_LEAST_CODED_KEYS &&
                      keys <= VFL_MOST_BANDS;
    return vfl_propose_table(&asker->proposals[host], asker->party, host, pays ? keys : 0, err);
}

vfl_status vfl_ask_places(uint32_t *places, vfl_tag_asker *asker, size_t host, vfl_ids keys,
                          vfl_error *err)
{
    VFL_TRY(vfl_curve_device(&asker->device, asker->party, 2 * keys.count, err));
    exchange self = {.party = asker->party, .peer = host, .curve = vfl_curve_on(&asker->device)};
    return end(&self, ask(&self, places, asker, keys, err));
}

vfl_status vfl_count_asked(size_t *out, vfl_party *party, const vfl_host_tags *tags, vfl_error *err)
{
    *out = tags->coded_keys;
    if (*out > 0)
        return VFL_OK;
    return vfl_net_peek(party->net, VFL_GUEST, "blinded-ids", out, VFL_MAX_TAGS,
                        sizeof(vfl_curve_point), err);
}

static vfl_status send_count(vfl_net *net, const vfl_tag_head *head, vfl_places_answer answer,
                             vfl_error *err)
{
    const tag_count told = {head->rows, answer.padded_width};

    return vfl_net_send(net, VFL_GUEST, "tag-count", &told, 1, sizeof told, err);
}

static vfl_status send_answers(exchange *self, const vfl_tag_head *head, vfl_places_answer answer,
                               vfl_error *err)
{
    vfl_net *net = self->party->net;
    vfl_curve_point *asked = VFL_NEW(&self->arena, vfl_curve_point, answer.count);
    vfl_curve_point *points =
        VFL_NEW(&self->arena, vfl_curve_point, vfl_min(answer.count, POINTS_AT_ONCE));

    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(
        vfl_net_receive(net, VFL_GUEST, "blinded-ids", asked, answer.count, sizeof *asked, err));
    VFL_TRY(send_count(net, head, answer, err));
    VFL_TRY(use_scalar(self, &head->secret, (vfl_ids){0}, err));
    for (size_t first = 0; first < answer.count; first += POINTS_AT_ONCE) {
        const size_t some = vfl_min(POINTS_AT_ONCE, answer.count - first);
        for (size_t i = 0; i < some; i++)
            points[i] = asked[answer.order != NULL ? answer.order[first + i] : first + i];
        VFL_TRY(multiply(self, points, some, err));
        VFL_TRY(vfl_net_send(net, VFL_GUEST, "reblinded-ids", points, some, sizeof *points, err));
    }
    return VFL_OK;
}

static vfl_status send_pieces(exchange *self, vfl_tag_file *file, size_t k, vfl_error *err)
{
    const size_t pieces = (size_t)1 << vfl_tag_layout_for(file->head.rows).piece_bits;

    for (size_t piece = 0; piece < pieces; piece++) {
        VFL_TRY(vfl_tag_file_read_piece(&self->piece, file, k, piece, err));
        VFL_TRY(vfl_net_send(self->party->net, VFL_GUEST, "host-tags", self->piece.data,
                             self->piece.bytes, 1, err));
    }
    return VFL_OK;
}

vfl_status vfl_answer_places(vfl_party *party, vfl_host_tags *tags, vfl_places_answer answer,
                             vfl_error *err)
{
    if (tags->coded_keys == 0)
        VFL_TRY(vfl_curve_device(&tags->device, party, answer.count, err));
    exchange self = {.party = party, .peer = VFL_GUEST, .curve = vfl_curve_on(&tags->device)};
    const vfl_status status = tags->coded_keys > 0
                                  ? send_count(party->net, &tags->file->head, answer, err)
                                  : send_answers(&self, &tags->file->head, answer, err);
    return end(&self, status == VFL_OK ? send_pieces(&self, tags->file, answer.key, err) : status);
}
