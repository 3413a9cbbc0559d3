/* Every exchange of fl/mpc, on both schemes, against plaintext arithmetic and against its budget of
 * bytes. A test's index is 0 with an arbiter and 1 between two parties, unless it has a table of
 * cases. VFL_TEST_VERBOSE=1 prints the bytes. */
#include "core/solver/vector.h"
#include "fl/mpc/curvature.h"
#include "fl/mpc/lattice/exchange.h"
#include "fl/mpc/link.h"
#include "fl/mpc/range.h"
#include "fl/mpc/ranks.h"
#include "fl/mpc/sample.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/slice_losses.h"
#include "fl/mpc/sums.h"
#include "tests/support/federation.h"
#include "tests/support/harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define ROWS 128    /* one block of transfers */
#define MOST 16     /* columns, in all but the widest case */
#define FRAMES 2500 /* bytes that an exchange may spend on its requests and on framing */
#define CIPHERTEXT 256

typedef test_federation federation;

static const test_host closed = {.dense = 3, .closed = true}, opened = {.dense = 1, .sparse = 2};

static vfl_cipher_kind cipher; /* of the running test */

/* With an arbiter, there is also a second host. */
static test_plan plan_of(int two_party, test_host first, test_host second)
{
    test_plan plan = {.two_party = two_party,
                      .rows = ROWS,
                      .hosts = {first},
                      .layout = VFL_LAYOUT_FEATURES,
                      .cipher = cipher};

    if (!two_party)
        plan.hosts[1] = second;
    return plan;
}

static uint64_t settle(federation *f)
{
    uint64_t bytes = 0;

    OK(test_settle(f, &bytes, &test_err));
    return bytes;
}

static federation *start(test_plan plan, size_t batches, uint32_t options)
{
    federation *f = test_federate(plan);

    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, batches, options), &test_err));
    settle(f);
    return f;
}

static void finish(federation *f)
{
    OK(test_disband(f, VFL_OK, &test_err));
}

/* What was sent since the parties last settled is from `least` to `most` bytes, and framing. */
static void assert_bytes_within(federation *f, const char *what, size_t least, size_t most)
{
    const size_t bytes = settle(f);

    if (getenv("VFL_TEST_VERBOSE") != NULL)
        printf("%s, %s: %zu bytes\n", what, f->plan.two_party ? "two parties" : "arbiter", bytes);
    if (cipher == VFL_CIPHER_LATTICE) /* on so few rows, its ciphertexts are nearly empty */
        return;
    ck_assert_msg(bytes >= least && bytes <= most + FRAMES, "%s: %zu bytes, not %zu to %zu", what,
                  bytes, least, most);
}

static void assert_bytes(federation *f, const char *what, size_t bytes)
{
    assert_bytes_within(f, what, bytes, bytes);
}

/* A budget is in kilobytes, with an arbiter and between two parties. The GPU's test draws other
 * rows, whose range may be wider. */
static void assert_budget(federation *f, const char *what, size_t arbiter, size_t two_party)
{
    const size_t unit = f->plan.on_gpu ? 2000 : 1000;

    assert_bytes_within(f, what, 0, unit * (f->plan.two_party ? two_party : arbiter));
}

#define assert_near(actual, expected, tolerance)                                                   \
    ck_assert_msg(fabs((actual) - (expected)) <= (tolerance), "%s is %.12g, not %.12g within %g",  \
                  #actual, actual, expected, tolerance)

/* ---- Plaintext ---- */

static size_t columns_of(const federation *f, size_t party)
{
    return vfl_matrix_columns(&f->x[party]);
}

static size_t columns_before(const federation *f, size_t party)
{
    return vfl_columns_before(&f->guest->designs[VFL_TRAINING], party);
}

static size_t all_columns(const federation *f)
{
    return columns_before(f, f->parties);
}

static bool is_closed(const federation *f, size_t party)
{
    return party != VFL_GUEST && f->plan.hosts[party - VFL_FIRST_HOST].closed;
}

/* In all the parties' columns, side by side. */
static double cell(const federation *f, size_t row, size_t column)
{
    size_t party = VFL_GUEST;

    for (; column >= columns_of(f, party); party++)
        column -= columns_of(f, party);
    return f->cells[party][column * f->plan.rows + row];
}

/* The hosts' summed score of one of the session's rows. */
static double score(const federation *f, const double *v, size_t i)
{
    const size_t first = columns_of(f, VFL_GUEST), row = vfl_subset_row(&f->guest->rows, i);
    double sum = 0;

    for (size_t j = first; j < all_columns(f); j++)
        sum += cell(f, row, j) * v[j - first];
    return sum;
}

static size_t session_rows(const federation *f)
{
    return f->guest->rows.span.count;
}

static double largest_score(const federation *f, const double *v)
{
    double largest = 0;

    for (size_t i = 0; i < session_rows(f); i++)
        largest = fmax(largest, fabs(score(f, v, i)));
    return largest;
}

/* They are multiples of 2^-20, which no exchange rounds. */
static double *normals(federation *f, size_t count, double size)
{
    double *numbers = test_numbers(f, count);

    for (size_t i = 0; i < count; i++)
        numbers[i] = ldexp(rint(ldexp(size * test_normal(), 20)), -20);
    return numbers;
}

/* What the parties' shares add up to, once they have settled. */
static double shared_score(const federation *f, size_t i)
{
    const vfl_session *partner = &f->sessions[f->guest->party->partner];

    return ldexp((double)(f->guest->scores[i] + partner->scores[i]), -VFL_SHARE_BITS);
}

static double shared_link(const federation *f, size_t i, bool loss)
{
    vfl_u128 sum = 0;

    for (const vfl_session *s = f->guest; s < f->sessions + f->parties; s++)
        sum += (vfl_u128)(loss ? s->losses[i] : s->values[i]);
    return ldexp((double)(vfl_i128)sum, -VFL_SHARE_BITS);
}

/* ---- Scores ---- */

static double *ask_scores(federation *f, uint32_t part, double size)
{
    double *v = normals(f, all_columns(f), size);

    OK(vfl_ask_scores(f->guest, VFL_TRAINING, part, v, &test_err));
    return v;
}

static void assert_scores(federation *f, const double *v)
{
    settle(f);
    for (size_t i = 0; i < session_rows(f); i++)
        assert_near(shared_score(f, i), score(f, v, i), 1e-8);
}

static void check_scores(test_plan plan)
{
    federation *f = start(plan, 3, 0);
    bool alike = false;

    assert_scores(f, ask_scores(f, VFL_ALL_ROWS, 1));
    for (uint32_t batch = 0; batch < 3; batch++) {
        assert_scores(f, ask_scores(f, batch, pow(100, batch) / 100));
        ck_assert_uint_eq(f->guest->rows.span.first,
                          vfl_span_part((vfl_span){0, ROWS}, batch, 3).first);
    }
    OK(vfl_ask_sample(&alike, f->guest, ROWS / 2, &test_err));
    assert_scores(f, ask_scores(f, VFL_THE_SAMPLE, 1));
    ck_assert_uint_eq(session_rows(f), ROWS / 2);

    double *v = normals(f, all_columns(f), 1);
    OK(vfl_ask_design(f->guest, test_design(f, VFL_VALIDATION, 1, 0), &test_err));
    OK(vfl_ask_scores(f->guest, VFL_VALIDATION, VFL_ALL_ROWS, v, &test_err));
    assert_scores(f, v);
    finish(f);
}

START_TEST(scores_of_every_part)
{
    check_scores(plan_of(_i, closed, opened));
    check_scores(plan_of(_i, opened, (test_host){0}));
}
END_TEST

/* An entry of a party's B'B. */
static double penalty_entry(const federation *f, size_t party, size_t j, size_t k)
{
    const size_t size = columns_of(f, party);
    double sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += f->basis[party][i * size + j] * f->basis[party][i * size + k];
    return sum;
}

/* The penalty rows, which are dense, start in a ciphertext of sparse rows. */
START_TEST(scores_of_a_sparse_host)
{
    test_plan plan = plan_of(true, (test_host){.dense = 2, .sparse = 10, .closed = true}, opened);

    plan.rare = true;
    check_scores(plan);
    federation *f = start(plan, 1, 0);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 1);
    settle(f);
    for (size_t j = 0; j < 12; j++) {
        double expected = 0;
        for (size_t k = 0; k < 12; k++)
            expected += penalty_entry(f, VFL_FIRST_HOST, j, k) * v[k];
        assert_near(shared_score(f, ROWS + j), expected, 1e-6);
    }
    finish(f);
}
END_TEST

