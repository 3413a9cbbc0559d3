#include "fl/learn/label_noise.h"

#include "core/dense/sparse.h"
#include "core/privacy/noise.h"
#include "core/solver/vector.h"
#include "fl/privacy/ledger.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

/* X and M are rounded apart, so X = S M only to the features' last place. A second, small noise on
 * every served sum hides the difference, and the margin on the deviation pays for that. */
#define ROUNDING_NOISE 0x1p-6
#define MARGIN 1.0001
#define MOST_DEVIATION 0x1p22 /* keeps the noise within what a product can take */

/* Draws in units of the features' last place. A resumed run has the same secret, and gets the same
 * noise only if `digest` shows that it is added to the very same sums. `mark` names the draw. */
static vfl_status draw(double *out, uint8_t mark[VFL_NOISE_MARK_BYTES], size_t count,
                       double deviation, const uint8_t *secret, uint8_t digest[VFL_DIGEST_BYTES],
                       vfl_error *err)
{
    const uint64_t terms[] = {count, (uint64_t)ceil(ldexp(deviation, VFL_FEATURE_BITS))};
    int64_t *draws = calloc(count, sizeof *draws);
    uint8_t seed[VFL_NOISE_SEED_BYTES];

    if (draws == NULL)
        return vfl_no_memory(err);
    vfl_digest_bytes(digest, terms, sizeof terms);
    crypto_generichash(seed, sizeof seed, digest, VFL_DIGEST_BYTES, secret, VFL_NOISE_SEED_BYTES);
    vfl_noise_draw(draws, count, terms[1], seed);
    crypto_generichash(mark, VFL_NOISE_MARK_BYTES, NULL, 0, seed, sizeof seed);
    for (size_t i = 0; i < count; i++)
        out[i] = ldexp((double)draws[i], -VFL_FEATURE_BITS);
    sodium_memzero(seed, sizeof seed);
    sodium_memzero(draws, count * sizeof *draws);
    free(draws);
    return VFL_OK;
}

static double sum_labels(const vfl_dataset *data, size_t outcome)
{
    double sum = 0;

    for (size_t i = 0; i < data->training.target.rows; i++)
        sum += vfl_labels_response(&data->labels, outcome, data->training.target.y[i]);
    return sum;
}

/* The exact sum is put on the noise's grid first, or its last places would show through. */
static double with_noise(double sum, double noise)
{
    return ldexp(rint(ldexp(sum, VFL_FEATURE_BITS)), -VFL_FEATURE_BITS) + noise;
}

vfl_status vfl_draw_label_noise(vfl_problem *problem, vfl_error *err)
{
    const vfl_job *job = vfl_problem_job(problem);
    const vfl_target *target = &problem->data->training.target;
    const size_t outcomes = vfl_labels_outcomes(&problem->data->labels);
    vfl_noisy_labels *noisy = &problem->noisy;
    uint8_t digest[VFL_DIGEST_BYTES] = {0}, mark[VFL_NOISE_MARK_BYTES];
    double square = 0;

    noisy->width = 1;
    for (size_t party = job->party_count - 1; party >= VFL_GUEST; party--) {
        const vfl_sensitivity *declared = &problem->statistics[party].sensitivity;
        noisy->first[party] = noisy->width;
        noisy->width += declared->width;
        square += declared->square;
        vfl_digest_bytes(digest, declared, sizeof *declared);
    }
    vfl_digest_bytes(digest, target->y, target->rows * sizeof *target->y);
    vfl_digest_bytes(digest, problem->training.cover.position, target->rows * sizeof(uint32_t));
    if (outcomes > 1)
        square *= 2; /* a label leaves one class and joins another */
    noisy->deviation = problem->budget.deviation =
        MARGIN * sqrt(square) * vfl_noise_deviation(job->privacy.epsilon, job->privacy.delta);
    if (noisy->deviation > MOST_DEVIATION)
        return vfl_fail(err, VFL_EINPUT,
                        "one person's rows can move the sums by %.3g, so privacy.label_epsilon "
                        "needs noise of deviation %.3g, which would leave nothing to fit. Use "
                        "\"bins\", or raise it",
                        sqrt(square), noisy->deviation);

    noisy->draws = VFL_NEW(&problem->arena, double, (outcomes * noisy->width));
    VFL_TRY(vfl_arena_check(&problem->arena, err));
    VFL_TRY(draw(noisy->draws, mark, outcomes * noisy->width, noisy->deviation,
                 problem->noise_secret, digest, err));
    /* With no events, or nothing else, the intercept would have no optimum. */
    for (size_t k = 0; k < outcomes; k++) {
        const double total = sum_labels(problem->data, k);
        double *noise = &noisy->draws[k * noisy->width];
        *noise = fmin(fmax(with_noise(total, *noise), 1), (double)target->rows - 1) - total;
    }
    return vfl_ledger_spend(&problem->budget, job, mark, err);
}

/* Noise goes to a column's bins that have rows, and is then spread so that they add up to `total`.
 */
static void add_to_column(vfl_bin_counts counts, const double *noise, double total)
{
    double excess = -total, used = 0;

    for (size_t bin = 0; bin < counts.bins; bin++) {
        if (counts.weights[bin] < 0.5)
            continue;
        counts.events[bin] = with_noise(counts.events[bin], noise[bin]);
        excess += counts.events[bin];
        used++;
    }
    for (size_t bin = 0; bin < counts.bins; bin++)
        counts.events[bin] = counts.weights[bin] < 0.5 ? 0 : counts.events[bin] - excess / used;
}

