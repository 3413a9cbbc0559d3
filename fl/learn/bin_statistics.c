#include "fl/learn/bin_statistics.h"

#include "core/dense/sparse.h"
#include "core/paillier/lanes.h"
#include "core/privacy/noise.h"
#include "core/solver/vector.h"
#include "fl/data/apply_weights.h"
#include "fl/mpc/joining.h"
#include "fl/privacy/cohorts.h"

#include <sodium.h>
#include <string.h>

#define SQUARES_LEVERAGE 0.25
#define MOST_COLUMNS 10000000

typedef struct {
    vfl_party *party;
    vfl_dataset *data;
    vfl_arena arena;
    bool guest;
    struct {
        uint64_t rows, classes;
        double mean_weight;
    } told;
    vfl_matrix s, none;
    uint64_t columns[VFL_MAX_PARTIES]; /* the guest's count as 0, since it sums its own */
    vfl_layout *layout;
    double *vectors; /* as from vfl_survey_vectors */
    vfl_i128 *shares;
    const uint8_t *noise_secret;
} surveying;

static vfl_status open_survey(surveying *v, vfl_survey survey, vfl_error *err)
{
    vfl_party *party = v->party;
    const bool guarded = !v->guest && !party->stances[VFL_GUEST].warns;
    uint64_t shapes[VFL_MAX_PARTIES][2] = {0};
    size_t stored = 0;

    if (vfl_has_data(party))
        VFL_TRY(vfl_survey_matrix(
            &v->s, v->data->encoder, survey, v->data->table, v->data->training_rows.rows,
            guarded && survey == VFL_SURVEY_MOMENTS ? SQUARES_LEVERAGE : 0, err));
    vfl_matrix_quantise(&v->s);
    shapes[party->self][0] = v->s.sparse_columns;
    shapes[party->self][1] =
        v->s.sparse_columns > 0 ? v->s.start[v->s.sparse_columns] / v->s.rows : 0;
    VFL_TRY(vfl_report(party, VFL_GUEST, "column-counts", shapes, sizeof *shapes, err));
    memset(shapes[VFL_GUEST], 0, sizeof *shapes);
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "column-counts", shapes,
                          party->job->party_count, sizeof *shapes, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        if (shapes[host][0] > MOST_COLUMNS ||
            (host == party->self && shapes[host][0] != v->s.sparse_columns))
            return vfl_out_of_range(party, VFL_GUEST, "column-counts", err);
        v->columns[host] = shapes[host][0];
        stored += shapes[host][1];
    }
    if (vfl_columns_before(v->columns, party->job->party_count) == 0)
        return VFL_OK;
    v->none = (vfl_matrix){.rows = v->s.rows};
    const vfl_binding binding = {v->guest ? &v->none : &v->s,
                                 v->told.rows,
                                 1,
                                 1,
                                 v->columns,
                                 !party->stances[VFL_GUEST].weighted,
                                 survey == VFL_SURVEY_BASIS};
    return vfl_layout_open(&v->layout, vfl_layout_choose(party->job, &binding, stored), party,
                           binding, err);
}

static void close_survey(surveying *v)
{
    vfl_layout_free(v->layout);
    v->layout = NULL;
    vfl_matrix_free(&v->s);
}

/* The leader's S' times the guest's vector. */
static vfl_status multiply(surveying *v, double *out, const double *vector, const vfl_i128 *noise,
                           vfl_error *err)
{
    if (v->guest)
        vfl_sparse_correlate(&v->s, out, vector, 0);
    if (v->layout == NULL)
        return VFL_OK;
    const vfl_multiplying task = {
        vfl_layout_batch(v->layout, 0), 1, VFL_GUEST, v->shares, noise, out};
    for (size_t i = 0; i < task.rows.span.count && v->guest; i++)
        v->shares[i] = vfl_to_fixed(vector[task.rows.span.first + i], VFL_SHARE_BITS);
    VFL_TRY(v->layout->ops->multiply(v->layout, &task, err));
    return isnan(vfl_norm_max(out, v->s.sparse_columns))
               ? vfl_out_of_range(v->party, VFL_GUEST, "encrypted-gradient", err)
               : VFL_OK;
}

static void count_rows(const surveying *v, double *out)
{
    vfl_matrix_means(&v->s, out);
    vfl_scale(out, (double)v->s.rows, out, v->s.sparse_columns);
}

static vfl_status take_exactly(surveying *v, vfl_survey survey, vfl_error *err)
{
    VFL_TRY(open_survey(v, survey, err));
    const size_t columns = v->s.sparse_columns;
    double *sums = VFL_NEW(&v->arena, double, 2 * columns);
    VFL_TRY(vfl_arena_check(&v->arena, err));
    if (v->party->stances[VFL_GUEST].weighted)
        VFL_TRY(multiply(v, sums, v->vectors, NULL, err));
    else
        count_rows(v, sums);
    if (survey == VFL_SURVEY_BINS)
        VFL_TRY(
            multiply(v, sums + columns, v->guest ? v->vectors + v->told.rows : NULL, NULL, err));
    close_survey(v);
    if (vfl_has_data(v->party) && v->party->leader)
        VFL_TRY(vfl_dataset_take_survey(v->data, survey, sums, columns, v->told.mean_weight, err));
    return vfl_has_data(v->party) ? vfl_data_share_encoder(v->data, v->party, err) : VFL_OK;
}

