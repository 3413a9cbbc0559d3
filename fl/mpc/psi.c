/* A host's tag for an id is 80 bits of the id's point on ristretto255, times the host's secret.
 * The guest gets the tags of its own ids obliviously, by blinding their points, and finds them
 * among the host's sorted tags. It then tells each host which of its rows all parties hold. Rows
 * are sorted by id, so their order says nothing of any file's. docs/matching.md covers several
 * keys and large files.
 *
 * The guest then lists the rows of each fit. Holdouts and folds follow from the id and a public
 * seed. Weights and dates are secret, so a job with guest.weight or validation.after lists all the
 * common rows, and the guest gives the unused ones no weight. A host then learns its scales and
 * cuts from all of them, later months included.
 *
 * A host's tags take 7 to 9 bytes each on the wire. Past four million tags, their sort goes
 * through files. */
#include "fl/mpc/psi.h"

#include "fl/mpc/oblivious_tags.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

/* Two counts that differ by one id show whether the host has it, so a list must be long. */
#define LEAST_COUNTED 1000
#define ANY_KEY SIZE_MAX

typedef struct {
    vfl_tag_asker asker;
    const vfl_row_keys *keys;
    bool counting;
} guest;

static bool has_match_keys(const vfl_party *party)
{
    return party->options[VFL_GUEST].match_keys > 0;
}

/* Whether the host's id is only the first parts of the guest's. */
static bool has_shorter_id(const vfl_party *party, size_t host)
{
    return !has_match_keys(party) &&
           party->options[host].id_parts < party->options[VFL_GUEST].id_parts;
}

/* The list that a host is asked about, and the place in it of each of our rows' keys. */
typedef struct {
    vfl_ids keys;
    const uint32_t *slot; /* NULL if it is the row's own number */
} question;

/* The list has a slot for each row. A key that is wanted stands in its holder's, and every other
 * slot has a text that is no key. Once blinded, they all look alike. In a count, a person has one
 * slot for all keys, so as to be counted once, and it gets the key of their last row that has one.
 */
static vfl_status pad_keys(question *out, vfl_arena *arena, const guest *self, size_t k,
                           const bool *wanted, vfl_error *err)
{
    const vfl_row_keys *keys = self->keys;
    char *text = vfl_arena_alloc(arena, keys->rows, VFL_MATCH_KEY_BYTES);

    VFL_TRY(vfl_arena_check(arena, err));
    *out = (question){{keys->rows, text, keys->values[k].start}, keys->holder[k]};
    if (self->counting && keys->person != NULL)
        out->slot = keys->person;
    for (size_t row = 0; row < keys->rows; row++)
        if (wanted[row])
            memcpy(text + out->keys.start[out->slot[row]], vfl_id_at(keys->values[k], row),
                   VFL_MATCH_KEY_BYTES);
#pragma omp parallel for if (keys->rows > 10000)
    for (size_t row = 0; row < keys->rows; row++)
        if (*vfl_id_at(out->keys, row) == '\0')
            snprintf(text + out->keys.start[row], VFL_MATCH_KEY_BYTES, "padding %zu", row);
    return VFL_OK;
}

static vfl_status pose(question *out, vfl_arena *arena, const guest *self, size_t host, size_t k,
                       const bool *wanted, vfl_error *err)
{
    const vfl_party *party = self->asker.party;
    uint32_t *slot = NULL;

    *out = (question){.keys = self->keys->values[k]};
    if (has_match_keys(party))
        return pad_keys(out, arena, self, k, wanted, err);
    if (has_shorter_id(party, host))
        VFL_TRY(vfl_ids_shorten(&out->keys, &slot, arena, out->keys, party->options[host].id_parts,
                                err));
    out->slot = slot;
    return VFL_OK;
}

