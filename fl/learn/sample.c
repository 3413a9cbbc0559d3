#include "fl/learn/sample.h"

#include "core/dense/blas.h"
#include "core/dense/cholesky.h"
#include "core/privacy/exposure.h"

#include <math.h>
#include <sodium.h>
#include <string.h>

#define LEAST_ROWS 16384
#define FRACTION 32 /* of the rows, at first; at most a quarter */
#define MOST_COLUMNS 1000
#define LIKENESS 2.0 /* the most by which a direction's variance may differ */

/* One row from each of `rows` equal stretches. Rows that are people's come shuffled by person, so a
 * run from each shard's keeps them together. */
static void pick(uint32_t *index, size_t rows, const vfl_problem *problem)
{
    const vfl_job *job = problem->party->job;
    const vfl_span all = {0, problem->terms.rows};
    const uint64_t seed[randombytes_SEEDBYTES / 8] = {job->train.seed, rows, all.count};

    randombytes_buf_deterministic(index, rows * sizeof *index, (const uint8_t *)seed);
    for (size_t i = 0; i < rows; i++) {
        const vfl_span stretch = vfl_span_part(all, i, rows);
        index[i] = (uint32_t)(stretch.first + index[i] % stretch.count);
    }
    for (size_t shard = 0; shard < job->shards && problem->terms.grouped; shard++) {
        const vfl_span run = vfl_span_part((vfl_span){0, rows}, shard, job->shards);
        for (size_t i = 0; i < run.count; i++)
            index[run.first + i] = (uint32_t)(vfl_span_part(all, shard, job->shards).first + i);
    }
}

static vfl_status compare(bool *alike, const vfl_sample_rows *sample, vfl_arena *arena,
                          const double *gram, vfl_error *err)
{
    const size_t size = vfl_matrix_columns(&sample->x);
    double *ours = VFL_NEW(arena, double, (size * size)),
           *whole = VFL_NEW(arena, double, (size * size)), *ratios = VFL_NEW(arena, double, size);

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(vfl_dense_gram(sample->dense, ours, NULL, err));
    for (size_t at = 0; at < size * size; at++) {
        const double ridge = at % (size + 1) == 0 ? 1e-9 : 0; /* for collinear columns */
        ours[at] = ours[at] / (double)sample->rows + ridge;
        whole[at] = gram[at] + ridge;
    }
    *alike = size == 0 || (LAPACKE_dsygv(LAPACK_COL_MAJOR, 1, 'N', 'L', (lapack_int)size, ours,
                                         (lapack_int)size, whole, (lapack_int)size, ratios) == 0 &&
                           ratios[0] > 1 / LIKENESS && ratios[size - 1] < LIKENESS);
    return VFL_OK;
}

/* Whether the sample will do for us. */
static vfl_status judge(bool *sound, const vfl_sample_rows *sample, const vfl_problem *problem,
                        const double *gram, vfl_error *err)
{
    vfl_arena arena = {0};
    size_t singled_out = 0;
    double *weights = problem->guest && problem->responses->weight != NULL
                          ? VFL_NEW(&arena, double, sample->rows)
                          : NULL;
    vfl_status status = compare(sound, sample, &arena, gram, err);

    for (size_t i = 0; i < sample->rows && weights != NULL; i++)
        weights[i] = problem->responses->weight[sample->subset.index[i]];
    if (status == VFL_OK && *sound)
        status = vfl_rows_singled_out(&singled_out, &sample->x, (vfl_span){0, sample->rows},
                                      weights, err);
    *sound &= singled_out == 0;
    /* Where a term's factor holds the label, the sample's sums do too. */
    const vfl_span all = {0, problem->terms.rows};
    const double bits = !problem->guest
                            ? 0
                            : (problem->form.terms[problem->form.count - 1].a1 != 0
                                   ? vfl_label_entropy(problem->data, all)
                                   : 1) *
                                  (double)vfl_placed_people(problem->data->training_rows, all) /
                                  (double)all.count;
    for (size_t host = VFL_FIRST_HOST; host < problem->party->job->party_count && problem->guest;
         host++)
        *sound &= bits * vfl_effective_rows(weights, (vfl_span){0, sample->rows}) >=
                  VFL_BITS_A_COLUMN * (double)problem->terms.columns[host];
    vfl_arena_free(&arena);
    return status;
}

static vfl_status try_size(bool *sound, vfl_sample_rows *out, vfl_problem *problem,
                           const double *gram, vfl_error *err)
{
    vfl_party *party = problem->party;
    const vfl_span ours = vfl_party_rows(party, (vfl_span){0, problem->terms.rows});
    uint32_t *index = VFL_NEW(&problem->arena, uint32_t, out->rows);
    uint8_t votes[VFL_MAX_PARTIES];

    VFL_TRY(vfl_arena_check(&problem->arena, err));
    pick(index, out->rows, problem);
    out->subset = (vfl_subset){.x = &out->x, .index = index};
    for (size_t i = 0; i < out->rows; i++) {
        out->subset.span.first += index[i] < ours.first;
        out->subset.span.count += vfl_span_holds(ours, index[i]);
    }
    if (vfl_has_data(party)) {
        if (!vfl_matrix_select(&out->x, &problem->data->training.x, index, out->rows))
            return vfl_no_memory(err);
        VFL_TRY(vfl_dense_open(&out->dense, VFL_CPU, &out->x, err));
    }
    if (party->leader) {
        if (vfl_has_data(party))
            VFL_TRY(judge(sound, out, problem, gram, err));
        memset(votes, *sound, sizeof votes);
        VFL_TRY(vfl_report(party, VFL_GUEST, "sample-verdict", votes, 1, err));
        votes[0] = memchr(votes, 0, sizeof votes) == NULL;
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "sample-verdict", votes, 1, 1, err));
    }
    VFL_TRY(vfl_share(party, "sample-verdict", votes, 1, 1, err));
    *sound = votes[0];
    return VFL_OK;
}

vfl_status vfl_sample_draw(vfl_sample_rows *out, vfl_problem *problem, const double *gram,
                           vfl_error *err)
{
    const size_t all = problem->terms.rows;

    *out = (vfl_sample_rows){0};
    if (vfl_columns_before(problem->terms.columns, problem->party->job->party_count) > MOST_COLUMNS)
        return VFL_OK;
    for (size_t rows = vfl_max(LEAST_ROWS, all / FRACTION); rows <= all / 4; rows *= 2) {
        bool sound = false;
        out->rows = rows;
        VFL_TRY(try_size(&sound, out, problem, gram, err));
        if (sound)
            break;
        vfl_sample_free(out);
    }
    return VFL_OK;
}

void vfl_sample_free(vfl_sample_rows *sample)
{
    vfl_dense_close(sample->dense);
    vfl_matrix_free(&sample->x);
    *sample = (vfl_sample_rows){0};
}
