#include "fl/predict/lookup_client.h"

#include "core/base/log.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define PROGRESS_SECONDS 5.0
#define FEW_IDS 8 /* are not worth sharing among threads */

/* One round's look-ups at one host. */
typedef struct {
    size_t host;
    vfl_names ids; /* cut down to the host's parts */
    vfl_scalar *blinds;
    vfl_curve_point *points; /* blinded, and then evaluated */
    /* What came of them, for each id. */
    uint8_t *found, *records;
    vfl_u128 *shares; /* the guest's own: ids x outcomes */
} lookup_request;

static vfl_status shorten_ids(vfl_names *out, vfl_arena *arena, vfl_names ids, size_t parts,
                              vfl_error *err)
{
    *out = (vfl_names){ids.count, VFL_NEW(arena, const char *, ids.count)};
    for (size_t i = 0; i < ids.count && !arena->failed; i++) {
        const size_t length = vfl_id_prefix(ids.items[i], parts);
        out->items[i] = ids.items[i];
        if (ids.items[i][length] != '\0')
            out->items[i] = vfl_arena_printf(arena, "%.*s", (int)length, ids.items[i]);
    }
    return vfl_arena_check(arena, err);
}

static vfl_status send_blinded_ids(vfl_party *party, const lookup_request *r, vfl_error *err)
{
    bool sound = true;

#pragma omp parallel for reduction(&& : sound) if (r->ids.count > FEW_IDS)
    for (size_t i = 0; i < r->ids.count; i++) {
        const char *id = r->ids.items[i];
        crypto_core_ristretto255_scalar_random(r->blinds[i].bytes);
        sound = vfl_oprf_blind(&r->points[i], &r->blinds[i], id, strlen(id)) && sound;
    }
    if (!sound)
        return vfl_fail(err, VFL_ENUMERIC, "an id hashes to the identity");
    return vfl_net_send(party->net, r->host, "blinded-ids", r->points, r->ids.count,
                        sizeof *r->points, err);
}

static vfl_status ask(lookup_request *out, vfl_arena *arena, const vfl_lookup_session *session,
                      size_t host, vfl_names ids, size_t room, vfl_error *err)
{
    vfl_party *party = session->party;
    const vfl_query query = {.count = ids.count, .room = room};

    *out = (lookup_request){
        .host = host,
        .blinds = VFL_NEW(arena, vfl_scalar, ids.count),
        .points = VFL_NEW(arena, vfl_curve_point, ids.count),
        .found = VFL_NEW(arena, uint8_t, ids.count),
        .records = VFL_NEW(arena, uint8_t, (ids.count * vfl_record_bytes(session, host))),
        .shares = VFL_NEW(arena, vfl_u128, (ids.count * session->sharing.outcomes))};
    VFL_TRY(shorten_ids(&out->ids, arena, ids, party->options[host].id_parts, err));
    VFL_TRY(vfl_net_send(party->net, host, "query", &query, 1, sizeof query, err));
    if (ids.count == 0)
        return VFL_OK;
    if (vfl_lookup_shows_ids(session, host))
        return vfl_pass_names(party, VFL_GUEST, host, "ids", &out->ids, arena, err);
    return send_blinded_ids(party, out, err);
}

static vfl_status take_shares(vfl_u128 *out, vfl_lookup_session *session, size_t host, size_t count,
                              const vfl_answer *answer, vfl_error *err)
{
    const vfl_rows_to_share asked = {.host = host, .table_rows = answer->rows, .rows = {count}};

    if (session->predictor->model.shared)
        return VFL_OK;
    return vfl_share_scores(out, &session->sharing, asked, err);
}

