#include "fl/host/bin_statistics.h"

#include "core/encode/bins.h"
#include "core/solver/vector.h"
#include "core/table/cell.h"
#include "fl/data/apply_weights.h"
#include "fl/host/bin_counts.h"
#include "fl/mpc/sums.h"
#include "fl/privacy/consent.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define LEAST_SQUARE 0x1p-10
#define MOST_SQUARE 0x1p60
#define SQUARE_STEPS 8 /* to which a declared square is rounded up, in each doubling */

/* A request's `part` says which of these it is. */
enum {
    OUTLINE,
    COUNTS,
    SQUARES,
    NOISE_MAP,
    DROPS,
    TALLY
};

/* What a host sends before its columns' outlines and its steps. */
typedef struct {
    vfl_sensitivity sensitivity;
    uint64_t columns, steps;
    double min_iv, min_bin_share;
} heading;

static bool is_open(const vfl_party *party, size_t host)
{
    return party->options[host].disclose != VFL_DISCLOSE_NOTHING;
}

static vfl_status ask(vfl_party *party, uint32_t step, uint32_t options, size_t count,
                      vfl_error *err)
{
    const vfl_request request = {
        .kind = VFL_ASK_STATISTICS, .options = options, .part = step, .count = count};

    return vfl_request_send(party, &request, err);
}

/* A person's rows follow one another. The guest's also move the sum of the labels. */
static vfl_status find_sensitivity(vfl_sensitivity *out, const vfl_dataset *data,
                                   const vfl_matrix *basis, vfl_error *err)
{
    const uint32_t *group = data->training_rows.group;
    double *squares = calloc(basis->rows, sizeof *squares), person = 0, most = LEAST_SQUARE;

    if (squares == NULL)
        return vfl_no_memory(err);
    for (size_t at = 0; at < basis->start[basis->sparse_columns]; at++)
        squares[basis->row[at]] += basis->value[at] * basis->value[at];
    for (size_t i = 0; i < basis->rows; i++) {
        if (group == NULL || i == 0 || group[i] != group[i - 1])
            person = 0;
        person += sqrt(squares[i] + (data->party == VFL_GUEST));
        most = fmax(most, person * person);
    }
    free(squares);
    out->width = basis->sparse_columns;
    out->square = exp2(ceil(SQUARE_STEPS * log2(most)) / SQUARE_STEPS);
    vfl_digest_matrix(out->digest, basis);
    /* Where the columns start counts too: an empty one moves the noise of those after it. */
    vfl_digest_bytes(out->digest, basis->start, (out->width + 1) * sizeof *basis->start);
    return VFL_OK;
}

vfl_status vfl_statistics_own(vfl_party_statistics *out, vfl_arena *arena, const vfl_party *party,
                              const vfl_dataset *data, const uint8_t *secret, vfl_error *err)
{
    vfl_matrix basis;

    *out = (vfl_party_statistics){0};
    if (vfl_encoder_is_binned(data->encoder) &&
        (party->self == VFL_GUEST || is_open(party, party->self)))
        out->columns = vfl_encoder_columns(data->encoder);
    out->outlines = VFL_NEW(arena, vfl_column_outline, out->columns);
    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t c = 0; c < out->columns; c++) {
        out->outlines[c] = vfl_statistics_outline(data->encoder, c);
        out->features += out->outlines[c].features;
        out->counts.bins += out->outlines[c].bins;
    }
    if (!party->options[VFL_GUEST].noisy)
        return VFL_OK;
    memcpy(out->sensitivity.digest, secret, VFL_DIGEST_BYTES);
    vfl_status status = vfl_statistics_matrix(&basis, data->encoder, VFL_STATISTICS_BASIS,
                                              data->table, data->training_rows.rows, err);
    if (status == VFL_OK)
        status = find_sensitivity(&out->sensitivity, data, &basis, err);
    vfl_matrix_free(&basis);
    return status;
}

static bool is_outline(vfl_column_outline column)
{
    return column.features > 0 && column.base < column.intervals &&
           column.intervals <= vfl_min(column.bins, VFL_MAX_INTERVALS) &&
           column.bins <= column.basis && column.trend <= VFL_SIGN_DOWN &&
           (column.binned | column.text | column.fine | column.finds_trend) <= 1;
}