/* What a party declares of its basis. */
typedef struct {
    double square; /* of the most that one person's labels can move its sums, rounded up */
    uint8_t digest[VFL_DIGEST_BYTES];
} declared;

static vfl_status declare(declared *out, surveying *v, vfl_error *err)
{
    const uint32_t *group = v->data->training_rows.group;
    double *squares = VFL_NEW(&v->arena, double, v->s.rows), person = 0, most = 0x1p-10;

    VFL_TRY(vfl_arena_check(&v->arena, err));
    for (size_t at = 0; at < v->s.start[v->s.sparse_columns]; at++)
        squares[v->s.row[at]] += v->s.value[at] * v->s.value[at];
    for (size_t i = 0; i < v->s.rows; i++) {
        person = (group != NULL && i > 0 && group[i] == group[i - 1] ? person : 0) +
                 sqrt(squares[i] + v->guest);
        most = fmax(most, person * person);
    }
    out->square = exp2(ceil(8 * log2(most)) / 8);
    VFL_TRY(vfl_data_digest(out->digest, &(vfl_encoded){v->s, v->data->training.target}, v->party,
                            err));
    /* Where the columns start counts too: an empty one moves the noise of those after it. */
    crypto_generichash(out->digest, sizeof out->digest, (const uint8_t *)v->s.start,
                       (v->s.sparse_columns + 1) * sizeof *v->s.start, out->digest,
                       sizeof out->digest);
    return VFL_OK;
}

/* The guest's leader draws it in units of 2^-VFL_FEATURE_BITS, and remembers that it has. */
static vfl_status draw_noise(int64_t *noise, size_t count, vfl_budget *budget, surveying *v,
                             const declared *all, vfl_error *err)
{
    const vfl_job *job = v->party->job;
    uint8_t seed[VFL_NOISE_SEED_BYTES], mark[16];
    double square = 0;
    vfl_cohort cohort;

    for (size_t p = VFL_GUEST; p < job->party_count; p++) {
        if (!(all[p].square > 0 && all[p].square < 0x1p40))
            return vfl_out_of_range(v->party, p, "sensitivity", err);
        square +=
            all[p].square * (v->told.classes > 2 ? 2 : 1); /* a label moves between two classes */
    }
    const uint64_t deviation = (uint64_t)ldexp(
        1.0001 * sqrt(square) * vfl_noise_deviation(job->privacy.epsilon, job->privacy.delta),
        VFL_FEATURE_BITS);
    budget->deviation = ldexp((double)deviation, -VFL_FEATURE_BITS);
    /* A resumed run has the same secret, and gets the same noise only for the very same sums. */
    crypto_generichash(seed, sizeof seed, (const uint8_t *)all, job->party_count * sizeof *all,
                       v->noise_secret, VFL_NOISE_SEED_BYTES);
    crypto_generichash(seed, sizeof seed, (const uint8_t *)&deviation, sizeof deviation, seed,
                       sizeof seed);
    vfl_noise_draw(noise, count, deviation, seed);
    crypto_generichash(mark, sizeof mark, NULL, 0, seed, sizeof seed);
    sodium_memzero(seed, sizeof seed);

    vfl_cohort_of(&cohort, v->data);
    sodium_bin2hex(cohort.noise, sizeof cohort.noise, mark, sizeof mark);
    cohort.epsilon = job->privacy.epsilon;
    cohort.delta = job->privacy.delta;
    return vfl_cohort_keep(budget, &cohort, job, err);
}

static double with_noise(double sum, int64_t noise)
{
    return ldexp((double)(vfl_to_fixed(sum, VFL_FEATURE_BITS) + noise), -VFL_FEATURE_BITS);
}

/* The noise is for the hosts' sums, the guest's, and the total. */
static vfl_status sum_outcome(surveying *v, double *out, double *sums, size_t outcome,
                              const int64_t *noise, vfl_error *err)
{
    vfl_party *party = v->party;
    const size_t hosts = vfl_columns_before(v->columns, party->job->party_count),
                 columns = v->s.sparse_columns;
    vfl_i128 *added = v->guest && party->leader ? VFL_NEW(&v->arena, vfl_i128, hosts) : NULL;
    double total = 0;

    VFL_TRY(vfl_arena_check(&v->arena, err));
    for (size_t j = 0; j < hosts && added != NULL; j++)
        added[j] = noise[j] * ((vfl_i128)1 << VFL_SHARE_BITS);
    for (size_t i = 0; i < v->told.rows && v->guest; i++)
        total += v->vectors[i] =
            vfl_labels_response(&v->data->labels, outcome, v->data->training.target.y[i]);
    VFL_TRY(multiply(v, sums + columns, v->vectors, added, err));
    if (!party->leader || !vfl_has_data(party))
        return VFL_OK;
    for (size_t j = 0; j < columns && v->guest; j++)
        sums[columns + j] = with_noise(sums[columns + j], noise[hosts + j]);
    total = fmin(fmax(with_noise(total, noise[hosts + columns]), 1), (double)v->told.rows - 1);
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "noisy-events", &total, 1, sizeof total, err));
    vfl_survey_reconcile(v->data->encoder, sums + columns, total);
    count_rows(v, sums);
    if (v->told.classes == 2)
        VFL_TRY(vfl_dataset_take_survey(v->data, VFL_SURVEY_BASIS, sums, columns, 1, err));
    if (v->guest)
        *out++ = total;
    vfl_survey_to_features(v->data->encoder, out, sums + columns, total);
    return VFL_OK;
}