/* *answers has one for each slot. */
static vfl_status ask(uint32_t **answers, question *asked, vfl_arena *arena, guest *self,
                      size_t host, size_t k, const bool *wanted, vfl_error *err)
{
    VFL_TRY(pose(asked, arena, self, host, k, wanted, err));
    *answers = VFL_NEW(arena, uint32_t, asked->keys.count);
    VFL_TRY(vfl_arena_check(arena, err));
    return vfl_ask_places(*answers, &self->asker, host, asked->keys, err);
}

static vfl_status find_places(void *context, uint32_t *places, size_t host, size_t k,
                              const bool *wanted, vfl_error *err)
{
    guest *self = context;
    vfl_arena arena = {0};
    uint32_t *answers = NULL;
    question asked;
    const vfl_status status =
        ask(&answers, &asked, &arena, self, VFL_FIRST_HOST + host, k, wanted, err);

    for (size_t row = 0; row < self->keys->rows && status == VFL_OK; row++)
        if (wanted[row])
            places[row] = answers[asked.slot != NULL ? asked.slot[row] : row];
    vfl_arena_free(&arena);
    return status;
}

static vfl_status send_claims(vfl_party *party, const vfl_matches *matches, size_t keys,
                              vfl_error *err)
{
    for (size_t host = 0; host < matches->hosts; host++)
        for (size_t k = 0, first = 0; k < keys; first += matches->by_key[k++])
            VFL_TRY(vfl_net_send(party->net, VFL_FIRST_HOST + host, "common-ids",
                                 matches->places[host] + first, matches->by_key[k],
                                 sizeof(uint32_t), err));
    return VFL_OK;
}

/* Only a host can tell that two keys are of one row, and only we whether two rows are one person's.
 */
static vfl_status settle_claims(vfl_matches *matches, vfl_arena *arena, vfl_party *party,
                                const vfl_row_keys *keys, vfl_error *err)
{
    uint32_t *winners = VFL_NEW(arena, uint32_t, matches->count);
    bool *lost = VFL_NEW(arena, bool, matches->count);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        VFL_TRY(vfl_net_receive(party->net, host, "best-claims", winners, matches->count,
                                sizeof *winners, err));
        for (size_t i = 0; i < matches->count; i++)
            if (winners[i] > i)
                return vfl_out_of_range(party, host, "best-claims", err);
        vfl_mark_losers(lost, matches, keys, winners);
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "common-ids", lost, matches->count,
                          sizeof *lost, err));
    vfl_matches_drop(matches, lost);
    return VFL_OK;
}

static vfl_status find_matches(vfl_matches *out, vfl_arena *arena, guest *self, vfl_error *err)
{
    const vfl_party *party = self->asker.party;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const bool one_list = self->keys->count == 1 && !has_shorter_id(party, host);
        VFL_TRY(vfl_announce_keys(&self->asker, host, one_list ? self->keys->rows : 0, err));
    }
    return vfl_waterfall(out, arena, self->keys, vfl_party_hosts(party), find_places, self, err);
}

vfl_status vfl_psi_ask(vfl_matches *out, size_t *padded_width, vfl_arena *arena, vfl_party *party,
                       const vfl_row_keys *keys, vfl_error *err)
{
    guest self = {.asker = {.party = party, .device = *VFL_CPU}, .keys = keys};
    const vfl_status status = find_matches(out, arena, &self, err);

    vfl_tag_asker_close(&self.asker);
    *padded_width = self.asker.padded_width;
    if (status != VFL_OK || out->count == 0)
        return status;
    VFL_TRY(send_claims(party, out, keys->count, err));
    return keys->count > 1 ? settle_claims(out, arena, party, keys, err) : VFL_OK;
}