/* Only the ids that were found have records, which are then moved to their ids' places. */
static vfl_status hear_records(const lookup_request *r, vfl_lookup_session *session,
                               const vfl_answer *answer, vfl_error *err)
{
    vfl_net *net = session->party->net;
    const size_t bytes = vfl_record_bytes(session, r->host), outcomes = session->sharing.outcomes;
    size_t count = 0;

    VFL_TRY(vfl_net_receive(net, r->host, "records", r->found, r->ids.count, 1, err));
    for (size_t i = 0; i < r->ids.count; i++)
        count += r->found[i] != 0;
    VFL_TRY(take_shares(r->shares, session, r->host, count, answer, err));
    VFL_TRY(vfl_net_receive(net, r->host, "records", r->records, count, bytes, err));
    for (size_t i = r->ids.count; i-- > 0;) {
        if (!r->found[i])
            continue;
        count--;
        memmove(r->records + i * bytes, r->records + count * bytes, bytes);
        memmove(r->shares + i * outcomes, r->shares + count * outcomes,
                outcomes * sizeof *r->shares);
    }
    return VFL_OK;
}

/* False if the host's answer is no point of the group. */
static bool open_record(const lookup_request *r, const vfl_lookup_session *session,
                        const vfl_sealed_table *table, size_t i)
{
    const size_t bytes = vfl_record_bytes(session, r->host), stride = VFL_TAG_BYTES + bytes;
    const size_t outcomes = session->sharing.outcomes;
    const char *id = r->ids.items[i];
    uint8_t output[VFL_OPRF_BYTES];

    if (!vfl_oprf_finalize(output, &r->blinds[i], id, strlen(id), &r->points[i]))
        return false;
    const uint8_t *entry = bsearch(output, table->entries, table->rows, stride, vfl_compare_tags);
    r->found[i] = entry != NULL;
    if (entry == NULL)
        return true;
    memcpy(r->records + i * bytes, entry + VFL_TAG_BYTES, bytes);
    vfl_record_seal(r->records + i * bytes, bytes, output, table->nonce);
    if (table->shares != NULL)
        memcpy(r->shares + i * outcomes,
               table->shares + (size_t)(entry - table->entries) / stride * outcomes,
               outcomes * sizeof *r->shares);
    return true;
}

static vfl_status open_records(const lookup_request *r, const vfl_lookup_client *client,
                               vfl_error *err)
{
    vfl_party *party = client->session.party;
    bool sound = true;

    VFL_TRY(vfl_net_receive(party->net, r->host, "reblinded-ids", r->points, r->ids.count,
                            sizeof *r->points, err));
#pragma omp parallel for reduction(&& : sound) if (r->ids.count > FEW_IDS)
    for (size_t i = 0; i < r->ids.count; i++)
        sound = open_record(r, &client->session, &client->held[r->host], i) && sound;
    return sound ? VFL_OK : vfl_out_of_range(party, r->host, "reblinded-ids", err);
}

static vfl_status take_piece(vfl_lookup_client *client, size_t host, const vfl_answer *answer,
                             vfl_error *err)
{
    vfl_lookup_session *session = &client->session;
    vfl_sealed_table *table = &client->incoming[host];
    const size_t stride = VFL_TAG_BYTES + vfl_record_bytes(session, host);
    const size_t outcomes = session->sharing.outcomes;
    const bool shared = session->predictor->model.shared;

    if (table->entries == NULL) {
        *table = (vfl_sealed_table){.rows = answer->rows,
                                    .nonce = answer->nonce,
                                    .entries = calloc(answer->rows + 1, stride)};
        if (!shared)
            table->shares = calloc(answer->rows + 1, outcomes * sizeof *table->shares);
        if (table->entries == NULL || (!shared && table->shares == NULL))
            return vfl_no_memory(err);
    }
    if (table->nonce != answer->nonce || answer->piece > table->rows - table->received)
        return vfl_out_of_range(session->party, host, "answer", err);
    if (!shared)
        VFL_TRY(take_shares(table->shares + table->received * outcomes, session, host,
                            answer->piece, answer, err));
    VFL_TRY(vfl_net_receive(session->party->net, host, "sealed-scores",
                            table->entries + table->received * stride, answer->piece, stride, err));
    table->received += answer->piece;
    if (table->received == table->rows) {
        vfl_sealed_table_free(&client->held[host]);
        client->held[host] = *table;
        *table = (vfl_sealed_table){0};
    }
    return VFL_OK;
}

