#include "fl/mpc/sample.h"

#include "core/dense/blas.h"
#include "core/dense/indicators.h"

#include <sodium.h>
#include <string.h>

#define LIKENESS 2.0 /* the most by which a direction's variance may differ */
#define RIDGE 1e-9   /* for collinear columns */

/* One row from each of many equal stretches. Rows that are people's come shuffled by person, so the
 * first of them are a sample that keeps each person's together. */
static void pick(vfl_design *design, bool grouped)
{
    const size_t rows = design->sample.rows;
    const uint64_t seed[randombytes_SEEDBYTES / 8] = {design->party->job->train.seed, rows,
                                                      design->rows};
    uint32_t *index = design->sample.index;

    randombytes_buf_deterministic(index, rows * sizeof *index, (const uint8_t *)seed);
    for (size_t i = 0; i < rows; i++) {
        const vfl_span stretch = vfl_span_part((vfl_span){0, design->rows}, i, rows);
        index[i] = (uint32_t)(grouped ? i : stretch.first + index[i] % stretch.count);
    }
}

static vfl_status compare(bool *alike, vfl_design *design, vfl_arena *arena, vfl_error *err)
{
    const size_t size = vfl_matrix_columns(design->own.x);
    double *whole = VFL_NEW(arena, double, (size * size)), *ratios = VFL_NEW(arena, double, size);
    double *sampled = NULL;
    const double *gram = NULL;

    VFL_TRY(vfl_design_gram(&gram, design, err));
    VFL_TRY(vfl_mean_gram(&sampled, arena, &design->sample.x, err));
    memcpy(whole, gram, size * size * sizeof *whole);
    for (size_t j = 0; j < size; j++) {
        sampled[j * size + j] += RIDGE;
        whole[j * size + j] += RIDGE;
    }
    *alike = size == 0 || (LAPACKE_dsygv(LAPACK_COL_MAJOR, 1, 'N', 'L', (lapack_int)size, sampled,
                                         (lapack_int)size, whole, (lapack_int)size, ratios) == 0 &&
                           ratios[0] > 1 / LIKENESS && ratios[size - 1] < LIKENESS);
    return VFL_OK;
}

static vfl_status judge(bool *alike, vfl_design *design, vfl_error *err)
{
    vfl_arena arena = {0};

    vfl_matrix_free(&design->sample.x);
    if (!vfl_indicators_select(&design->sample.x, design->own.x, design->sample.index,
                               design->sample.rows))
        return vfl_no_memory(err);
    const vfl_status status = compare(alike, design, &arena, err);
    vfl_arena_free(&arena);
    return status;
}

static vfl_status draw(bool *alike, vfl_session *session, const vfl_request *request,
                       vfl_error *err)
{
    vfl_party *party = session->party;
    vfl_design *design = &session->designs[VFL_TRAINING];
    uint8_t votes[VFL_MAX_PARTIES];

    if (request->count == 0 || request->count > design->rows / 2)
        return vfl_bad_request(party, err);
    vfl_session_forget_rows(session);
    design->sample.rows = request->count;
    design->tested.range = 0;
    design->sample.index = VFL_NEW(&design->arena, uint32_t, request->count);
    VFL_TRY(vfl_arena_check(&design->arena, err));
    pick(design, request->options & VFL_GROUPED);
    if (!vfl_has_data(party))
        return VFL_OK;
    VFL_TRY(judge(alike, design, err));
    memset(votes, *alike, sizeof votes);
    VFL_TRY(vfl_gather_to(party, VFL_GUEST, "sample-verdict", votes, 1, err));
    *alike = memchr(votes, 0, sizeof votes) == NULL;
    return VFL_OK;
}

vfl_status vfl_ask_sample(bool *alike, vfl_session *session, size_t rows, vfl_error *err)
{
    const vfl_request request = {
        .kind = VFL_ASK_SAMPLE,
        .options = session->designs[VFL_TRAINING].own.group != NULL ? VFL_GROUPED : 0,
        .count = rows};

    VFL_TRY(vfl_request_send(session->party, &request, err));
    return draw(alike, session, &request, err);
}

vfl_status vfl_answer_sample(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    bool alike = false;

    return draw(&alike, session, request, err);
}