/* Add the lines that the guest claims by key k. */
static vfl_status hear_claims(vfl_buffer *lines, vfl_party *party, vfl_tag_file *file, size_t k,
                              size_t most, vfl_error *err)
{
    size_t count = 0;

    VFL_TRY(vfl_net_peek(party->net, VFL_GUEST, "common-ids", &count,
                         most - lines->bytes / sizeof(uint32_t), sizeof(uint32_t), err));
    uint32_t *claims = VFL_EXTEND(lines, uint32_t, count);
    if (claims == NULL)
        return vfl_no_memory(err);
    VFL_TRY(
        vfl_net_receive(party->net, VFL_GUEST, "common-ids", claims, count, sizeof *claims, err));
    for (size_t i = 0; i < count; i++)
        if (claims[i] >= file->head.rows)
            return vfl_out_of_range(party, VFL_GUEST, "common-ids", err);
    VFL_TRY(vfl_tag_file_find_lines(claims, count, file, k, err));
    for (size_t i = 0; i < count; i++)
        if (claims[i] == 0)
            return vfl_out_of_range(party, VFL_GUEST, "common-ids", err);
    return VFL_OK;
}

static vfl_status keep_claims(vfl_rows *out, vfl_arena *arena, vfl_party *party, vfl_rows claims,
                              bool contested, vfl_error *err)
{
    uint32_t *kept = VFL_NEW(arena, uint32_t, claims.count);
    uint8_t *lost = VFL_NEW(arena, uint8_t, claims.count);

    VFL_TRY(vfl_arena_check(arena, err));
    if (contested) {
        VFL_TRY(vfl_find_winners(kept, claims.index, claims.count, err));
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "best-claims", kept, claims.count, sizeof *kept,
                             err));
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "common-ids", lost, claims.count, 1, err));
    }
    *out = (vfl_rows){0, kept};
    for (size_t i = 0; i < claims.count; i++)
        if (!lost[i])
            kept[out->count++] = claims.index[i];
    return out->count > 0 ? VFL_OK : vfl_out_of_range(party, VFL_GUEST, "common-ids", err);
}

vfl_status vfl_psi_answer(vfl_rows *lines, vfl_arena *arena, vfl_party *party, vfl_host_tags *tags,
                          bool checks_zeros, vfl_error *err)
{
    const vfl_tag_head *head = &tags->file->head;
    vfl_places_answer answer = {.padded_width = checks_zeros ? 0 : head->padded_width};
    vfl_buffer claims = {0};
    vfl_status status = VFL_OK;

    for (; answer.key < head->keys; answer.key++) {
        VFL_TRY(vfl_count_asked(&answer.count, party, tags, err));
        VFL_TRY(vfl_answer_places(party, tags, answer, err));
    }
    const size_t most = has_shorter_id(party, party->self) ? VFL_MAX_TAGS : answer.count;
    for (size_t k = 0; k < head->keys && status == VFL_OK; k++)
        status = hear_claims(&claims, party, tags->file, k, most, err);
    if (status == VFL_OK)
        status = keep_claims(lines, arena, party,
                             (vfl_rows){claims.bytes / sizeof(uint32_t), claims.data},
                             head->keys > 1, err);
    vfl_buffer_free(&claims);
    return status;
}

/* Counting */

/* Padding would let a list that is long enough hide a key that few rows have. */
static vfl_status check_crowd(const vfl_party *party, size_t k, size_t count, vfl_error *err)
{
    const vfl_match_keys match = party->job->parties[party->self].table.match;

    if (count >= LEAST_COUNTED || party->job->one_machine)
        return VFL_OK;
    return vfl_refuse(err, "a count needs at least 1000 ids for each key",
                      "a count needs at least %d ids, or it would tell who is shared, but the "
                      "guest has %zu%s%s",
                      LEAST_COUNTED, count, match.count > 0 ? " for " : "",
                      match.count > 0 ? match.items[k].column : "");
}

