/* Everything that a data party does once, between the terms and the first pass. */
#include "core/solver/vector.h"
#include "fl/protocol/keys.h"
#include "fl/protocol/sweep.h"
#include "fl/train/trainer.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#define TYPICAL_PASSES 20

/* Thresholding needs a metric with no flat direction, and any such metric gives the same answer. */
#define L1_RIDGE 1e-4

static vfl_status allocate(vfl_trainer *trainer, size_t rows, size_t chunk, vfl_error *err)
{
    const vfl_problem *problem = &trainer->problem;
    vfl_arena *arena = &trainer->party->arena;
    const size_t lanes = problem->lanes;
    const size_t size = lanes * trainer->columns;
    const size_t group =
        vfl_min(lanes, vfl_lanes_capacity(problem->gradient, problem->job->key_bits));

    trainer->w = VFL_NEW(arena, double, size);
    trainer->gradient = VFL_NEW(arena, double, size);
    trainer->anchors = VFL_NEW(arena, double, (problem->batches * size));
    trainer->products = VFL_NEW(arena, vfl_product *, problem->batches);
    trainer->active = VFL_NEW(arena, uint8_t, lanes);
    trainer->states = VFL_NEW(arena, uint8_t, lanes);
    trainer->loss_shares = VFL_NEW(arena, vfl_u128, lanes);
    trainer->objective = VFL_NEW(arena, double, lanes);
    trainer->bases = VFL_NEW(arena, vfl_basis, lanes);
    trainer->history = VFL_NEW(
        arena, double, (problem->job->train.max_passes * vfl_plan_candidates(&problem->plan)));
    trainer->scores = VFL_NEW(arena, double, (group * rows));
    trainer->sums = VFL_NEW(arena, double, (group * trainer->columns));
    trainer->values = VFL_NEW(arena, vfl_i128, (group * chunk));
    trainer->row_losses =
        VFL_NEW(arena, vfl_i128, (vfl_problem_sweeps_loss(problem) ? group * rows : chunk));
    trainer->plain =
        VFL_NEW(arena, uint64_t, (vfl_max(chunk, trainer->columns) * problem->job->key_bits / 64));
    trainer->factors = VFL_NEW(arena, uint64_t, (problem->sharing == VFL_BY_PRODUCT ? rows : 0));
    return vfl_arena_check(arena, err);
}

static int compare_features(const void *a, const void *b)
{
    return strcmp((*(const vfl_feature *const *)a)->name, (*(const vfl_feature *const *)b)->name);
}

static bool same_outcomes(const vfl_labels *a, const vfl_labels *b)
{
    if (a->family != b->family || a->classes.count != b->classes.count)
        return false;
    for (size_t k = 0; k < a->classes.count; k++)
        if (strcmp(a->classes.items[k], b->classes.items[k]) != 0)
            return false;
    return true;
}

/* Features are matched by name, and keep their effect on the raw scale. New ones start at 0. */
static vfl_status start_from(vfl_trainer *trainer, const vfl_model *saved, vfl_error *err)
{
    const vfl_feature *old = NULL;
    const vfl_feature *now = NULL;
    const size_t old_count = vfl_encoder_features(saved->encoder, &old);
    const size_t count = vfl_encoder_features(trainer->data.encoder, &now);
    const size_t skip = trainer->guest;
    const vfl_feature **sorted = VFL_NEW(&trainer->party->arena, const vfl_feature *, old_count);

    VFL_TRY(vfl_arena_check(&trainer->party->arena, err));
    if (saved->guest != trainer->guest || !same_outcomes(&saved->labels, &trainer->data.labels))
        return vfl_fail(err, VFL_EINPUT, "the model in train.warm_start has another %s",
                        saved->labels.family != trainer->data.labels.family ? "family"
                                                                            : "set of classes");
    for (size_t j = 0; j < old_count; j++)
        sorted[j] = &old[j];
    qsort(sorted, old_count, sizeof(const vfl_feature *), compare_features);

    for (size_t lane = 0; lane < trainer->problem.lanes; lane++) {
        const size_t outcome = vfl_problem_lane(&trainer->problem, lane).outcome;
        const double *from = saved->w + outcome * vfl_model_columns(saved);
        double *w = vfl_lane_row(trainer, trainer->w, lane);

        memcpy(w, from, skip * sizeof *w);
        for (size_t j = 0; j < count; j++) {
            const vfl_feature *wanted = &now[j];
            const vfl_feature **found =
                bsearch(&wanted, sorted, old_count, sizeof(const vfl_feature *), compare_features);
            if (found == NULL)
                continue;
            const double raw = from[skip + (size_t)(*found - old)] / (*found)->scale;
            w[skip + j] = raw * now[j].scale;
            if (trainer->guest)
                w[0] += raw * (now[j].mean - (*found)->mean);
        }
        vfl_working_coefficients(trainer, w);
    }
    return VFL_OK;
}