/* Add up the columns' features and bins, and check all that the guest will use as an index. */
static bool total_outlines(vfl_party_statistics *bin_statistics, size_t steps, bool noisy)
{
    size_t basis = 0;

    for (size_t c = 0; c < bin_statistics->columns; c++) {
        const vfl_column_outline column = bin_statistics->outlines[c];
        if (!is_outline(column))
            return false;
        for (size_t j = bin_statistics->features;
             j < vfl_min(bin_statistics->features + column.features, steps); j++)
            if (bin_statistics->steps[j].bin >= column.bins ||
                bin_statistics->steps[j].neighbour >= column.bins)
                return false;
        bin_statistics->features += column.features;
        bin_statistics->counts.bins += column.bins;
        basis += column.basis;
    }
    return basis <= VFL_MAX_DESIGN_COLUMNS && (steps == 0 || steps == bin_statistics->features) &&
           (!noisy || basis <= bin_statistics->sensitivity.width);
}

static vfl_status hear_outline(vfl_party_statistics *out, vfl_arena *arena, vfl_party *party,
                               size_t host, vfl_error *err)
{
    const bool noisy = party->options[VFL_GUEST].noisy;
    heading told;

    VFL_TRY(vfl_net_receive(party->net, host, "survey-outline", &told, 1, sizeof told, err));
    const double square = told.sensitivity.square;
    if (vfl_max(told.columns, vfl_max(told.steps, told.sensitivity.width)) >
            VFL_MAX_DESIGN_COLUMNS ||
        !(told.min_iv >= 0) || !(told.min_bin_share >= 0 && told.min_bin_share <= 1) ||
        (noisy && !(square >= LEAST_SQUARE && square <= MOST_SQUARE)))
        return vfl_out_of_range(party, host, "survey-outline", err);
    *out = (vfl_party_statistics){.sensitivity = told.sensitivity,
                                  .columns = told.columns,
                                  .outlines = VFL_NEW(arena, vfl_column_outline, told.columns),
                                  .min_iv = told.min_iv,
                                  .min_bin_share = told.min_bin_share};
    if (told.steps > 0)
        out->steps = VFL_NEW(arena, vfl_bin_step, told.steps);
    VFL_TRY(vfl_arena_check(arena, err));
    if (told.columns > 0)
        VFL_TRY(vfl_net_receive(party->net, host, "bin-outline", out->outlines, told.columns,
                                sizeof *out->outlines, err));
    if (told.steps > 0)
        VFL_TRY(vfl_net_receive(party->net, host, "bin-outline", out->steps, told.steps,
                                sizeof *out->steps, err));
    if (!total_outlines(out, told.steps, noisy) || (told.columns > 0 && !is_open(party, host)))
        return vfl_out_of_range(party, host, "bin-outline", err);
    return VFL_OK;
}

vfl_status vfl_ask_outlines(vfl_party_statistics *out, vfl_arena *arena, vfl_party *party,
                            uint32_t options, vfl_numbers weights, vfl_error *err)
{
    const size_t parties = party->job->party_count;

    if (vfl_is_trusting(party))
        options |= VFL_SHARED | (weights.items != NULL ? VFL_WEIGHTED : 0);
    VFL_TRY(ask(party, OUTLINE, options, 0, err));
    for (size_t host = VFL_FIRST_HOST; host < parties; host++)
        if (options & VFL_WEIGHTED && is_open(party, host))
            VFL_TRY(vfl_net_send(party->net, host, "weights", weights.items, weights.count,
                                 sizeof(double), err));
    for (size_t host = VFL_FIRST_HOST; host < parties; host++)
        VFL_TRY(hear_outline(&out[host], arena, party, host, err));
    return VFL_OK;
}

static vfl_status take_weights(vfl_party *party, vfl_dataset *data, vfl_error *err)
{
    const size_t rows = data->training_rows.rows.count;
    double *weights = VFL_NEW(&data->arena, double, rows);

    VFL_TRY(vfl_arena_check(&data->arena, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "weights", weights, rows, sizeof *weights, err));
    for (size_t i = 0; i < rows; i++)
        if (!(weights[i] > 0 && isfinite(weights[i])))
            return vfl_out_of_range(party, VFL_GUEST, "weights", err);
    VFL_TRY(vfl_dataset_apply_weights(data, weights, err));
    return vfl_dataset_encode(data, true, err);
}