void vfl_add_noise_to_counts(vfl_problem *problem)
{
    const vfl_noisy_labels *noisy = &problem->noisy;
    const double total = with_noise(sum_labels(problem->data, 0) + noisy->draws[0], 0);

    for (size_t party = VFL_GUEST; party < vfl_problem_job(problem)->party_count; party++) {
        const vfl_party_statistics *bin_statistics = &problem->statistics[party];
        const double *noise = noisy->draws + noisy->first[party];
        vfl_bin_counts counts = bin_statistics->counts;
        for (size_t c = 0; c < bin_statistics->columns; c++) {
            counts.bins = bin_statistics->outlines[c].bins;
            add_to_column(counts, noise, total);
            counts.weights += counts.bins;
            counts.events += counts.bins;
            noise += bin_statistics->outlines[c].basis;
        }
    }
}

/* Add X'y + M'e to `sums`, which are by served column. `own_map` is the guest's M. */
static vfl_status sum_outcome(double *sums, vfl_problem *problem, vfl_arena *scratch,
                              const vfl_matrix *own_map, size_t outcome, vfl_error *err)
{
    const vfl_target *target = &problem->shown.target;
    const double *noise = problem->noisy.draws + outcome * problem->noisy.width;
    const size_t own = problem->blocks[VFL_GUEST].served;
    double *labels = VFL_NEW(scratch, double, problem->rows), *exact = NULL, *hosts = NULL;
    double *guests = VFL_NEW(scratch, double, own);

    VFL_TRY(vfl_arena_check(scratch, err));
    for (size_t i = 0; i < problem->rows; i++)
        if (target->weight == NULL || target->weight[i] > 0)
            labels[i] = vfl_labels_response(&problem->data->labels, outcome, target->y[i]);
    VFL_TRY(vfl_sum_design(&exact, scratch, problem->session, VFL_TRAINING, labels, err));
    VFL_TRY(vfl_sum_design(&hosts, scratch, problem->session, VFL_FOR_STATISTICS, noise, err));
    guests[0] = noise[0];
    vfl_sparse_correlate(own_map, guests + 1, noise, 0);
    vfl_add_scaled(exact, 1, guests, own);
    vfl_add_scaled(exact + own, 1, hosts, problem->served - own);
    for (size_t j = 0; j < problem->served; j++)
        sums[j] = with_noise(exact[j], sums[j]);
    return VFL_OK;
}

static vfl_status find_sums(vfl_problem *problem, vfl_arena *scratch, const vfl_matrix *own_map,
                            const vfl_matrix *none, vfl_error *err)
{
    vfl_session *session = problem->session;
    vfl_noisy_labels *noisy = &problem->noisy;
    const size_t count = problem->outcomes * problem->served;
    double *served = VFL_NEW(scratch, double, count);
    uint8_t digest[VFL_DIGEST_BYTES], mark[VFL_NOISE_MARK_BYTES];

    noisy->sums = VFL_NEW(&problem->arena, double, (problem->outcomes * problem->size));
    if (scratch->failed || noisy->sums == NULL)
        return vfl_no_memory(err);
    memcpy(digest, problem->digest, sizeof digest);
    vfl_digest_bytes(digest, &problem->asked, sizeof problem->asked);
    VFL_TRY(draw(served, mark, count, ROUNDING_NOISE * noisy->deviation, problem->noise_secret,
                 digest, err));

    VFL_TRY(vfl_ask_noise_maps(session->party, none->rows, noisy->first, err));
    VFL_TRY(vfl_open_statistics(session, none, false, err));
    for (size_t host = VFL_FIRST_HOST; host < vfl_problem_job(problem)->party_count; host++)
        if (session->designs[VFL_FOR_STATISTICS].blocks[host].columns !=
            problem->blocks[host].served)
            return vfl_out_of_range(session->party, host, "column-counts", err);
    for (size_t k = 0; k < problem->outcomes; k++) {
        double *sums = served + k * problem->served;
        VFL_TRY(sum_outcome(sums, problem, scratch, own_map, k, err));
        /* If the noise left no events, or nothing else, the intercept would have no optimum. */
        sums[0] = fmin(fmax(sums[0], 1), (double)problem->training.cover.used - 1);
        vfl_from_served_sums(problem, noisy->sums + k * problem->size, sums);
    }
    return VFL_OK;
}

vfl_status vfl_find_noisy_sums(vfl_problem *problem, vfl_error *err)
{
    const vfl_noisy_labels *noisy = &problem->noisy;
    const vfl_matrix none = {.rows = noisy->first[VFL_GUEST]};
    vfl_arena scratch = {0};
    vfl_matrix own_map;
    vfl_status status = vfl_statistics_to_features(&own_map, problem->data->encoder,
                                                   noisy->first[VFL_GUEST], noisy->width, err);

    if (status == VFL_OK)
        status = find_sums(problem, &scratch, &own_map, &none, err);
    vfl_design_close(&problem->session->designs[VFL_FOR_STATISTICS]);
    vfl_matrix_free(&own_map);
    vfl_arena_free(&scratch);
    return status;
}