/* With an arbiter, a host of over 1,024 columns uses packed rows too. */
START_TEST(scores_of_a_wide_host)
{
    test_plan plan = plan_of(_i, (test_host){.sparse = 1030}, closed);

    plan.rows = 12;
    federation *f = start(plan, 1, 0);
    ck_assert_ptr_null(f->guest->designs[VFL_TRAINING].masked[VFL_FIRST_HOST]);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 0.1);
    assert_bytes(f, "wide scores", (1030 + 12) * CIPHERTEXT);
    assert_scores(f, v);
    finish(f);
}
END_TEST

/* A closed host has a further row for each column. Ten rows are packed in a ciphertext. */
START_TEST(scores_cost_their_bytes_and_have_fresh_shares)
{
    const size_t rows = ROWS + 3, public_key = 3 * 1024 / 8;
    federation *f = test_federate(plan_of(_i, closed, (test_host){0}));
    vfl_i128 first[ROWS];

    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    assert_bytes(f, "design", _i ? public_key : rows * 3 * 16);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 1);
    assert_bytes(f, "scores",
                 _i ? (3 * 10 + vfl_ceil_div(rows, 10)) * CIPHERTEXT : (size_t)3 * 16 + rows * 12);
    memcpy(first, f->guest->scores, sizeof first);
    OK(vfl_ask_scores(f->guest, VFL_TRAINING, VFL_ALL_ROWS, v, &test_err));
    for (size_t i = 0; i < ROWS; i++)
        ck_assert(fabs((double)(f->guest->scores[i] - first[i])) > 0x1p36);
    finish(f);
}
END_TEST

/* The host's only column is 0 but for one row, which no sample has in its due share. */
START_TEST(a_sample_is_judged_by_every_party)
{
    test_plan plan = plan_of(_i, (test_host){.dense = 1}, closed);
    bool alike = false;

    plan.rows = 400;
    federation *f = start(plan, 1, 0);
    OK(vfl_ask_sample(&alike, f->guest, 200, &test_err));
    assert_bytes(f, "sample", 0);
    ck_assert(alike);
    memset(f->x[VFL_FIRST_HOST].dense + 1, 0, 399 * sizeof(double));
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    OK(vfl_ask_sample(&alike, f->guest, 100, &test_err));
    ck_assert(!alike);
    finish(f);
}
END_TEST

/* ---- The range ---- */

static bool range_holds(federation *f, double range, uint32_t options)
{
    bool holds = false;

    OK(vfl_ask_range(&holds, f->guest, (uint32_t)range, options, &test_err));
    return holds;
}

START_TEST(the_range_test_sees_one_row_beyond)
{
    federation *f = start(plan_of(_i, closed, opened), 1, 0);

    for (int power = -1; power < 6; power++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, (power % 2 ? 3 : -3) * pow(8, power));
        const double largest = largest_score(f, v);
        ck_assert(range_holds(f, VFL_MAX_SCORE_RANGE, 0));
        settle(f);
        ck_assert(range_holds(f, floor(largest * 17 / 15) + 1, 0));
        assert_budget(f, "range", 24, 24);
        ck_assert(largest < 1 || !range_holds(f, floor(largest), 0));
        ck_assert(largest < 1 || !range_holds(f, 1, 0));
    }
    finish(f);
}
END_TEST

START_TEST(the_search_finds_a_close_range)
{
    static const double sizes[] = {0, 0.3, 3, 4, 300, 2, 3e4};
    federation *f = start(plan_of(_i, closed, opened), 1, 0);
    uint32_t range = 0;

    for (size_t k = 0; k < VFL_COUNT(sizes); k++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, sizes[k]);
        const double largest = largest_score(f, v);
        OK(vfl_find_range(&range, f->guest, v, &test_err));
        ck_assert_double_ge(vfl_loose_range(f->guest->design, v), largest);
        ck_assert_double_gt(range, largest);
        ck_assert_double_le(range, 8 + 3 * largest);
    }
    OK(vfl_find_range(&range, f->guest, ask_scores(f, VFL_ALL_ROWS, 1e7), &test_err));
    ck_assert_uint_eq(range, 0);
    finish(f);
}
END_TEST

/* The last row is far out in the first host's first column. */
START_TEST(the_tails_bound_every_row)
{
    test_plan plan = plan_of(_i, (test_host){.dense = 2, .closed = true}, opened);
    const double v[MOST] = {1, 0.5, 0.25, -0.5, 0.25};
    uint32_t range = 0;

    plan.rows = 4096;
    federation *f = test_federate(plan);
    f->x[VFL_FIRST_HOST].dense[4095] = f->cells[VFL_FIRST_HOST][4095] = -40;
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 1, 0), &test_err));
    OK(vfl_ask_scores(f->guest, VFL_TRAINING, VFL_ALL_ROWS, v, &test_err));
    assert_scores(f, v);
    ck_assert_uint_eq(vfl_session_tail_rows(f->guest), 64 * (f->parties - VFL_FIRST_HOST));
    ck_assert(range_holds(f, 50, VFL_TAIL));
    ck_assert(!range_holds(f, 37, VFL_TAIL));
    settle(f);
    OK(vfl_find_range(&range, f->guest, v, &test_err));
    assert_budget(f, "tails", 150, 90);
    ck_assert_double_gt(range, largest_score(f, v));
    ck_assert_uint_le(range, 64);
    finish(f);
}
END_TEST

/* ---- Links ---- */

typedef struct {
    const char *name;
    vfl_shape shape;
    vfl_precision precision;
    double rate;
    double size, own; /* of the hosts' coefficients, and of the guest's own scores */
    double factor;    /* the largest, or 0 for none. If it is negative, they have both signs */
    uint32_t options;
    size_t budget[2];
} link_case;

