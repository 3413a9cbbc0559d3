#include "fl/mpc/coded_tags.h"

#include <sodium.h>

#define ROWS_AT_ONCE ((size_t)32 * VFL_TABLE_TILE) /* in a message */

static vfl_span message_at(const vfl_coded_table *table, size_t first)
{
    return (vfl_span){first, vfl_min(ROWS_AT_ONCE, table->row_count - first)};
}

vfl_status vfl_propose_table(vfl_table_proposal *out, vfl_party *party, size_t host, size_t keys,
                             vfl_error *err)
{
    out->keys = keys;
    VFL_TRY(vfl_net_send(party->net, host, "key-count", &out->keys, 1, sizeof out->keys, err));
    if (keys == 0)
        return VFL_OK;
    vfl_base_make_offer(&out->offer, &out->secret);
    return vfl_net_send(party->net, host, "base-offer", &out->offer, 1, sizeof out->offer, err);
}

static vfl_status send_rows(vfl_coded_table *table, vfl_net *net, size_t host, vfl_error *err)
{
    vfl_coded_row *wire = VFL_NEW(&table->arena, vfl_coded_row, message_at(table, 0).count);

    VFL_TRY(vfl_arena_check(&table->arena, err));
    for (size_t first = 0; first < table->row_count; first += ROWS_AT_ONCE) {
        const vfl_span span = message_at(table, first);
        vfl_coded_table_write(wire, table, span);
        VFL_TRY(vfl_net_send(net, host, "coded-table", wire, span.count, sizeof *wire, err));
    }
    return VFL_OK;
}

static vfl_status send_table(vfl_coded_table *table, vfl_net *net, size_t host,
                             const vfl_table_proposal *proposal, vfl_ids keys, vfl_error *err)
{
    vfl_curve_point replies[VFL_CODE_BITS];
    vfl_code_row sums[VFL_TABLE_SUMS];
    vfl_table_challenge challenge;

    VFL_TRY(vfl_net_receive(net, host, "base-reply", replies, VFL_CODE_BITS, sizeof *replies, err));
    VFL_TRY(vfl_coded_table_solve(table, keys, replies, &proposal->offer, &proposal->secret, err));
    VFL_TRY(send_rows(table, net, host, err));
    VFL_TRY(vfl_net_receive(net, host, "table-challenge", &challenge, 1, sizeof challenge, err));
    VFL_TRY(vfl_coded_table_sums(sums, table, &challenge, err));
    return vfl_net_send(net, host, "table-sums", sums, VFL_TABLE_SUMS, sizeof *sums, err);
}

vfl_status vfl_send_table(bool *taken, vfl_curve_point *tags, vfl_party *party, size_t host,
                          const vfl_table_proposal *proposal, vfl_ids keys, vfl_error *err)
{
    vfl_coded_table table = {0};
    size_t replies = 0;

    *taken = false;
    if (proposal->keys == 0)
        return VFL_OK;
    VFL_TRY(vfl_net_peek(party->net, host, "base-reply", &replies, VFL_CODE_BITS,
                         sizeof(vfl_curve_point), err));
    *taken = replies > 0;
    if (!*taken)
        return vfl_net_receive(party->net, host, "base-reply", tags, 0, sizeof *tags, err);
    const vfl_status status = send_table(&table, party->net, host, proposal, keys, err);
    if (status == VFL_OK)
        vfl_coded_table_own_tags(tags, &table);
    vfl_arena_free(&table.arena);
    return status;
}

static vfl_status receive_rows(vfl_coded_table *table, vfl_net *net, vfl_error *err)
{
    vfl_coded_row *wire = VFL_NEW(&table->arena, vfl_coded_row, message_at(table, 0).count);

    VFL_TRY(vfl_arena_check(&table->arena, err));
    for (size_t first = 0; first < table->row_count; first += ROWS_AT_ONCE) {
        const vfl_span span = message_at(table, first);
        VFL_TRY(
            vfl_net_receive(net, VFL_GUEST, "coded-table", wire, span.count, sizeof *wire, err));
        vfl_coded_table_read(table, (const uint64_t *)wire, span);
    }
    return VFL_OK;
}

static vfl_status check_table(vfl_coded_table *table, vfl_party *party, vfl_error *err)
{
    vfl_code_row sums[VFL_TABLE_SUMS];
    vfl_table_challenge challenge;
    bool sound = false;

    randombytes_buf(&challenge, sizeof challenge);
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "table-challenge", &challenge, 1, sizeof challenge,
                         err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "table-sums", sums, VFL_TABLE_SUMS, sizeof *sums,
                            err));
    VFL_TRY(vfl_coded_table_check(&sound, table, sums, &challenge, err));
    return sound ? VFL_OK : vfl_out_of_range(party, VFL_GUEST, "coded-table", err);
}

vfl_status vfl_receive_table(vfl_coded_table *table, size_t *keys, vfl_party *party, size_t least,
                             vfl_error *err)
{
    vfl_curve_point offer, replies[VFL_CODE_BITS];
    vfl_net *net = party->net;
    uint64_t proposed = 0;

    *keys = 0;
    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "key-count", &proposed, 1, sizeof proposed, err));
    if (proposed == 0)
        return VFL_OK;
    if (proposed > VFL_MOST_BANDS)
        return vfl_out_of_range(party, VFL_GUEST, "key-count", err);
    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "base-offer", &offer, 1, sizeof offer, err));
    if (proposed < least)
        return vfl_net_send(net, VFL_GUEST, "base-reply", &offer, 0, sizeof offer, err);
    *keys = proposed;
    VFL_TRY(vfl_coded_table_reply(table, replies, proposed, &offer, err));
    VFL_TRY(
        vfl_net_send(net, VFL_GUEST, "base-reply", replies, VFL_CODE_BITS, sizeof *replies, err));
    VFL_TRY(receive_rows(table, net, err));
    return check_table(table, party, err);
}