static vfl_status hear(const lookup_request *r, vfl_lookup_client *client, vfl_error *err)
{
    vfl_lookup_session *session = &client->session;
    const bool shows_ids = vfl_lookup_shows_ids(session, r->host);
    vfl_answer answer;

    VFL_TRY(
        vfl_net_receive(session->party->net, r->host, "answer", &answer, 1, sizeof answer, err));
    if (answer.rows > UINT32_MAX || (answer.rows == 0 && !shows_ids) ||
        (answer.capped && session->batch))
        return vfl_out_of_range(session->party, r->host, "answer", err);
    client->drift[r->host] = answer.drift;
    client->padded_width = vfl_max(client->padded_width, answer.padded_width);
    if (answer.capped)
        client->refusal = (vfl_lookup_refusal){r->host, answer.capped};
    else if (r->ids.count > 0 && shows_ids)
        VFL_TRY(hear_records(r, session, &answer, err));
    else if (r->ids.count > 0)
        VFL_TRY(open_records(r, client, err));
    if (answer.piece > 0)
        VFL_TRY(take_piece(client, r->host, &answer, err));
    client->ready &= shows_ids || client->held[r->host].entries != NULL;
    client->loading |= client->incoming[r->host].entries != NULL;
    return VFL_OK;
}

/* Add up the hosts' records for look-up number i, and the guest's shares, into the first of `out`.
 */
static vfl_status add_records(vfl_host_scores out, const vfl_lookup_session *session,
                              const lookup_request *requests, size_t parties, size_t i,
                              vfl_error *err)
{
    const vfl_predictor *predictor = session->predictor;
    const size_t outcomes = session->sharing.outcomes;
    vfl_u128 sums[VFL_MAX_CLASSES + 1], numbers[VFL_MAX_CLASSES + 1];
    vfl_reason *reasons = out.reasons, theirs[VFL_MAX_REASONS];
    double scores[VFL_MAX_CLASSES + 1];

    *out.matched = true;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++)
        *out.matched &= requests[host].found[i] != 0;
    if (!*out.matched)
        return VFL_OK;
    memset(sums, 0, (outcomes + 1) * sizeof *sums);
    for (size_t k = 0; k < predictor->wanted; k++)
        reasons[k] = (vfl_reason){VFL_NO_REASON, 0};
    for (const lookup_request *r = requests + VFL_FIRST_HOST; r < requests + parties; r++) {
        const uint8_t *record = r->records + i * vfl_record_bytes(session, r->host);
        const size_t count = vfl_record_reasons(session, r->host);
        memcpy(numbers, record, session->numbers * sizeof *numbers);
        memcpy(theirs, record + session->numbers * sizeof *numbers, count * sizeof *theirs);
        for (size_t k = 0; k < session->numbers; k++)
            sums[k] += numbers[k];
        for (size_t k = 0; k < outcomes; k++)
            sums[k] += r->shares[i * outcomes + k];
        if (count > 0 && !vfl_predictor_add_reasons(predictor, reasons, r->host, theirs))
            return vfl_out_of_range(session->party, r->host, "records", err);
    }
    for (size_t k = 0; k <= outcomes; k++)
        scores[k] = session->sharing.unit * ldexp((double)(vfl_i128)sums[k], -VFL_RECORD_BITS);
    memcpy(out.scores, scores, outcomes * sizeof *scores);
    vfl_predictor_add_silent_hosts(predictor, reasons, scores[0], scores[outcomes]);
    return VFL_OK;
}