static const link_case links[] = {
    {"one", VFL_SHAPE_ONE, VFL_FINE, 1, 1, 1, 0, 0, {0, 0}},
    {"factors", VFL_SHAPE_ONE, VFL_FINE, 1, 1, 1, -5, 0, {0, 0}},
    {"line", VFL_SHAPE_LINE, VFL_FINE, 0.25, 1e3, 1e3, 0, 0, {3, 0}},
    {"line, factors", VFL_SHAPE_LINE, VFL_FINE, -3, 1, 1, -5, VFL_AS_LOSS, {35, 150}},
    {"square", VFL_SHAPE_SQUARE, VFL_FINE, 16, 1, 1, 0, VFL_AS_LOSS, {120, 860}},
    {"square, factors", VFL_SHAPE_SQUARE, VFL_FINE, 1, 30, 1, 5, VFL_AS_LOSS, {140, 990}},
    {"exp", VFL_SHAPE_EXP, VFL_FINE, 1, 0.5, 1, 0, VFL_WITH_INTEGRALS, {100, 85}},
    {"exp, factors", VFL_SHAPE_EXP, VFL_FINE, -0.5, 1, 1, -50, VFL_WITH_INTEGRALS, {90, 80}},
    {"sigmoid", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 1, 1, 0, VFL_WITH_INTEGRALS, {65, 190}},
    {"sigmoid, coarse", VFL_SHAPE_SIGMOID, VFL_COARSE, 1, 1, 1, 0, 0, {35, 85}},
    {"sigmoid, finest", VFL_SHAPE_SIGMOID, VFL_FINEST, 1, 1, 1, 0, 0, {90, 190}},
    {"sigmoid, factors", VFL_SHAPE_SIGMOID, VFL_FINE, -2, 1, 1, 5, VFL_WITH_INTEGRALS, {120, 230}},
    {"sigmoid, large factors",
     VFL_SHAPE_SIGMOID,
     VFL_FINE,
     1,
     1,
     1,
     1e5,
     VFL_WITH_INTEGRALS,
     {110, 190}},
    {"sigmoid, far own", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 1, 300, 5, VFL_WITH_INTEGRALS, {170, 180}},
    {"sigmoid, clamped", VFL_SHAPE_SIGMOID, VFL_FINE, 1, 60, 30, 0, VFL_WITH_INTEGRALS, {330, 850}},
    {"sigmoid, far clamped",
     VFL_SHAPE_SIGMOID,
     VFL_FINE,
     1,
     1e4,
     1,
     5,
     VFL_WITH_INTEGRALS,
     {840, 1030}},
    {"slope", VFL_SHAPE_SLOPE, VFL_FINEST, 1, 1, 1, 0, 0, {230, 200}},
    {"slope, factors", VFL_SHAPE_SLOPE, VFL_FINE, 1, 2, 30, 5, 0, {200, 250}},
    {"slope, clamped", VFL_SHAPE_SLOPE, VFL_FINE, 1, 60, 30, 0, 0, {350, 650}},
    {"exp, clamped", VFL_SHAPE_EXP, VFL_FINE, 1, 60, 1, 0, 0, {490, 490}},
};

/* The first row has a factor of 0, as has a row that the guest does not use. */
static vfl_link_task task_for(federation *f, const link_case *c, const double *v)
{
    const size_t rows = session_rows(f);
    double *factors = c->factor != 0 ? test_numbers(f, rows) : NULL;

    for (size_t i = 1; i < rows && factors != NULL; i++)
        factors[i] = c->factor * (c->factor > 0 ? test_uniform() : 2 * test_uniform() - 1);
    return (vfl_link_task){.shape = c->shape,
                           .precision = c->precision,
                           .rate = c->rate,
                           .range = vfl_coarse_range(largest_score(f, v)),
                           .own = normals(f, rows, c->own),
                           .factors = factors,
                           .options = c->options};
}

static void assert_link(const federation *f, const link_case *c, const vfl_link_task *task,
                        const double *v)
{
    const bool by_series = c->shape == VFL_SHAPE_SIGMOID || c->shape == VFL_SHAPE_SLOPE;
    const double error = by_series ? 2 * vfl_precision_error(c->precision) : 1e-7;

    for (size_t i = 0; i < session_rows(f); i++) {
        const double factor = task->factors != NULL ? task->factors[i] : 1;
        const double z = c->rate * score(f, v, i) + task->own[i];
        const double value = factor * vfl_shape_value(c->shape, z);
        const double found = shared_link(f, i, c->options & VFL_AS_LOSS);
        const double tolerance = error * (1 + fabs(c->factor) + fabs(value));
        if (c->shape == VFL_SHAPE_EXP && value > 0x1p27)
            ck_assert_msg(found > 0.99 * 0x1p27 && found < 0x1p30, "e^%g is %g", z, found);
        else
            ck_assert_msg(fabs(found - value) <= tolerance, "%s at %g is %.12g, not %.12g", c->name,
                          z, found, value);
        if (!(c->options & VFL_WITH_INTEGRALS))
            continue;
        const double integral = factor * vfl_shape_integral(c->shape, z) / c->rate;
        ck_assert_msg(fabs(shared_link(f, i, true) - integral) <= 6 * tolerance,
                      "the integral of %s at %g is %.12g, not %.12g", c->name, z,
                      shared_link(f, i, true), integral);
    }
}

static void check_links(test_plan plan)
{
    federation *f = start(plan, 1, 0);

    for (const link_case *c = links; c < links + VFL_COUNT(links); c++) {
        const double *v = ask_scores(f, VFL_ALL_ROWS, c->size);
        const vfl_link_task task = task_for(f, c, v);
        settle(f);
        OK(vfl_ask_link(f->guest, &task, &test_err));
        assert_budget(f, c->name, c->budget[0], c->budget[1]);
        assert_link(f, c, &task, v);
    }
    finish(f);
}

START_TEST(links_of_every_shape)
{
    check_links(plan_of(_i, closed, opened));
}
END_TEST

/* Score a part, and share one shape of it. Gives the coefficients. */
static const double *ask_link(federation *f, uint32_t part, link_case c)
{
    const double *v = ask_scores(f, part, 0.5);

    c.rate = c.own = 1;
    const vfl_link_task task = task_for(f, &c, v);
    OK(vfl_ask_link(f->guest, &task, &test_err));
    settle(f);
    return v;
}

/* The session's values or losses. */
static double *shared_links(federation *f, bool loss)
{
    double *values = test_numbers(f, session_rows(f));

    for (size_t i = 0; i < session_rows(f); i++)
        values[i] = shared_link(f, i, loss);
    return values;
}

