/* The sums, the penalty and the loss. */
#include "core/solver/vector.h"
#include "fl/mpc/lattice/exchange.h"
#include "fl/mpc/range.h"
#include "fl/mpc/sample.h"
#include "fl/mpc/slice_losses.h"
#include "fl/mpc/sums.h"
#include "tests/support/exchanges.h"

#include <stdlib.h>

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
    OK(vfl_ask_sums(sums, f->guest, &(vfl_sums_task){.penalty = {v, weight}}, &test_err));
    assert_budget(f, "sums", budget + (weight > 0 ? 4 : 0), budget + (weight > 0 ? 80 : 0));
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
    federation *f = start(plan_of(_i, closed, closed), 2, VFL_WITH_SUMS);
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
        OK(vfl_ask_sums(sums, f->guest, &(vfl_sums_task){.penalty = {v, 7}, .adds_loss = true},
                        &test_err));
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
    OK(vfl_ask_penalty(&loss, f->guest, (vfl_closed_penalty){v, 2}, &test_err));
    assert_near(loss, expected, 1e-6 * expected);
    finish(f);
}
END_TEST

/* A pass as a large fit asks for it. The scores take two chunks and a third for the tail, which
 * travels first if it is tested. The link's ending is left to the sums. */
static void check_overlapped_pass(bool tested, bool on_gpu)
{
    const link_case link = {.shape = VFL_SHAPE_SIGMOID,
                            .precision = (vfl_precision)12,
                            .rate = 1,
                            .own = 1,
                            .options = VFL_WITH_INTEGRALS | VFL_BEFORE_SUMS};
    const size_t rows = 41003;
    federation *f = start((test_plan){.two_party = true,
                                      .rows = rows,
                                      .hosts = {{.dense = 2, .closed = true}},
                                      .layout = VFL_LAYOUT_RESIDUALS,
                                      .cipher = cipher,
                                      .on_gpu = on_gpu},
                          1, VFL_WITH_SUMS | VFL_BOUNDED);
    const double *v = ask_scores(f, VFL_ALL_ROWS, 0.5);
    const vfl_link_task task = task_for(f, &link, v);
    double *penalty = penalty_gradient(f, v), sums[MOST], loss = 0;
    const double weight = 1000, noise = 0x1p-12 * sqrt((double)rows);
    bool holds = true;

    if (tested)
        OK(vfl_ask_range(&holds, f->guest, 2 * task.range, VFL_TAIL, &test_err));
    ck_assert(holds);
    OK(vfl_ask_link(f->guest, &task, &test_err));
    ck_assert(f->guest->lookup.begun);
    const vfl_sums_task asked = {.penalty = {v, weight}, .adds_loss = true, .loss = &loss};
    OK(vfl_ask_sums(sums, f->guest, &asked, &test_err));
    assert_scores(f, v);

    double expected = weight * vfl_dot(v, penalty + columns_of(f, VFL_GUEST), 2) / 2;
    vfl_scale(penalty, weight, penalty, all_columns(f));
    for (size_t i = 0; i < rows; i++) {
        const double z = score(f, v, i) + task.own[i];
        expected += vfl_shape_integral(VFL_SHAPE_SIGMOID, z);
        for (size_t j = 0; j < all_columns(f); j++)
            penalty[j] += cell(f, i, j) * vfl_shape_value(VFL_SHAPE_SIGMOID, z);
    }
    assert_near(loss, expected, 6 * 8 * noise);
    for (size_t j = 0; j < all_columns(f); j++)
        assert_near(sums[j], penalty[j], 8 * noise);
    finish(f);
}

START_TEST(the_steps_of_a_pass_overlap)
{
    check_overlapped_pass(_i, false);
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

    await_scores(f);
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
    OK(vfl_ask_sums(sums, f->guest, &(vfl_sums_task){0}, &test_err));
    assert_bytes_within(f, "lattice sums", 50 * rows, 53 * rows);
    assert_sums(f, sums, values, NULL);
    finish(f);
}
END_TEST

START_TEST(the_lattice_cipher_does_the_same)
{
    repeat_on_lattices(sums_on_every_layout, 7);
    repeat_on_lattices(the_steps_of_a_pass_overlap, 2);
    repeat_on_lattices(an_overflow_gives_no_sums, 2);
}
END_TEST

START_TEST(a_gpu_does_the_same)
{
    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (size_t k = 0; k < VFL_COUNT(layouts); k++)
        check_sums(&layouts[k], true);
    check_overlapped_pass(false, true);
    check_overlapped_pass(true, true);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_test(tests, the_lattice_cipher_fills_its_ciphertexts_on_many_rows);
    tcase_add_loop_test(tests, sums_on_every_layout, 0, VFL_COUNT(layouts));
    tcase_add_loop_test(tests, the_steps_of_a_pass_overlap, 0, 2);
    tcase_add_loop_test(tests, an_overflow_gives_no_sums, 0, 2);
    tcase_add_loop_test(tests, losses_are_summed_sliced_and_penalised, 0, 2);
    tcase_add_test(tests, the_lattice_cipher_does_the_same);
    tcase_add_test(tests, a_gpu_does_the_same);
}