/* The people who have key k, or with k = ANY_KEY all of them. */
static vfl_status count_people(size_t *out, vfl_arena *arena, const guest *self, size_t k,
                               vfl_error *err)
{
    const vfl_party *party = self->asker.party;
    const vfl_row_keys *keys = self->keys;
    bool *seen = VFL_NEW(arena, bool, keys->rows);

    VFL_TRY(vfl_arena_check(arena, err));
    if (has_shorter_id(party, VFL_FIRST_HOST)) {
        uint32_t *number = NULL;
        vfl_ids distinct = {0};
        const vfl_status status = vfl_ids_shorten(&distinct, &number, arena, keys->values[0],
                                                  party->options[VFL_FIRST_HOST].id_parts, err);
        *out = distinct.count;
        return status;
    }
    *out = 0;
    for (size_t row = 0; row < keys->rows; row++) {
        if (seen[vfl_person_of(keys, row)] || (k != ANY_KEY && !vfl_has_key(keys, k, row)))
            continue;
        seen[vfl_person_of(keys, row)] = true;
        ++*out;
    }
    return VFL_OK;
}

static vfl_status count_matches(size_t *by_key, size_t *people, vfl_arena *arena, guest *self,
                                vfl_error *err)
{
    const vfl_row_keys *keys = self->keys;
    bool *wanted = VFL_NEW(arena, bool, keys->rows), *joined = VFL_NEW(arena, bool, keys->rows);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(count_people(people, arena, self, ANY_KEY, err));
    for (size_t k = 0; k < keys->count; k++) {
        size_t holders = 0;
        VFL_TRY(count_people(&holders, arena, self, k, err));
        VFL_TRY(check_crowd(self->asker.party, k, holders, err));
    }
    for (size_t k = 0; k < keys->count; k++) {
        uint32_t *answers = NULL;
        question asked;
        for (size_t row = 0; row < keys->rows; row++)
            wanted[row] = vfl_has_key(keys, k, row);
        VFL_TRY(ask(&answers, &asked, arena, self, VFL_FIRST_HOST, k, wanted, err));
        by_key[k] = 0;
        for (size_t i = 0; i < asked.keys.count; i++) {
            by_key[k] += !joined[i] && answers[i] != VFL_NO_ROW;
            joined[i] |= answers[i] != VFL_NO_ROW;
        }
    }
    return VFL_OK;
}

vfl_status vfl_psi_ask_count(size_t by_key[VFL_MAX_MATCH_KEYS], size_t *people, vfl_party *party,
                             const vfl_row_keys *keys, vfl_error *err)
{
    guest self = {.asker = {.party = party, .device = *VFL_CPU}, .keys = keys, .counting = true};
    vfl_arena arena = {0};
    const vfl_status status = count_matches(by_key, people, &arena, &self, err);

    vfl_tag_asker_close(&self.asker);
    vfl_arena_free(&arena);
    return status;
}

static void shuffle(uint32_t *order, size_t count)
{
    uint64_t draws[512];

    for (size_t i = 0; i < count; i++) {
        if (i % VFL_COUNT(draws) == 0)
            randombytes_buf(draws, sizeof draws);
        const size_t j = (size_t)((vfl_u128)draws[i % VFL_COUNT(draws)] * (i + 1) >> 64);
        order[i] = order[j];
        order[j] = (uint32_t)i;
    }
    sodium_memzero(draws, sizeof draws);
}

/* Every key's answers are in one order, so that the guest counts a row under its best key alone. */
vfl_status vfl_psi_answer_count(vfl_party *party, vfl_host_tags *tags, vfl_error *err)
{
    vfl_places_answer answer = {0};

    VFL_TRY(vfl_count_asked(&answer.count, party, tags, err));
    VFL_TRY(check_crowd(party, 0, answer.count, err));
    uint32_t *order = VFL_NEW(&tags->arena, uint32_t, answer.count);
    VFL_TRY(vfl_arena_check(&tags->arena, err));
    shuffle(order, answer.count);
    for (answer.order = order; answer.key < tags->file->head.keys; answer.key++)
        VFL_TRY(vfl_answer_places(party, tags, answer, err));
    return VFL_OK;
}