START_TEST(links_add_to_what_is_there)
{
    federation *f = start(plan_of(_i, closed, opened), 1, 0);
    const double *v = ask_link(
        f, VFL_ALL_ROWS, (link_case){.shape = VFL_SHAPE_SIGMOID, .options = VFL_WITH_INTEGRALS});
    const double *values = shared_links(f, false), *losses = shared_links(f, true);
    const link_case more = {
        .shape = VFL_SHAPE_EXP, .rate = 0.5, .options = VFL_WITH_INTEGRALS | VFL_ADD};
    const vfl_link_task task = task_for(f, &more, v);
    const double *own = normals(f, ROWS, 1);

    OK(vfl_ask_link(f->guest, &task, &test_err));
    vfl_add_own_values(f->guest, own);
    settle(f);
    for (size_t i = 0; i < ROWS; i++) {
        const double term = exp(score(f, v, i) / 2);
        assert_near(shared_link(f, i, false), values[i] + term + own[i], 1e-6);
        assert_near(shared_link(f, i, true), losses[i] + 2 * term, 1e-6);
    }
    finish(f);
}
END_TEST

/* ---- Sums, the penalty and the loss ---- */

/* The gradient of the closed hosts' |B v|^2 / 2, for all the columns. */
static double *penalty_gradient(federation *f, const double *v)
{
    double *gradient = test_numbers(f, all_columns(f));

    for (size_t host = VFL_FIRST_HOST; host < f->parties; host++) {
        const size_t first = columns_before(f, host), size = columns_of(f, host);
        const double *own = v + first - columns_of(f, VFL_GUEST);
        for (size_t j = 0; j < size && is_closed(f, host); j++)
            for (size_t k = 0; k < size; k++)
                gradient[first + j] += penalty_entry(f, host, j, k) * own[k];
    }
    return gradient;
}

static void assert_sums(const federation *f, const double *sums, const double *values,
                        const double *more)
{
    for (size_t j = 0; j < all_columns(f); j++) {
        double sum = more != NULL ? more[j] : 0;
        for (size_t i = 0; i < session_rows(f); i++)
            sum += cell(f, vfl_subset_row(&f->guest->rows, i), j) * values[i];
        assert_near(sums[j], sum, more != NULL ? 1e-6 : 1e-8 + 1e-9 * fabs(sum));
    }
}

static void check_pass(federation *f, uint32_t part, link_case link, double weight, size_t budget)
{
    const double *v = ask_link(f, part, link);
    const double *values = shared_links(f, false);
    double *penalty = penalty_gradient(f, v), sums[MOST];

    vfl_scale(penalty, weight, penalty, all_columns(f));
    if (weight > 0)
        OK(vfl_ask_penalty(f->guest, v, weight, 0, &test_err));
    assert_budget(f, "penalty", 4, 80);
    OK(vfl_ask_sums(sums, NULL, f->guest, &test_err));
    assert_budget(f, "sums", budget, budget);
    assert_sums(f, sums, values, weight > 0 ? penalty : NULL);
}

static void check_known_sums(federation *f, vfl_design_slot slot, uint32_t part, double size)
{
    double *numbers = test_numbers(f, ROWS), sums[MOST];

    for (size_t i = 0; i < ROWS; i++)
        numbers[i] = size * (double)(test_random() % 3) - size;
    OK(vfl_ask_known_sums(sums, f->guest, slot, part, numbers, &test_err));
    assert_sums(f, sums, numbers, NULL);
}

typedef struct {
    bool two_party;
    vfl_layout_kind layout;
    size_t shards;
    test_host hosts[TEST_MAX_HOSTS];
    size_t design_budget, sums_budget;
} sums_case;

static const sums_case layouts[] = {
    {false, VFL_LAYOUT_FEATURES, 1, {{3, 0, true}}, 42, 1},
    {false, VFL_LAYOUT_FEATURES, 1, {{2, 0, true}, {1, 2, false}, {1, 0, true}}, 235, 5},
    {false, VFL_LAYOUT_FEATURES, 2, {{12, 0, true}}, 85, 2},
    {false, VFL_LAYOUT_RESIDUALS, 1, {{3, 0, true}}, 6, 21},
    {false, VFL_LAYOUT_RESIDUALS, 2, {{2, 0, true}, {1, 2, false}, {1, 0, true}}, 14, 58},
    {true, VFL_LAYOUT_RESIDUALS, 1, {{3, 0, true}}, 6, 21},
    {true, VFL_LAYOUT_RESIDUALS, 1, {{1, 2, false}}, 6, 21},
    {true, VFL_LAYOUT_FEATURES, 1, {{3, 0, true}}, 38, 1},
    {true, VFL_LAYOUT_FEATURES, 3, {{1, 2, false}}, 82, 2},
};

static void check_sums(const sums_case *c, bool on_gpu)
{
    test_plan plan = {.two_party = c->two_party,
                      .rows = ROWS / 2,
                      .layout = c->layout,
                      .cipher = cipher,
                      .shards = c->shards,
                      .on_gpu = on_gpu};
    const link_case sigmoid = {.shape = VFL_SHAPE_SIGMOID};
    bool alike = false;

    memcpy(plan.hosts, c->hosts, sizeof plan.hosts);
    federation *f = test_federate(plan);
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 2, VFL_WITH_SUMS | VFL_BOUNDED),
                      &test_err));
    assert_budget(f, "design with sums", c->design_budget, c->design_budget);
    check_known_sums(f, VFL_TRAINING, 1, 0.5);
    check_pass(f, 0, sigmoid, 0, c->sums_budget);
    check_pass(f, 1, sigmoid, 3.5, c->sums_budget);
    for (size_t rows = 20; rows < 22; rows++) {
        OK(vfl_ask_sample(&alike, f->guest, rows, &test_err));
        check_known_sums(f, VFL_TRAINING, VFL_THE_SAMPLE, 1);
        check_pass(f, VFL_THE_SAMPLE, sigmoid, 0.01, c->sums_budget);
    }
    OK(vfl_ask_design(f->guest, test_design(f, VFL_FOR_STATISTICS, 1, VFL_WITH_SUMS), &test_err));
    check_known_sums(f, VFL_FOR_STATISTICS, 0, 1e6);
    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, 2, VFL_WITH_SUMS), &test_err));
    check_pass(f, 1, (link_case){.shape = VFL_SHAPE_LINE, .factor = -1e4}, 0, c->sums_budget);
    finish(f);
}

START_TEST(sums_on_every_layout)
{
    check_sums(&layouts[_i], false);
}
END_TEST

START_TEST(an_overflow_gives_no_sums)
{
    federation *f = start(plan_of(_i, closed, (test_host){0}), 1, VFL_WITH_SUMS | VFL_BOUNDED);
    double sums[MOST];

    OK(vfl_ask_known_sums(sums, f->guest, VFL_TRAINING, 0, normals(f, ROWS, 1e9), &test_err));
    for (size_t j = 0; j < all_columns(f); j++)
        ck_assert_double_nan(sums[j]);
    finish(f);
}
END_TEST