static vfl_status take_with_noise(surveying *v, vfl_noisy_labels *out, vfl_budget *budget,
                                  vfl_error *err)
{
    vfl_party *party = v->party;
    declared all[VFL_MAX_PARTIES] = {0};

    VFL_TRY(open_survey(v, VFL_SURVEY_BASIS, err));
    const size_t outcomes = v->told.classes > 2 ? v->told.classes : 1,
                 each = vfl_columns_before(v->columns, party->job->party_count) +
                        v->s.sparse_columns + 1;
    const size_t features = vfl_has_data(party) ? vfl_dataset_columns(v->data) : 0;
    int64_t *noise = VFL_NEW(&v->arena, int64_t, (outcomes * each));
    double *sums = VFL_NEW(&v->arena, double, 2 * v->s.sparse_columns);
    out->sums = VFL_NEW(&v->data->arena, double, (outcomes * features + 1));
    if (v->arena.failed || out->sums == NULL)
        return vfl_no_memory(err);
    if (vfl_has_data(party))
        VFL_TRY(declare(&all[party->self], v, err));
    VFL_TRY(vfl_report(party, VFL_GUEST, "sensitivity", all, sizeof *all, err));
    if (v->guest && party->leader)
        VFL_TRY(draw_noise(noise, outcomes * each, budget, v, all, err));
    out->deviation = budget->deviation;
    VFL_TRY(vfl_share(party, "sensitivity", &out->deviation, 1, sizeof out->deviation, err));
    for (size_t k = 0; k < outcomes; k++)
        VFL_TRY(sum_outcome(v, out->sums + k * features, sums, k, noise + k * each, err));
    return vfl_has_data(party) ? vfl_data_share_encoder(v->data, party, err) : VFL_OK;
}

static vfl_status take_surveys(surveying *v, vfl_noisy_labels *out, vfl_budget *budget,
                               vfl_error *err)
{
    vfl_party *party = v->party;
    vfl_dataset *data = v->data;
    const vfl_stance guest = party->stances[VFL_GUEST];

    if (v->guest) {
        VFL_TRY(vfl_target_read(&data->training.target, &data->arena, data->table,
                                data->training_rows.rows, &data->labels, true, err));
        VFL_TRY(vfl_survey_vectors(&v->vectors, &v->arena, data, err));
        v->told.rows = data->training.target.rows;
        v->told.classes = data->labels.classes.count;
        v->told.mean_weight = vfl_target_weight(&data->training.target) / (double)v->told.rows;
    }
    VFL_TRY(
        vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "survey", &v->told, 1, sizeof v->told, err));
    if (v->told.rows == 0 || v->told.rows > UINT32_MAX || v->told.classes > VFL_MAX_CLASSES ||
        (vfl_has_data(party) && v->told.rows != data->training_rows.rows.count))
        return vfl_out_of_range(party, VFL_GUEST, "survey", err);
    v->shares = VFL_NEW(&v->arena, vfl_i128, (vfl_has_data(party) ? v->told.rows : 0));
    VFL_TRY(vfl_arena_check(&v->arena, err));
    if (guest.noisy)
        return take_with_noise(v, out, budget, err);
    if (guest.weighted && party->self >= VFL_FIRST_HOST)
        vfl_dataset_warn_of_unweighted(data);
    if (guest.weighted)
        VFL_TRY(take_exactly(v, VFL_SURVEY_MOMENTS, err));
    return vfl_any_bins(party) && v->told.classes == 2 ? take_exactly(v, VFL_SURVEY_BINS, err)
                                                       : VFL_OK;
}

vfl_status vfl_survey_all(vfl_noisy_labels *out, vfl_budget *budget, vfl_dataset *data,
                          vfl_party *party, const uint8_t *noise_secret, vfl_error *err)
{
    const vfl_stance guest = party->stances[VFL_GUEST];
    surveying v = {party, data, .guest = party->self == VFL_GUEST, .noise_secret = noise_secret};
    const vfl_status status = guest.weighted || guest.noisy || vfl_any_bins(party)
                                  ? take_surveys(&v, out, budget, err)
                                  : VFL_OK;

    close_survey(&v);
    vfl_arena_free(&v.arena);
    VFL_TRY(status);
    if (!vfl_has_data(party))
        return VFL_OK;
    const bool changed =
        guest.weighted || party->job->parties[party->self].encoding.binning == VFL_WOE;
    return changed || data->training.x.rows == 0 ? vfl_dataset_encode(data, true, err) : VFL_OK;
}