static vfl_status set_start(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    vfl_model saved = {0};

    memset(trainer->active, 1, trainer->problem.lanes);
    for (size_t lane = 0; trainer->guest && lane < trainer->problem.lanes; lane++)
        vfl_lane_row(trainer, trainer->w, lane)[0] = trainer->lane_labels[lane].intercept;
    if (party->job->train.warm_start == NULL || !party->leader)
        return VFL_OK;
    VFL_TRY(vfl_model_read(&saved, &party->arena, party->job->train.warm_start, party->name, err));
    const vfl_status status = start_from(trainer, &saved, err);
    vfl_encoder_free(saved.encoder);
    return status;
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

static vfl_status digest_data(vfl_trainer *trainer, vfl_error *err)
{
    const vfl_matrix *x = &trainer->data.training.x;
    const vfl_target *target = &trainer->data.training.target;
    const size_t stored = x->sparse_columns > 0 ? x->start[x->sparse_columns] : 0;
    uint8_t *digest = trainer->checkpoint.data_digest;
    uint8_t leaders[VFL_DIGEST_BYTES];

    absorb(digest, x->dense, x->rows * x->dense_columns * sizeof *x->dense);
    absorb(digest, x->row, stored * sizeof *x->row);
    absorb(digest, x->value, stored * sizeof *x->value);
    absorb(digest, target->y, target->rows * sizeof *target->y);
    absorb(digest, target->weight, target->rows * sizeof *target->weight);
    absorb(digest, target->offset, target->rows * sizeof *target->offset);

    memcpy(leaders, digest, sizeof leaders);
    VFL_TRY(vfl_share(trainer->party, "data-digest", leaders, 1, sizeof leaders, err));
    if (memcmp(leaders, digest, sizeof leaders) != 0)
        return vfl_fail(err, VFL_EINPUT, "the shards of %s read different files",
                        trainer->party->name);
    return VFL_OK;
}

vfl_status vfl_prepare(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    const vfl_problem *problem = &trainer->problem;
    const vfl_span rows = vfl_party_rows(party, (vfl_span){0, problem->terms.rows});
    const size_t longest = rows.count + 1; /* rounding may give a batch's part a row more */
    const size_t chunk = vfl_chunk((vfl_span){0, longest}, 0).count;
    const size_t passes = vfl_min(TYPICAL_PASSES, party->job->train.max_passes + 1);

    vfl_dense_close(trainer->data.dense);
    trainer->data.dense = NULL;
    VFL_TRY(vfl_dense_open(&trainer->data.dense, &party->device, &trainer->data.training.x, err));
    VFL_TRY(allocate(trainer, longest, chunk, err));
    VFL_TRY(set_start(trainer, err));
    randombytes_buf(trainer->basis_seed, sizeof trainer->basis_seed);
    trainer->checkpoint.party = party;
    trainer->checkpoint.run = problem->terms.run;
    VFL_TRY(digest_data(trainer, err));

    VFL_TRY(vfl_start_cipher(party, passes * rows.count, vfl_max(chunk, trainer->columns), err));
    for (size_t batch = 0; batch < problem->batches; batch++) {
        const vfl_span ours = vfl_party_rows(party, vfl_problem_batch(problem, batch));
        VFL_TRY(vfl_product_new(&trainer->products[batch], party->cipher, &trainer->data.training.x,
                                ours.first, ours.count, err));
    }
    return VFL_OK;
}

vfl_status vfl_need_basis(vfl_trainer *trainer, size_t lane, vfl_error *err)
{
    vfl_arena *arena = &trainer->party->arena;
    const size_t size = trainer->columns;
    const vfl_lane penalties = vfl_problem_lane(&trainer->problem, lane);

    if (trainer->bases[lane].map != NULL)
        return VFL_OK;
    if (trainer->gram == NULL) {
        trainer->gram = VFL_NEW(arena, double, (size * size));
        VFL_TRY(vfl_arena_check(arena, err));
        VFL_TRY(vfl_dense_gram(trainer->data.dense, trainer->gram, NULL, err));
        vfl_scale(trainer->gram, 1 / (double)trainer->problem.terms.rows, trainer->gram,
                  size * size);
    }

    const double variance = trainer->lane_terms[lane].variance;
    return vfl_basis_make(&trainer->bases[lane], arena, trainer->gram, size, trainer->guest,
                          variance, penalties.l2 + (penalties.l1 > 0 ? L1_RIDGE * variance : 0),
                          trainer->basis_seed, lane, err);
}