static vfl_status send_outline(vfl_host *host, vfl_dataset *data, bool with_steps, vfl_error *err)
{
    vfl_party *party = host->session->party;
    const vfl_encoder_options *options = &party->job->parties[party->self].encoding;
    vfl_party_statistics own;

    VFL_TRY(vfl_statistics_own(&own, &data->arena, party, data, host->checkpoint->secret, err));
    const heading told = {.sensitivity = own.sensitivity,
                          .columns = own.columns,
                          .steps = with_steps ? own.features : 0,
                          .min_iv = own.columns > 0 ? options->min_iv : 0,
                          .min_bin_share = own.columns > 0 ? vfl_min_bin_share(options) : 0};
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "survey-outline", &told, 1, sizeof told, err));
    if (told.columns > 0)
        VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "bin-outline", own.outlines, own.columns,
                             sizeof *own.outlines, err));
    if (told.steps == 0)
        return VFL_OK;
    own.steps = VFL_NEW(&data->arena, vfl_bin_step, told.steps);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    vfl_statistics_steps(own.steps, data->encoder);
    return vfl_net_send(party->net, VFL_GUEST, "bin-outline", own.steps, told.steps,
                        sizeof *own.steps, err);
}

/* Where no word will come of which columns are dropped, we must serve them all. */
static vfl_status keep_all_columns(vfl_dataset *data, vfl_error *err)
{
    const bool could_shrink = vfl_statistics_may_shrink(data->encoder);

    VFL_TRY(vfl_statistics_take_drops(data->encoder, NULL, err));
    const vfl_status status = vfl_dataset_check_width(data, err);
    if (status == VFL_OK || !could_shrink)
        return status;
    return vfl_refuse(err,
                      "it has too many bins to train on. With guest.share_model it could leave out "
                      "the columns that are dropped",
                      "our bins make %zu encoded columns, over the limit of %d in training. We "
                      "must serve even those that the guest drops or merges, unless it sets "
                      "guest.share_model. Use that, or fewer columns or bins",
                      vfl_dataset_columns(data), VFL_MAX_PARTY_COLUMNS);
}

static vfl_status answer_outline(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    const vfl_encoder_options *options = &party->job->parties[party->self].encoding;
    const bool open = is_open(party, party->self), trusted = request->options & VFL_SHARED;
    const bool ties_woe = !trusted && options->binning == VFL_WOE;
    const bool with_steps = ties_woe || (!trusted && vfl_any_auto(options->bins));
    vfl_dataset *data = vfl_host_dataset(host, request);

    if (data == NULL || data->table == NULL)
        return vfl_bad_request(party, err);
    if (open && request->options & VFL_WEIGHTED)
        VFL_TRY(take_weights(party, data, err));
    else if (party->options[VFL_GUEST].weighted)
        vfl_dataset_warn_of_unweighted(data);
    if (ties_woe)
        VFL_TRY(vfl_statistics_use_steps(data->encoder, err));
    if (!party->options[VFL_GUEST].share_model)
        VFL_TRY(keep_all_columns(data, err));
    if (ties_woe) {
        VFL_TRY(vfl_dataset_check_width(data, err));
        VFL_TRY(vfl_dataset_encode(data, true, err));
    }
    return send_outline(host, data, with_steps && open, err);
}

vfl_status vfl_ask_bin_counts(vfl_party_statistics *statistics, vfl_arena *arena, vfl_party *party,
                              uint32_t options, const vfl_target *target, vfl_error *err)
{
    const bool fractions = target->weight != NULL || party->job->parties[VFL_GUEST].proportions;

    VFL_TRY(ask(party, TALLY, options | (fractions ? VFL_WEIGHTED : 0), 0, err));
    return vfl_hear_bin_counts(statistics, arena, party, target, fractions, err);
}

static vfl_status answer_tally(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    const vfl_dataset *data = vfl_host_dataset(host, request);
    vfl_matrix bins = {0};
    vfl_status status = VFL_OK;

    if (data == NULL || data->table == NULL)
        return vfl_bad_request(party, err);
    if (is_open(party, party->self) && vfl_encoder_is_binned(data->encoder)) {
        VFL_TRY(vfl_host_count_passes(host, 1, err));
        status = vfl_statistics_matrix(&bins, data->encoder, VFL_STATISTICS_BINS, data->table,
                                       data->training_rows.rows, err);
    }
    if (status == VFL_OK)
        status = vfl_sum_bins(party, &bins, request->options & VFL_WEIGHTED, err);
    vfl_matrix_free(&bins);
    return status;
}