START_TEST(losses_are_summed_sliced_and_penalised)
{
    federation *f = start(plan_of(_i, closed, closed), 2, 0);
    const link_case link = {.shape = VFL_SHAPE_SIGMOID, .factor = 5, .options = VFL_WITH_INTEGRALS};
    double expected = 0, loss = 0;
    double by_slice[VFL_MAX_SLICES] = {0}, sums[VFL_MAX_SLICES];
    uint8_t slices[ROWS];

    for (uint32_t batch = 0; batch < 2; batch++) {
        const double *v = ask_link(f, batch, link);
        const double *gradient = penalty_gradient(f, v) + columns_of(f, VFL_GUEST);
        for (size_t i = 0; i < session_rows(f); i++)
            expected += shared_link(f, i, true);
        expected += 7 * vfl_dot(v, gradient, all_columns(f) - columns_of(f, VFL_GUEST)) / 2;
        OK(vfl_ask_penalty(f->guest, v, 7, VFL_AS_LOSS, &test_err));
        OK(vfl_ask_loss(NULL, f->guest, VFL_ADD, &test_err));
    }
    settle(f);
    OK(vfl_ask_loss(&loss, f->guest, 0, &test_err));
    assert_bytes(f, "loss", 16);
    assert_near(loss, expected, 1e-5);

    for (size_t i = 0; i < session_rows(f); i++) {
        slices[i] = (uint8_t)(test_random() % 8 * 18 + 1);
        by_slice[slices[i]] += shared_link(f, i, true);
    }
    OK(vfl_ask_slice_losses(sums, f->guest, slices, &test_err));
    settle(f);
    for (size_t slice = 0; slice < VFL_MAX_SLICES; slice++)
        assert_near(sums[slice], by_slice[slice], 1e-7);

    const double *v = ask_scores(f, VFL_NO_ROWS, 100);
    const double *gradient = penalty_gradient(f, v) + columns_of(f, VFL_GUEST);
    expected = vfl_dot(v, gradient, all_columns(f) - columns_of(f, VFL_GUEST));
    OK(vfl_ask_penalty(f->guest, v, 2, VFL_AS_LOSS, &test_err));
    OK(vfl_ask_loss(&loss, f->guest, 0, &test_err));
    assert_near(loss, expected, 1e-6 * expected);
    finish(f);
}
END_TEST

/* ---- Curvature ---- */

typedef double matrix[MOST][MOST];

/* A row of the columns on which a matrix is found: as served, or in every party's secret basis. */
static void row_of(double *u, const federation *f, size_t row, bool hidden)
{
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        for (size_t k = 0; k < size; k++) {
            u[first + k] = hidden && !is_closed(f, party) ? 0 : cell(f, row, first + k);
            for (size_t j = 0; j < size && hidden && !is_closed(f, party); j++)
                u[first + k] += cell(f, row, first + j) * f->basis[party][j * size + k];
        }
    }
}

/* The sum of weight * u u' over a part; with `people`, u is each person's sum of weight * u. */
static void sum_squares(matrix out, const federation *f, uint32_t part, const double *weights,
                        bool hidden, bool people)
{
    const size_t size = all_columns(f), run = people ? vfl_max(f->plan.person_rows, 1) : 1;
    vfl_subset rows;

    memset(out, 0, sizeof(matrix));
    vfl_design_subset(&rows, &f->guest->designs[VFL_TRAINING], part);
    for (size_t first = 0; first < rows.span.count; first += run) {
        double u[MOST] = {0}, sum[MOST] = {0};
        for (size_t i = first; i < first + run; i++) {
            row_of(u, f, vfl_subset_row(&rows, i), hidden);
            vfl_add_scaled(sum, weights != NULL ? weights[i] : 1, u, size);
        }
        for (size_t j = 0; j < size; j++)
            vfl_add_scaled(out[j], sum[j], people ? sum : u, size);
    }
}

static void assert_matrix(const federation *f, const double *found, matrix expected)
{
    const size_t size = all_columns(f);

    for (size_t at = 0; at < size * size; at++)
        assert_near(found[at], expected[at / size][at % size], 1e-3);
}

/* Between two parties, the guest's u is its own columns. Its penalty is that of the hosts. */
static vfl_curvature_task closed_task(federation *f, matrix hessian, const double *weights)
{
    const size_t own = columns_of(f, VFL_GUEST);
    double *own_penalty = test_numbers(f, own * own);
    const double weight = 2.5;

    for (size_t at = 0; at < own * own && f->plan.two_party; at++)
        f->basis[VFL_GUEST][at] = at % (own + 1) == 0;
    sum_squares(hessian, f, VFL_ALL_ROWS, weights, true, false);
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        for (size_t at = 0; at < size * size; at++)
            hessian[first + at / size][first + at % size] +=
                weight * penalty_entry(f, party, at / size, at % size);
    }
    for (size_t at = 0; at < own * own; at++)
        own_penalty[at] = weight * penalty_entry(f, VFL_GUEST, at / own, at % own);
    return (vfl_curvature_task){.part = VFL_ALL_ROWS,
                                .weighted = weights != NULL,
                                .map = f->basis[VFL_GUEST],
                                .own_penalty = own_penalty,
                                .penalty = weight};
}

/* By Gauss and Seidel, which suits these well-conditioned matrices. */
static void solve(double *out, const federation *f, matrix a, const double *b)
{
    const size_t size = all_columns(f);

    memset(out, 0, size * sizeof *out);
    for (size_t step = 0; step < 500 * size; step++) {
        const size_t j = step % size;
        out[j] += (b[j] - vfl_dot(a[j], out, size)) / a[j][j];
    }
}

static const double *ask_slopes(federation *f, uint32_t part)
{
    ask_link(f, part, (link_case){.shape = VFL_SHAPE_SLOPE, .factor = 3});
    return shared_links(f, false);
}

START_TEST(open_hosts_give_the_matrix)
{
    federation *f = start(plan_of(_i, opened, (test_host){.dense = 2}), 2, VFL_WITH_SUMS);
    const uint32_t parts[] = {VFL_ALL_ROWS, VFL_THE_SAMPLE};
    double found[MOST * MOST];
    matrix expected;
    bool alike = false;

    OK(vfl_ask_sample(&alike, f->guest, ROWS / 2, &test_err));
    for (size_t k = 0; k < (_i ? 2 : 4); k++) {
        const vfl_curvature_task task = {.part = parts[k % 2], .weighted = k >= 2};
        const double *weights = task.weighted ? ask_slopes(f, task.part) : NULL;
        settle(f);
        OK(vfl_ask_open_curvature(found, f->guest, &task, &test_err));
        assert_budget(f, "open curvature", 85, 2);
        sum_squares(expected, f, task.part, weights, false, false);
        assert_matrix(f, found, expected);
    }
    finish(f);
}
END_TEST

/* With an arbiter, the Gram matrix and then the Hessian. Last, the Hessian between two parties. */
START_TEST(closed_hosts_give_newtons_step)
{
    const bool two_party = _i == 2;
    federation *f = start(plan_of(two_party, closed, opened), 1, 0);
    const double unit = 1.0 / ROWS, *gradient = normals(f, MOST, 1);
    double least = 0, null[MOST], step[MOST], expected[MOST];
    matrix hessian;
    const vfl_curvature_task task =
        closed_task(f, hessian, _i ? ask_slopes(f, VFL_ALL_ROWS) : NULL);

    OK(vfl_ask_metric(&least, null, f->guest, &task, unit, &test_err));
    if (!two_party)
        assert_budget(f, "metric", 100, 0);
    OK(vfl_ask_newton_step(step, f->guest, gradient, &test_err));
    if (!two_party)
        assert_bytes(f, "Newton's step", 2 * all_columns(f) * sizeof(double));
    solve(expected, f, hessian, gradient);
    for (size_t j = 0; j < all_columns(f); j++) {
        assert_near(step[j], expected[j] / unit, 1e-4);
        ck_assert(null[j] == 0 && least > 0 && least <= hessian[j][j] * unit);
    }
    finish(f);
}
END_TEST