/* Look-up number i is for the row rows[i] of `out`, or for none if that is SIZE_MAX. */
static vfl_status exchange(vfl_lookup_client *client, vfl_arena *arena, vfl_host_scores out,
                           vfl_names ids, const size_t *rows, size_t room, vfl_error *err)
{
    const vfl_predictor *predictor = client->session.predictor;
    const size_t parties = predictor->job->party_count;
    lookup_request requests[VFL_MAX_PARTIES];

    client->ready = true;
    client->loading = false;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++)
        VFL_TRY(ask(&requests[host], arena, &client->session, host, ids, room, err));
    for (size_t host = VFL_FIRST_HOST; host < parties; host++)
        VFL_TRY(hear(&requests[host], client, err));
    for (size_t i = 0; i < ids.count; i++)
        if (rows[i] != SIZE_MAX)
            VFL_TRY(add_records(vfl_host_scores_from(predictor, out, rows[i]), &client->session,
                                requests, parties, i, err));
    return VFL_OK;
}

/* Key number k of a row, in `arena`, which the caller checks; or without `match`, its id. */
static const char *key_in(vfl_arena *arena, const vfl_match_rules *rules, const char *id, size_t k)
{
    if (rules->keys.count == 0)
        return id;
    id += k > 0 ? vfl_id_prefix(id, k) + 1 : 0;
    const char *key = vfl_arena_printf(arena, "%.*s", (int)vfl_id_prefix(id, 1), id);
    return key != NULL ? key : "";
}

static bool hides_ids(const vfl_lookup_session *session)
{
    bool hides = false;

    for (size_t host = VFL_FIRST_HOST; host < session->party->job->party_count; host++)
        hides |= !vfl_lookup_shows_ids(session, host);
    return hides;
}

/* A host must not learn how many rows are still unmatched, so the others are asked for as "". */
static vfl_status play_round(vfl_lookup_client *client, vfl_arena *arena, vfl_host_scores out,
                             vfl_names ids, size_t room, vfl_error *err)
{
    const vfl_match_rules *rules = &client->session.predictor->rules;
    const bool padded = hides_ids(&client->session);
    const char **keys = VFL_NEW(arena, const char *, ids.count);
    size_t *rows = VFL_NEW(arena, size_t, ids.count);

    VFL_TRY(vfl_arena_check(arena, err));
    client->refusal = (vfl_lookup_refusal){0};
    for (size_t i = 0; i < ids.count; i++)
        out.matched[i] = false;
    for (size_t k = 0; k < vfl_match_key_count(rules) && client->refusal.cause == 0; k++) {
        size_t count = 0;
        for (size_t i = 0; i < ids.count; i++) {
            keys[count] = out.matched[i] ? "" : key_in(arena, rules, ids.items[i], k);
            rows[count] = *keys[count] != '\0' ? i : SIZE_MAX;
            count += padded || rows[count] != SIZE_MAX;
        }
        VFL_TRY(vfl_arena_check(arena, err));
        if (k == 0 || count > 0)
            VFL_TRY(exchange(client, arena, out, (vfl_names){count, keys}, rows, room, err));
        if (!client->session.batch)
            room = 0; /* requests are waiting, so one piece is enough */
    }
    return VFL_OK;
}

vfl_status vfl_lookup_round(vfl_lookup_client *client, vfl_host_scores out, vfl_names ids,
                            size_t room, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status = play_round(client, &arena, out, ids, room, err);

    vfl_arena_free(&arena);
    return status;
}

static vfl_names ids_from(const char *room[VFL_MOST_LOOKUPS], vfl_ids ids, size_t first)
{
    const vfl_names some = {vfl_min(VFL_MOST_LOOKUPS, ids.count - first), room};

    for (size_t i = 0; i < some.count; i++)
        room[i] = vfl_id_at(ids, first + i);
    return some;
}