vfl_status vfl_give_counts(vfl_party *party, uint32_t options,
                           const vfl_party_statistics *statistics, double noise, vfl_error *err)
{
    VFL_TRY(ask(party, COUNTS, options, 0, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const vfl_bin_counts counts = statistics[host].counts;
        const double *vectors[] = {counts.weights, counts.events};
        for (size_t k = 0; k < VFL_COUNT(vectors) && counts.bins > 0; k++)
            VFL_TRY(vfl_net_send(party->net, host, "bin-counts", vectors[k], counts.bins,
                                 sizeof(double), err));
        if (counts.bins > 0)
            VFL_TRY(vfl_net_send(party->net, host, "bin-counts", &noise, 1, sizeof noise, err));
    }
    return VFL_OK;
}

static vfl_status take_counts(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_dataset *data = vfl_host_dataset(host, request);
    size_t bins = 0;
    double noise = 0;

    if (data == NULL || data->table == NULL)
        return vfl_bad_request(party, err);
    for (size_t c = 0; c < vfl_encoder_columns(data->encoder); c++)
        bins += vfl_statistics_outline(data->encoder, c).bins;
    if (bins == 0 || !is_open(party, party->self))
        return VFL_OK;
    double *sums = VFL_NEW(&data->arena, double, 2 * bins);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    for (size_t k = 0; k < 2; k++)
        VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "bin-counts", sums + k * bins, bins,
                                sizeof *sums, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "bin-counts", &noise, 1, sizeof noise, err));
    if (!isfinite(vfl_norm_1(sums, 2 * bins) + noise))
        return vfl_out_of_range(party, VFL_GUEST, "bin-counts", err);
    VFL_TRY(vfl_dataset_take_bins(data, (vfl_bin_counts){bins, sums, sums + bins}, noise, err));
    VFL_TRY(vfl_dataset_check_width(data, err));
    if (!vfl_counts_change_features(party->options[party->self]))
        return VFL_OK;
    return vfl_dataset_encode(data, true, err);
}

/* Whether the counts may drop any of a host's columns. */
static bool may_drop(const vfl_party *party, size_t host)
{
    return is_open(party, host) && (party->options[host].min_iv || party->options[host].auto_bins);
}

static vfl_status send_drops(vfl_party *party, vfl_arena *arena, size_t host,
                             vfl_party_statistics *statistics, vfl_error *err)
{
    uint8_t *drops = VFL_NEW(arena, uint8_t, statistics->columns);

    VFL_TRY(vfl_arena_check(arena, err));
    for (size_t c = 0; c < statistics->columns; c++)
        drops[c] = statistics->verdicts[c].fate != VFL_COLUMN_KEPT;
    statistics->told_drops = true;
    return vfl_net_send(party->net, host, "dropped-columns", drops, statistics->columns, 1, err);
}

vfl_status vfl_tell_drops(vfl_party *party, vfl_arena *arena, uint32_t options,
                          vfl_party_statistics *statistics, vfl_error *err)
{
    assert(party->job->share_model);
    VFL_TRY(ask(party, DROPS, options, 0, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        if (may_drop(party, host) && statistics[host].columns > 0)
            VFL_TRY(send_drops(party, arena, host, &statistics[host], err));
    return VFL_OK;
}

static vfl_status take_drops(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_party *party = host->session->party;
    vfl_dataset *data = vfl_host_dataset(host, request);
    vfl_listing names = {0};

    if (data == NULL || data->table == NULL)
        return vfl_bad_request(party, err);
    const size_t columns = vfl_encoder_columns(data->encoder);
    if (!may_drop(party, party->self) || columns == 0)
        return VFL_OK;
    uint8_t *drops = VFL_NEW(&data->arena, uint8_t, columns);
    VFL_TRY(vfl_arena_check(&data->arena, err));
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "dropped-columns", drops, columns, 1, err));
    for (size_t c = 0; c < columns; c++)
        if (drops[c] != 0)
            vfl_listing_add(&names, vfl_column_about(data->encoder, c).name, 0);
    if (names.count > 0)
        vfl_note(data->notes,
                 "the guest drops these columns, because they say too little about the label: %s",
                 names.text);
    VFL_TRY(vfl_statistics_take_drops(data->encoder, drops, err));
    VFL_TRY(vfl_dataset_check_width(data, err));
    return vfl_dataset_encode(data, true, err);
}

vfl_status vfl_ask_squares(vfl_party *party, vfl_error *err)
{
    return ask(party, SQUARES, 0, 0, err);
}

/* The standardised columns are the dense ones, and perhaps all the sparse ones too. */
static vfl_status offer_squares(vfl_matrix *offered, const vfl_host *host, vfl_error *err)
{
    vfl_matrix z = host->data->training.x;

    offered->rows = host->data->training_rows.rows.count;
    if (host->closed)
        return VFL_OK;
    z.sparse_columns = vfl_statistics_standardised(host->data->encoder) - z.dense_columns;
    if (!vfl_matrix_join(offered, &(vfl_matrix *){&z}, 1))
        return vfl_no_memory(err);
    for (size_t at = 0; at < z.rows * z.dense_columns; at++)
        offered->dense[at] *= z.dense[at];
    for (size_t k = 0; k < z.sparse_columns; k++) {
        for (size_t at = z.start[k]; at < z.start[k + 1]; at++)
            offered->value[at] *= z.value[at] - 2 * z.centre[k];
        offered->centre[k] *= -z.centre[k];
    }
    return VFL_OK;
}