/* Share each row's weight as the values, and its residual as the losses. */
static void ask_weights_and_residuals(federation *f, const double **weights,
                                      const double **residuals)
{
    const link_case residual = {
        .shape = VFL_SHAPE_SIGMOID, .rate = 1, .own = 1, .options = VFL_AS_LOSS};
    const double *v = ask_link(f, VFL_ALL_ROWS, (link_case){.shape = VFL_SHAPE_SLOPE, .factor = 3});
    const vfl_link_task task = task_for(f, &residual, v);

    OK(vfl_ask_link(f->guest, &task, &test_err));
    settle(f);
    *weights = shared_links(f, false);
    *residuals = shared_links(f, true);
}

/* The lowest bit of these tests' indices is the scheme, and the next asks for a sandwich. */
static federation *start_variances(int index, test_host first, test_host second)
{
    test_plan plan = plan_of(index % 2, first, second);

    plan.rows = 48;
    plan.person_rows = index >= 2 ? 2 : 0;
    return start(plan, 1, VFL_WITH_SUMS);
}

START_TEST(open_hosts_give_the_hessian_and_the_meat)
{
    federation *f = start_variances(_i, opened, (test_host){.dense = 2});
    const vfl_curvature_task task = {.part = VFL_ALL_ROWS, .weighted = true};
    const double *weights = NULL, *residuals = NULL;
    double hessian[MOST * MOST], meat[MOST * MOST];
    vfl_variance_request asked = {.robust = _i >= 2, .hessian = hessian, .meat = meat};
    matrix expected;

    ask_weights_and_residuals(f, &weights, &residuals);
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    assert_budget(f, "open variances", 110, 320);
    sum_squares(expected, f, VFL_ALL_ROWS, weights, false, false);
    assert_matrix(f, hessian, expected);
    sum_squares(expected, f, VFL_ALL_ROWS, residuals, false, true);
    if (asked.robust)
        assert_matrix(f, meat, expected);
    finish(f);
}
END_TEST

/* The variance of query . u's coefficients. `meat` is NULL unless it is a sandwich. */
static void assert_variance(const federation *f, double found, const double *query, matrix hessian,
                            matrix meat)
{
    const size_t size = all_columns(f);
    double solved[MOST], expected = 0;

    solve(solved, f, hessian, query);
    for (size_t j = 0; j < size; j++)
        expected += solved[j] * (meat != NULL ? vfl_dot(meat[j], solved, size) : query[j]);
    assert_near(found, expected, 1e-4 * expected);
}

START_TEST(closed_hosts_give_single_variances)
{
    federation *f = start_variances(_i, closed, opened);
    const double *weights = NULL, *residuals = NULL;
    double variances[MOST], centring[MOST] = {0};
    vfl_variance_request asked = {.robust = _i >= 2,
                                  .shared = true,
                                  .centring = f->centring[VFL_GUEST],
                                  .variances = variances};
    matrix hessian, meat;

    ask_weights_and_residuals(f, &weights, &residuals);
    const vfl_curvature_task task = closed_task(f, hessian, weights);
    sum_squares(meat, f, VFL_ALL_ROWS, residuals, true, true);
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    assert_budget(f, "closed variances", 140, 430);
    ck_assert_uint_eq(asked.rank, all_columns(f));
    for (size_t party = VFL_GUEST; party < f->parties; party++) {
        const size_t first = columns_before(f, party), size = columns_of(f, party);
        const double *found = party == VFL_GUEST ? variances : f->sessions[party].variances;
        for (size_t j = 0; j < size; j++) {
            double query[MOST] = {0};
            memcpy(query + first, f->basis[party] + j * size, size * sizeof *query);
            assert_variance(f, found[j], query, hessian, asked.robust ? meat : NULL);
            vfl_add_scaled(centring, f->centring[party][j], query, MOST);
        }
    }
    assert_variance(f, variances[columns_of(f, VFL_GUEST)], centring, hessian,
                    asked.robust ? meat : NULL);

    asked.shared = asked.robust = false;
    OK(vfl_ask_variances(&asked, f->guest, &task, &test_err));
    settle(f);
    ck_assert_uint_eq(f->sessions[VFL_FIRST_HOST].variance_count, columns_of(f, VFL_FIRST_HOST));
    finish(f);
}
END_TEST

/* ---- Ranks ---- */

/* Over every pair of an event and another row that are both in the view. */
static double plain_auc(const vfl_score_list *list, const double *scores, size_t view)
{
    double pairs = 0, right = 0;

    for (size_t i = 0; i < list->target.rows; i++) {
        for (size_t j = 0; j < list->target.rows; j++) {
            const bool both =
                view == VFL_VIEW_JOINED || (list->view[i] == view && list->view[j] == view);
            const bool counts = both && list->target.y[i] == 1 && list->target.y[j] == 0;
            pairs += counts;
            right += counts && scores[i] > scores[j];
        }
    }
    return right / pairs;
}

/* The rows are in two months, and every tenth is not used. Two parties rank coarse scores. */
START_TEST(ranks_give_the_auc_of_each_view)
{
    const size_t rows = 3 * (size_t)ROWS;
    const vfl_labels labels = {.family = VFL_BINOMIAL, .classes.count = 2};
    test_plan plan = plan_of(_i, closed, opened);
    vfl_metrics found[VFL_FIRST_SLICE + 2];

    plan.rows = rows;
    federation *f = start(plan, 1, 0);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 0.5);
    const double spread = vfl_norm(v, all_columns(f) - columns_of(f, VFL_GUEST));
    double *own = normals(f, rows, 1), *scores = test_numbers(f, rows);
    const vfl_ranking task = {
        .labels = &labels,
        .design = VFL_TRAINING,
        .list = {.target = {.rows = rows, .y = test_numbers(f, rows)},
                 .scores = own,
                 .view = (uint8_t *)test_numbers(f, rows)},
        .views = {.count = VFL_COUNT(found), .band_share = {0.1, NAN, 0.2, 0.2}},
        .v = v,
        .unit = 1,
        .host_spreads = &spread,
        .baseline = own,
        .held_out = true,
        .challengers = {own},
        .paired = true,
        .guarded = true};
    for (size_t i = 0; i < rows; i++) {
        scores[i] = own[i] + score(f, v, i);
        task.list.target.y[i] = i % 10 == 0 ? NAN : (float)(scores[i] > 1.5 * test_normal());
        task.list.view[i] = (uint8_t)(VFL_FIRST_SLICE + i % 3 % 2);
    }
    settle(f);
    OK(vfl_ask_ranks(found, &f->arena, f->guest, &task, &test_err));
    assert_budget(f, "ranks", 60, 900);
    ck_assert_double_nan(found[VFL_VIEW_ALL_GUEST_ROWS].overall.auc);
    for (size_t view = 0; view < VFL_COUNT(found); view++)
        if (view != VFL_VIEW_ALL_GUEST_ROWS)
            assert_near(found[view].overall.auc, plain_auc(&task.list, scores, view),
                        _i ? 0.02 : 1e-9);
    ck_assert(found->gain_squares > 0 && found->gain_squares < 0.01);
    finish(f);
}
END_TEST

