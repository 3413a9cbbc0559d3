#include "fl/host/rows.h"

#include "core/table/columns.h"
#include "fl/host/columns.h"
#include "fl/mpc/align.h"
#include "fl/privacy/consent.h"

#include <stdlib.h>

#define STARTS_PERSON (UINT32_C(1) << 31)

/* A row travels as its position among the joined rows, which is marked if it starts a new person.
 */
static vfl_status send_rows(vfl_party *party, const vfl_table *table, vfl_rows joined,
                            vfl_grouped_rows grouped_rows, vfl_error *err)
{
    uint32_t *position = calloc(table->rows + grouped_rows.rows.count + 1, sizeof *position);

    if (position == NULL)
        return vfl_no_memory(err);
    uint32_t *list = position + table->rows;
    for (uint32_t i = 0; i < joined.count; i++)
        position[joined.index[i]] = i;
    for (size_t i = 0; i < grouped_rows.rows.count; i++) {
        const bool starts = i == 0 || grouped_rows.group == NULL ||
                            grouped_rows.group[i] != grouped_rows.group[i - 1];
        list[i] = position[grouped_rows.rows.index[i]] | (starts ? STARTS_PERSON : 0);
    }
    const vfl_status status = vfl_broadcast(party, VFL_GUEST, VFL_FIRST_HOST, "rows", list,
                                            grouped_rows.rows.count, sizeof *list, err);
    free(position);
    return status;
}

static vfl_status receive_rows(vfl_grouped_rows *out, vfl_arena *arena, vfl_party *party,
                               vfl_rows joined, vfl_error *err)
{
    size_t count = 0, people = 0;

    VFL_TRY(
        vfl_net_peek(party->net, VFL_GUEST, "rows", &count, joined.count, sizeof(uint32_t), err));
    uint32_t *index = VFL_NEW(arena, uint32_t, count), *group = VFL_NEW(arena, uint32_t, count);
    bool *listed = VFL_NEW(arena, bool, joined.count);
    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "rows", index, count, sizeof *index, err));
    for (size_t i = 0; i < count; i++) {
        const uint32_t position = index[i] & ~STARTS_PERSON;
        people += index[i] >= STARTS_PERSON;
        if (position >= joined.count || listed[position] || people == 0)
            return vfl_out_of_range(party, VFL_GUEST, "rows", err);
        listed[position] = true;
        group[i] = (uint32_t)people - 1;
        index[i] = joined.index[position];
    }
    *out = (vfl_grouped_rows){{count, index}, people < count ? group : NULL, NULL};
    if (people > 0 && people < VFL_LEAST_PEOPLE && !vfl_is_trusting(party))
        return vfl_refuse(err,
                          "a figure would cover so few people that it could give their scores away",
                          "the guest asks for figures over %zu people, and the least is %d", people,
                          VFL_LEAST_PEOPLE);
    return VFL_OK;
}

vfl_status vfl_ask_rows(vfl_party *party, uint32_t options, const vfl_dataset *guest,
                        vfl_grouped_rows training, vfl_grouped_rows held_out, vfl_error *err)
{
    VFL_TRY(vfl_request_send(party, &(vfl_request){.kind = VFL_ASK_ROWS, .options = options}, err));
    VFL_TRY(send_rows(party, guest->table, guest->joined, training, err));
    return send_rows(party, guest->table, guest->joined, held_out, err);
}

vfl_status vfl_answer_rows(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    const bool part = request->options & VFL_PART;
    vfl_dataset *data = part ? &host->part : host->whole;

    if (host->whole->table == NULL || part != (host->whole->encoder != NULL))
        return vfl_bad_request(party, err);
    if (part) {
        vfl_host_withdraw_columns(host);
        vfl_dataset_free(data);
        *data = (vfl_dataset){.job = party->job, .party = party->self, .notes = &host->unspoken};
        vfl_dataset_borrow(data, host->whole);
    }
    VFL_TRY(receive_rows(&data->training_rows, &data->arena, party, data->joined, err));
    VFL_TRY(receive_rows(&data->held_out_rows, &data->arena, party, data->joined, err));
    if (data->training_rows.rows.count == 0)
        return vfl_out_of_range(party, VFL_GUEST, "rows", err);
    data->used_rows = data->training_rows.rows.count + data->held_out_rows.rows.count;
    if (!part)
        return vfl_consent_to_train(data, party, err);
    VFL_TRY(vfl_dataset_learn(data, &party->device, err));
    return vfl_dataset_encode(data, true, err);
}

static vfl_status join_validation_files(vfl_rows *joined, vfl_party *party, vfl_dataset *data,
                                        vfl_error *err)
{
    VFL_TRY(vfl_dataset_read_validation(data, err));
    return vfl_align(joined, party, data, err);
}

vfl_status vfl_ask_validation_file(vfl_rows *joined, vfl_party *party, vfl_dataset *guest,
                                   vfl_error *err)
{
    VFL_TRY(vfl_request_send(party, &(vfl_request){.kind = VFL_ASK_VALIDATION_FILE}, err));
    return join_validation_files(joined, party, guest, err);
}

vfl_status vfl_tell_validation_rows(vfl_party *party, const vfl_dataset *guest, vfl_rows joined,
                                    vfl_grouped_rows rows, vfl_error *err)
{
    return send_rows(party, guest->table, joined, rows, err);
}

vfl_status vfl_answer_validation_file(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_dataset *data = host->whole;
    vfl_rows joined;

    if (vfl_host_dataset(host, request) != data)
        return vfl_bad_request(party, err);
    VFL_TRY(join_validation_files(&joined, party, data, err));
    VFL_TRY(receive_rows(&data->held_out_rows, &data->arena, party, joined, err));
    return vfl_dataset_encode_held_out(data, err);
}