vfl_status vfl_ask_noise_maps(vfl_party *party, size_t rows, const size_t *first, vfl_error *err)
{
    VFL_TRY(ask(party, NOISE_MAP, 0, rows, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(vfl_net_send(party->net, host, "noise-rows", &(uint64_t){first[host]}, 1,
                             sizeof(uint64_t), err));
    return VFL_OK;
}

static vfl_status offer_noise_map(vfl_matrix *offered, const vfl_host *host, size_t rows,
                                  vfl_error *err)
{
    vfl_party *party = host->session->party;
    const vfl_encoder *encoder = host->data->encoder;
    uint64_t first = 0, width = 0;
    vfl_matrix map;

    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++)
        width += vfl_statistics_outline(encoder, c).basis;
    VFL_TRY(vfl_net_receive(party->net, VFL_GUEST, "noise-rows", &first, 1, sizeof first, err));
    if (!party->options[VFL_GUEST].noisy || rows > VFL_MAX_DESIGN_COLUMNS || first == 0 ||
        first > rows || width > rows - first)
        return vfl_out_of_range(party, VFL_GUEST, "noise-rows", err);
    if (!host->closed)
        return vfl_statistics_to_features(offered, encoder, first, rows, err);
    vfl_status status = vfl_statistics_to_features(&map, encoder, first, rows, err);
    if (status == VFL_OK)
        status = vfl_matrix_in_basis(offered, &map, host->basis.map, err);
    vfl_matrix_free(&map);
    return status;
}

vfl_status vfl_open_statistics(vfl_session *session, const vfl_matrix *none, bool bounded,
                               vfl_error *err)
{
    const vfl_design_plan plan = {.slot = VFL_FOR_STATISTICS,
                                  .own = {.x = none},
                                  .rows = none->rows,
                                  .batches = 1,
                                  .fits = 1,
                                  .options = VFL_WITH_SUMS | (bounded ? VFL_BOUNDED : 0)};

    return vfl_ask_design(session, plan, err);
}

vfl_status vfl_sum_design(double **out, vfl_arena *arena, vfl_session *session,
                          vfl_design_slot slot, const double *numbers, vfl_error *err)
{
    const vfl_design *design = &session->designs[slot];
    const size_t columns = vfl_design_columns(design);
    double *sums = VFL_NEW(arena, double, columns);

    *out = VFL_NEW(arena, double, columns);
    VFL_TRY(vfl_arena_check(arena, err));
    for (uint32_t batch = 0; batch < design->batches; batch++) {
        const vfl_span rows = vfl_span_part((vfl_span){0, design->rows}, batch, design->batches);
        VFL_TRY(vfl_ask_known_sums(sums, session, slot, batch, numbers + rows.first, err));
        vfl_add_scaled(*out, 1, sums, columns);
    }
    if (!isfinite(vfl_norm_1(*out, columns)))
        return vfl_fail(err, VFL_EPROTO,
                        "a decrypted sum is past its bound: a ciphertext was garbled, or the key "
                        "is the wrong one");
    return VFL_OK;
}

vfl_status vfl_answer_statistics(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    vfl_session *session = host->session;
    vfl_matrix *offered = &host->served[VFL_FOR_STATISTICS];

    vfl_design_close(&session->designs[VFL_FOR_STATISTICS]);
    session->offered[VFL_FOR_STATISTICS] = (vfl_columns){0};
    vfl_session_forget_rows(session);
    vfl_matrix_free(offered);
    if (request->part == COUNTS)
        return take_counts(host, request, err);
    if (request->part == DROPS)
        return take_drops(host, request, err);
    if (request->part == OUTLINE)
        return answer_outline(host, request, err);
    if (request->part == TALLY)
        return answer_tally(host, request, err);
    if (request->part == SQUARES && host->data != NULL)
        VFL_TRY(offer_squares(offered, host, err));
    else if (request->part == NOISE_MAP && host->data != NULL)
        VFL_TRY(offer_noise_map(offered, host, request->count, err));
    else
        return vfl_bad_request(session->party, err);
    vfl_matrix_quantise(offered);
    session->offered[VFL_FOR_STATISTICS].x = offered;
    return VFL_OK;
}