/* ---- On a GPU ---- */

START_TEST(a_gpu_does_the_same)
{
    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (int two_party = 0; two_party < 2; two_party++) {
        test_plan plan = plan_of(two_party, closed, opened);
        plan.on_gpu = true;
        check_scores(plan);
        check_links(plan);
    }
    for (size_t k = 0; k < VFL_COUNT(layouts); k++)
        check_sums(&layouts[k], true);
}
END_TEST

/* ---- Requests that make no sense ---- */

typedef enum {
    NOTHING_DONE,
    DESIGNED,
    SCORED,
    LINKED,
    STAGES
} stage;

static federation *reach(stage wanted, test_plan plan, uint32_t options)
{
    plan.rows = 8;
    federation *f = wanted == NOTHING_DONE ? test_federate(plan) : start(plan, 2, options);

    if (wanted == SCORED)
        ask_scores(f, 0, 1);
    if (wanted == LINKED)
        ask_link(f, 0, (link_case){.shape = VFL_SHAPE_LINE});
    return f;
}

/* The guest sends a request to everyone, or to one party, and does nothing of its own part. */
static vfl_status send_bare(federation *f, const vfl_request *request, size_t to)
{
    if (to == VFL_GUEST)
        VFL_TRY(vfl_request_send(f->guest->party, request, &test_err));
    else
        VFL_TRY(vfl_net_send(f->guest->party->net, to, "request", request, 1, sizeof *request,
                             &test_err));
    return VFL_OK;
}

static const struct {
    stage after;
    vfl_request request;
} senseless[] = {
    {NOTHING_DONE, {.kind = VFL_REQUEST_KINDS}},
    {NOTHING_DONE, {.kind = VFL_ASK_SCORES}},
    {NOTHING_DONE, {.kind = VFL_ASK_SAMPLE, .count = 2}},
    {NOTHING_DONE, {.kind = VFL_ASK_CURVATURE, .part = VFL_ALL_ROWS}},
    {NOTHING_DONE, {.kind = VFL_ASK_NEWTON_STEP}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8, .part = 9}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8, .part = 1, .design = VFL_DESIGNS}},
    {NOTHING_DONE, {.kind = VFL_ASK_RANKS, .models = 1, .count = 8}},
    {DESIGNED, {.kind = VFL_ASK_RANKS}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .part = 2}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .part = VFL_THE_SAMPLE}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .design = VFL_VALIDATION}},
    {DESIGNED, {.kind = VFL_ASK_SAMPLE, .count = 5}},
    {DESIGNED, {.kind = VFL_ASK_RANGE, .range = 4}},
    {DESIGNED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_LINE, .rate = 1}},
    {DESIGNED, {.kind = VFL_ASK_PENALTY}},
    {DESIGNED, {.kind = VFL_ASK_SUMS, .options = VFL_GUESTS_OWN}},
    {DESIGNED, {.kind = VFL_ASK_CURVATURE, .options = VFL_OPENED, .part = VFL_ALL_ROWS}},
    {SCORED, {.kind = VFL_ASK_RANGE}},
    {SCORED, {.kind = VFL_ASK_RANGE, .range = VFL_MAX_SCORE_RANGE + 1}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_SQUARE, .rate = 1}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_EXP, .options = VFL_WITH_INTEGRALS}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_LINE, .rate = NAN}},
    {SCORED, {.kind = VFL_ASK_LINK, .factor_bits = VFL_MAX_FACTOR_BITS + 1}},
    {SCORED, {.kind = VFL_ASK_SUMS}},
    {SCORED, {.kind = VFL_ASK_LOSS, .options = VFL_ADD}},
    {SCORED, {.kind = VFL_ASK_SLICE_LOSSES}},
    {SCORED, {.kind = VFL_ASK_RANKS}},
    {SCORED, {.kind = VFL_ASK_RANKS, .design = VFL_FOR_STATISTICS, .models = 1, .count = ROWS}},
    {LINKED, {.kind = VFL_ASK_LOSS, .options = 2 * VFL_LAST_OPTION}},
    {LINKED, {.kind = VFL_ASK_CURVATURE, .options = VFL_WEIGHTED, .part = 1}},
    {LINKED, {.kind = VFL_ASK_VARIANCES, .options = VFL_WEIGHTED}},
    {LINKED, {.kind = VFL_ASK_VARIANCES, .options = VFL_OPENED, .part = VFL_ALL_ROWS}},
};

/* Its index is the party who is asked: the arbiter, a host beside one, or a host alone. */
START_TEST(senseless_requests_are_refused)
{
    for (size_t k = 0; k < VFL_COUNT(senseless); k++) {
        federation *f = reach(senseless[k].after, plan_of(_i == 2, closed, (test_host){0}), 0);
        OK(send_bare(f, &senseless[k].request, _i == 0 ? VFL_ARBITER : VFL_FIRST_HOST));
        const vfl_status status = test_disband(f, test_settle(f, NULL, &test_err), &test_err);
        const char *speaker = _i == 0 ? "arbiter: " : "host: ";
        ck_assert_msg(status == VFL_EPROTO && strstr(test_err.message, speaker) != NULL &&
                          strstr(test_err.message, "\"request\" message with a value out") != NULL,
                      "request %zu: %s", k, status == VFL_OK ? "accepted" : test_err.message);
    }
}
END_TEST