/* A host learns the size of the batch. One that may see the ids gets them, to work on no others. */
static vfl_status announce_batch(const vfl_lookup_session *session, size_t host, vfl_ids ids,
                                 vfl_error *err)
{
    vfl_party *party = session->party;
    const size_t keys = vfl_match_key_count(&session->predictor->rules);
    const uint64_t count = ids.count * keys;
    const char *room[VFL_MOST_LOOKUPS];
    vfl_status status = vfl_net_send(party->net, host, "query", &count, 1, sizeof count, err);

    if (!vfl_lookup_shows_ids(session, host))
        return status;
    for (size_t first = 0; first < count && status == VFL_OK; first += VFL_MOST_LOOKUPS) {
        vfl_arena arena = {0};
        vfl_names some = {vfl_min(VFL_MOST_LOOKUPS, count - first), room};
        for (size_t at = first; at < first + some.count; at++)
            room[at - first] =
                key_in(&arena, &session->predictor->rules, vfl_id_at(ids, at / keys), at % keys);
        status = shorten_ids(&some, &arena, some, party->options[host].id_parts, err);
        if (status == VFL_OK)
            status = vfl_pass_names(party, VFL_GUEST, host, "ids", &some, &arena, err);
        vfl_arena_free(&arena);
    }
    return status;
}

vfl_status vfl_lookup_show_ticket(vfl_lookup_client *client, vfl_error *err)
{
    if (!vfl_uses_tickets(&client->session))
        return VFL_OK;
    client->ticket = vfl_sealed_table_find(&client->held[VFL_FIRST_HOST], &client->session);
    return vfl_net_send(client->session.party->net, VFL_FIRST_HOST, "table-ticket", &client->ticket,
                        1, sizeof client->ticket, err);
}

/* A host that honours our ticket sends it back, and then sends no table. */
static vfl_status load_tables(vfl_lookup_client *client, vfl_host_scores out, vfl_error *err)
{
    vfl_sealed_table *table = &client->held[VFL_FIRST_HOST];
    vfl_ticket ticket = {0};

    if (vfl_uses_tickets(&client->session))
        VFL_TRY(vfl_net_receive(client->session.party->net, VFL_FIRST_HOST, "table-ticket", &ticket,
                                1, sizeof ticket, err));
    const bool is_new = memcmp(&ticket, &client->ticket, sizeof ticket) != 0;
    if (is_new)
        vfl_sealed_table_free(table);
    for (double told = vfl_now(); !client->ready;) {
        VFL_TRY(vfl_lookup_round(client, out, (vfl_names){0}, VFL_MOST_PIECE_ROWS, err));
        const vfl_sealed_table *coming = &client->incoming[VFL_FIRST_HOST];
        const char *speaker = client->session.party->notes->speaker;
        if (coming->rows > 0 && speaker != NULL && vfl_now() > told + PROGRESS_SECONDS) {
            vfl_log(speaker, "%zu%% of the sealed table has come",
                    100 * coming->received / coming->rows);
            told = vfl_now();
        }
    }
    if (is_new && !sodium_is_zero(ticket.bytes, sizeof ticket.bytes))
        vfl_sealed_table_keep(table, &client->session, ticket);
    return VFL_OK;
}

vfl_status vfl_lookup_batch(vfl_lookup_client *client, vfl_host_scores out, vfl_ids ids,
                            vfl_error *err)
{
    const vfl_predictor *predictor = client->session.predictor;
    vfl_party *party = client->session.party;
    const char *room[VFL_MOST_LOOKUPS];
    vfl_query end = {0};

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(announce_batch(&client->session, host, ids, err));
    VFL_TRY(load_tables(client, out, err));
    for (size_t first = 0; first < ids.count; first += VFL_MOST_LOOKUPS)
        VFL_TRY(vfl_lookup_round(client, vfl_host_scores_from(predictor, out, first),
                                 ids_from(room, ids, first), VFL_MOST_PIECE_ROWS, err));
    return vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "query", &end, 1, sizeof end, err);
}

void vfl_lookup_client_close(vfl_lookup_client *client)
{
    for (size_t host = VFL_FIRST_HOST; host < VFL_MAX_PARTIES; host++) {
        vfl_sealed_table_free(&client->held[host]);
        vfl_sealed_table_free(&client->incoming[host]);
    }
    vfl_lookup_close(&client->session);
}