#define ONE_OF(type, ...)                                                                          \
    ((const type[]){__VA_ARGS__})[test_random() % (sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

/* Most fields are in their ranges, and many at their ends. */
static vfl_request random_request(void)
{
    vfl_request request = {0};

    do
        request.kind = (uint32_t)(test_random() % VFL_ASK_ROWS);
    while (request.kind == VFL_ASK_FINISH);
    request.options = (uint32_t)test_random();
    request.options &= (uint32_t)test_random() % (2 * VFL_LAST_OPTION);
    request.design =
        ONE_OF(uint32_t, VFL_TRAINING, VFL_TRAINING, VFL_VALIDATION, VFL_FOR_STATISTICS);
    request.part = ONE_OF(uint32_t, 0, 0, 1, 2, VFL_ALL_ROWS, VFL_THE_SAMPLE, VFL_NO_ROWS);
    request.shape = (uint32_t)(test_random() % (VFL_SHAPE_SLOPE + 1));
    request.precision = (uint32_t)(test_random() % (VFL_FINEST + 1));
    request.range = ONE_OF(uint32_t, 0, 1, 63, 64, 65, 160, 161, VFL_MAX_SCORE_RANGE);
    request.own_range = ONE_OF(uint32_t, 0, 8, VFL_MAX_SCORE_RANGE);
    request.factor_bits = ONE_OF(uint32_t, 0, 12, VFL_MAX_FACTOR_BITS);
    request.models = ONE_OF(uint32_t, 0, 1, 2, UINT32_MAX);
    request.count = ONE_OF(uint64_t, 0, 1, 4, 8, 8, UINT32_MAX);
    request.rate = ONE_OF(double, 0, 1, 1, -1, 1e-300, 0x1p-60, 64, -64);
    return request;
}

START_TEST(random_requests_end_the_job_cleanly)
{
    const size_t trials = _i || getenv("VFL_TEST_SMALL") != NULL ? 40 : 300;
    size_t refused = 0;

    for (size_t trial = 0; trial < trials; trial++) {
        const test_plan plan = plan_of(_i, trial % 3 ? closed : opened, (test_host){0});
        federation *f = reach((stage)(trial % STAGES), plan, trial % 29 < 2 ? VFL_WITH_SUMS : 0);
        vfl_status status = VFL_OK;
        for (size_t k = 0; k < 3 && status == VFL_OK; k++) {
            const vfl_request request = random_request();
            status = send_bare(f, &request, VFL_GUEST);
        }
        status = test_disband(f, status, &test_err);
        ck_assert_msg(status == VFL_OK || status == VFL_EPROTO, "%s", test_err.message);
        refused += status != VFL_OK;
    }
    ck_assert_uint_gt(refused, trials / 2);
}
END_TEST

/* Here the guest does its part, so that each party gets to the end of a link whose settings no fit
 * would ask for. They must still be in step afterwards. */
START_TEST(random_links_are_answered)
{
    federation *f = reach(SCORED, plan_of(_i, closed, opened), 0);

    for (size_t trial = 0; trial < 150; trial++) {
        const vfl_request request = random_request();
        const bool integrable =
            request.shape == VFL_SHAPE_SIGMOID || request.shape == VFL_SHAPE_EXP;
        const double factors[] = {0, 1, 0.5, ldexp(1, (int)vfl_min(request.factor_bits, 24))};
        vfl_link_task task = {.shape = (vfl_shape)request.shape,
                              .precision = (vfl_precision)request.precision,
                              .rate = request.rate,
                              .range = request.range,
                              .own = normals(f, 4, request.own_range),
                              .factors = request.options & VFL_FACTORED ? factors : NULL,
                              .options = request.options & (VFL_ADD | VFL_AS_LOSS)};
        if (task.shape == VFL_SHAPE_SQUARE)
            task.options |= VFL_AS_LOSS;
        if (integrable && fabs(task.rate) >= 0x1p-60)
            task.options |= request.options & VFL_WITH_INTEGRALS;
        OK(vfl_ask_link(f->guest, &task, &test_err));
    }
    assert_scores(f, ask_scores(f, 1, 1));
    finish(f);
}
END_TEST

/* ---- The lattice cipher ---- */

static void use_paillier(void)
{
    cipher = VFL_CIPHER_PAILLIER;
}

START_TEST(the_lattice_cipher_does_the_same)
{
    const struct {
        const TTest *test;
        int cases;
    } tests[] = {{scores_of_every_part, 2},
                 {scores_of_a_sparse_host, 1},
                 {sums_on_every_layout, 7},
                 {an_overflow_gives_no_sums, 2},
                 {open_hosts_give_the_matrix, 2},
                 {closed_hosts_give_newtons_step, 3},
                 {open_hosts_give_the_hessian_and_the_meat, 2},
                 {closed_hosts_give_single_variances, 2}};

    cipher = VFL_CIPHER_LATTICE;
    for (int index = 0; index < tests[_i].cases; index++)
        tests[_i].test->fn(index);
}
END_TEST

/* The rows take two slabs, and the host's further rows start within a ciphertext. */
START_TEST(the_lattice_cipher_fills_its_ciphertexts_on_many_rows)
{
    const size_t rows = VFL_LATTICE_SLAB + 777;
    federation *f = start((test_plan){.two_party = true,
                                      .rows = rows,
                                      .hosts = {{.dense = 1, .sparse = 1}},
                                      .cipher = VFL_CIPHER_LATTICE},
                          1, VFL_WITH_SUMS | VFL_BOUNDED);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 1);
    double *values = test_numbers(f, rows), sums[MOST], worst = 0;

    assert_bytes_within(f, "lattice scores", 30 * rows, 34 * rows);
    for (size_t i = 0; i < rows; i++) {
        const vfl_i128 mask = (vfl_i128)test_random() << 8;
        worst = fmax(worst, fabs(shared_score(f, i) - score(f, v, i)));
        values[i] = (double)(i % 5) / 4;
        f->guest->values[i] = (vfl_i128)ldexp(values[i], VFL_SHARE_BITS) - mask;
        f->sessions[VFL_FIRST_HOST].values[i] = mask;
    }
    ck_assert_double_le(worst, 1e-9);
    f->guest->linked = f->sessions[VFL_FIRST_HOST].linked = true;
    OK(vfl_ask_sums(sums, NULL, f->guest, &test_err));
    assert_bytes_within(f, "lattice sums", 50 * rows, 53 * rows);
    assert_sums(f, sums, values, NULL);
    finish(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, the_lattice_cipher_does_the_same, 0, 8);
    tcase_add_test(tests, the_lattice_cipher_fills_its_ciphertexts_on_many_rows);
    tcase_add_loop_test(tests, scores_of_every_part, 0, 2);
    tcase_add_test(tests, scores_of_a_sparse_host);
    tcase_add_loop_test(tests, scores_of_a_wide_host, 0, 2);
    tcase_add_loop_test(tests, scores_cost_their_bytes_and_have_fresh_shares, 0, 2);
    tcase_add_loop_test(tests, a_sample_is_judged_by_every_party, 0, 2);
    tcase_add_loop_test(tests, the_range_test_sees_one_row_beyond, 0, 2);
    tcase_add_loop_test(tests, the_search_finds_a_close_range, 0, 2);
    tcase_add_loop_test(tests, the_tails_bound_every_row, 0, 2);
    tcase_add_loop_test(tests, links_of_every_shape, 0, 2);
    tcase_add_loop_test(tests, links_add_to_what_is_there, 0, 2);
    tcase_add_loop_test(tests, sums_on_every_layout, 0, VFL_COUNT(layouts));
    tcase_add_loop_test(tests, an_overflow_gives_no_sums, 0, 2);
    tcase_add_loop_test(tests, losses_are_summed_sliced_and_penalised, 0, 2);
    tcase_add_loop_test(tests, open_hosts_give_the_matrix, 0, 2);
    tcase_add_loop_test(tests, closed_hosts_give_newtons_step, 0, 3);
    tcase_add_loop_test(tests, open_hosts_give_the_hessian_and_the_meat, 0, 4);
    tcase_add_loop_test(tests, closed_hosts_give_single_variances, 0, 4);
    tcase_add_loop_test(tests, ranks_give_the_auc_of_each_view, 0, 2);
    tcase_add_test(tests, a_gpu_does_the_same);
    tcase_add_loop_test(tests, senseless_requests_are_refused, 0, 3);
    tcase_add_loop_test(tests, random_requests_end_the_job_cleanly, 0, 2);
    tcase_add_loop_test(tests, random_links_are_answered, 0, 2);
}
