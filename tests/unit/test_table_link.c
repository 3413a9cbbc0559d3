/* The table link: its noise, its bias and its size, on either device. */
#include "core/paillier/fixed_point.h"
#include "core/transfer/table_device.h"
#include "core/transfer/table_link.h"
#include "tests/support/transfers.h"

/* Both sides of one run. Arrays of two are the holder's and then the chooser's. */
typedef struct {
    test_transfers pair;
    vfl_table_link_request request;
    size_t count;
    double *own, *factors, *hidden; /* the last is the score that they share */
    vfl_i128 *scores[2];
    vfl_table_link links[2];
} scene;

static void set_scene(scene *s, vfl_table_link_request request, size_t count)
{
    *s = (scene){.pair = test_transfers_open(), .request = request, .count = count};
    s->request.wrap_bits = 44;
    s->own = VFL_NEW(&s->pair.arena, double, count);
    s->hidden = VFL_NEW(&s->pair.arena, double, count);
    s->factors = request.factor_bits > 0 ? VFL_NEW(&s->pair.arena, double, count) : NULL;
    for (size_t side = 0; side < 2; side++)
        s->scores[side] = VFL_NEW(&s->pair.arena, vfl_i128, count);
    for (size_t i = 0; i < count; i++) {
        const double edge = request.range - 1e-6;
        s->hidden[i] = i < 200 ? (i % 2 ? edge : -edge) : edge * (2 * test_uniform() - 1);
        s->scores[1][i] = (vfl_i128)(int64_t)test_random() * 4096 + test_random() % 4096;
        s->scores[0][i] = vfl_to_fixed(s->hidden[i], VFL_TABLE_SCORE_BITS) - s->scores[1][i];
    }
}

static void prepare(scene *s)
{
    const vfl_table_link_plan plan = vfl_table_link_choose_plan(s->request);

    for (size_t side = 0; side < 2; side++) {
        vfl_table_link *link = &s->links[side];
        ck_assert(vfl_table_link_lay_out(link, plan, s->request));
        OK(vfl_table_link_prepare(link, &s->pair.arena, s->request, s->count, side == 0,
                                  &test_err));
        link->rows.scores = s->scores[side];
        for (size_t f = 0; f < VFL_TABLE_FUNCTIONS; f++)
            link->rows.out[f] = VFL_NEW(&s->pair.arena, vfl_i128, s->count);
    }
    s->links[0].rows.own = s->own;
    s->links[0].rows.factors = s->factors;
}

static uint8_t *finish(scene *s)
{
    uint8_t *flips = VFL_NEW(&s->pair.arena, uint8_t, vfl_table_link_flip_bytes(s->links));

    vfl_table_link_end_choosing(&s->links[1], flips);
    vfl_table_link_end_holding(&s->links[0], flips);
    return flips;
}

static uint8_t *play(scene *s)
{
    prepare(s);
    test_transfers_run(&s->pair, &s->links[0].steps, &s->links[1].steps, s->count);
    return finish(s);
}

static double error_of(const scene *s, size_t function, size_t i)
{
    const double z = s->own[i] + s->hidden[i], factor = s->factors != NULL ? s->factors[i] : 1;
    const vfl_i128 sum = s->links[0].rows.out[function][i] + s->links[1].rows.out[function][i];

    return ldexp((double)sum, -VFL_TABLE_SCORE_BITS) -
           factor * (function > 0 ? vfl_shape_integral : vfl_shape_value)(s->request.shape, z);
}

/* The errors of every `stride`th row from `first` have at most this deviation, and no more of a
 * mean than chance and a bias of 1e-6 allow. */
static void assert_errors(const scene *s, size_t function, size_t first, size_t stride, double most)
{
    double sum = 0, squares = 0, count = 0;

    for (size_t i = first; i < s->count; i += stride) {
        const double factor = s->factors != NULL ? fmax(s->factors[i], 1) : 1;
        const double error = error_of(s, function, i) / factor;
        sum += error;
        squares += error * error;
        count++;
    }
    const double deviation = sqrt(squares / count);
    ck_assert_msg(deviation < most, "function %zu at %zu: a deviation of %g, over %g", function,
                  first, deviation, most);
    ck_assert_double_eq_tol(sum / count, 0, 1e-6 + 5 * deviation / sqrt(count));
}

START_TEST(at_every_precision_the_noise_is_within_bounds_and_has_no_bias)
{
    static const double totals[] = {-30, -9, -3, -1.3, -0.6, 0, 0.8, 2};
    const size_t kinds = VFL_COUNT(totals);

    for (unsigned bits = VFL_NOISIEST; bits <= VFL_QUIETEST; bits++) {
        for (vfl_shape shape = VFL_SHAPE_SIGMOID; shape <= VFL_SHAPE_SLOPE; shape++) {
            const bool integral = shape == VFL_SHAPE_SIGMOID;
            const uint32_t range = bits % 3 == 0 ? VFL_TABLE_MAX_RANGE : 3 * bits - 20;
            scene s;
            set_scene(&s, (vfl_table_link_request){shape, bits, range, .integral = integral},
                      2000 * kinds);
            for (size_t i = 0; i < s.count; i++)
                s.own[i] = totals[i % kinds] - s.hidden[i];
            play(&s);
            for (size_t kind = 0; kind < kinds; kind++)
                for (size_t f = 0; f <= integral; f++)
                    assert_errors(&s, f, kind, kinds, ldexp(f > 0 ? 8 : 1, -(int)bits));
            test_transfers_close(&s.pair);
        }
    }
}

START_TEST(factors_and_far_scores_are_followed)
{
    scene s;

    set_scene(&s, (vfl_table_link_request){VFL_SHAPE_SIGMOID, 10, 12, 12, .integral = true}, 8000);
    for (size_t i = 0; i < s.count; i++) {
        s.own[i] = i % 4 == 0 ? 1e5 * test_normal() : 3 * test_normal();
        s.factors[i] = i % 5 == 0 ? 0 : i % 5 == 1 ? 4096 : exp2(16 * test_uniform() - 4);
    }
    play(&s);
    assert_errors(&s, 0, 0, 1, 0x1p-10);
    assert_errors(&s, 1, 0, 1, 0x1p-7);
    test_transfers_close(&s.pair);
}

START_TEST(what_the_parties_hear_looks_random_though_every_row_is_the_same)
{
    scene s;

    set_scene(&s, (vfl_table_link_request){VFL_SHAPE_SIGMOID, 9, 7, .integral = true}, 4000);
    for (size_t i = 0; i < s.count; i++)
        s.scores[0][i] = s.scores[1][i] = 0;
    const uint8_t *flips = play(&s);
    const size_t bytes = s.links->steps.packed_bytes;
    for (size_t i = 0; i < s.count; i++) /* the last byte is not full */
        s.pair.answer[i * bytes + bytes - 1] = (uint8_t)test_random();
    test_assert_uniform(s.pair.answer, s.count, bytes);
    test_assert_uniform(flips, vfl_table_link_flip_bytes(s.links), 1);
    test_transfers_close(&s.pair);
}

START_TEST(a_row_takes_few_bytes)
{
    static const struct {
        unsigned noise_bits;
        uint32_t range;
        size_t most;
    } sizes[] = {{6, 8, 70}, {10, 8, 160}, {10, 16, 240}, {15, 16, 540}};

    for (size_t k = 0; k < VFL_COUNT(sizes); k++) {
        const vfl_table_link_request request = {VFL_SHAPE_SIGMOID, sizes[k].noise_bits,
                                                sizes[k].range, .wrap_bits = 44};
        vfl_table_link link;
        ck_assert(vfl_table_link_lay_out(&link, vfl_table_link_choose_plan(request), request));
        ck_assert_uint_le(link.steps.packed_bytes + link.steps.count * VFL_TRANSFER_BYTES,
                          sizes[k].most);
    }
}

START_TEST(every_request_has_a_plan_and_a_damaged_plan_is_refused_or_safe)
{
    size_t refused = 0, run = 0;

    for (unsigned trial = 0; trial < 640; trial++) {
        const vfl_table_link_request request = {.shape = VFL_SHAPE_SIGMOID,
                                                .noise_bits = VFL_NOISIEST + trial % 10,
                                                .range = 1 + trial / 10,
                                                .factor_bits = VFL_TABLE_MAX_FACTOR_BITS,
                                                .wrap_bits = 48,
                                                .integral = true};
        vfl_table_link_plan plan = vfl_table_link_choose_plan(request);
        vfl_table_link link;
        ck_assert(vfl_table_link_lay_out(&link, plan, request));
        ((uint8_t *)&plan)[test_random() % sizeof plan] = (uint8_t)(test_random() % 70);
        if (!vfl_table_link_lay_out(&link, plan, request)) {
            refused++;
            continue;
        }
        ck_assert_uint_le(link.steps.count, VFL_MAX_BLOCKS);
        ck_assert_uint_le(link.steps.packed_bytes, VFL_TABLE_ENTRIES * 8 + VFL_MAX_BLOCKS * 16);
        run++;
    }
    ck_assert(refused > 100 && run > 100);
}

/* One side runs on the GPU and the other on the CPU, in chunks that end within a group of rows. */
START_TEST(a_gpu_and_a_cpu_understand_each_other)
{
    const vfl_device *device = test_device(VFL_DEVICE_GPU);
    const bool holds = _i == 0;
    void *state = NULL;
    scene s;

    if (device == NULL)
        return;
    const vfl_table_link_device_ops *gpu = vfl_device_table(device, "vfl_gpu_table_link", NULL);
    set_scene(&s, (vfl_table_link_request){VFL_SHAPE_SIGMOID, 11, 21, 12, .integral = true}, 70001);
    for (size_t i = 0; i < s.count; i++) {
        s.own[i] = 2 * test_normal() - s.hidden[i];
        s.factors[i] = 3 * test_uniform();
    }
    prepare(&s);
    const vfl_steps *holder = &s.links[0].steps, *chooser = &s.links[1].steps;
    const vfl_extension_secrets secrets =
        vfl_extension_secrets_of(holds ? s.pair.holder : s.pair.chooser);
    const size_t chunk = (size_t)400 * VFL_BLOCK, blocks = vfl_steps_blocks(holder, chunk);
    vfl_u128 *request = VFL_NEW(&s.pair.arena, vfl_u128, (blocks * VFL_TREES));
    vfl_u128 *keys = VFL_NEW(&s.pair.arena, vfl_u128, (blocks * VFL_BLOCK));
    uint8_t *answer = VFL_NEW(&s.pair.arena, uint8_t, (chunk * holder->packed_bytes + 16));
    OK(gpu->open(&state, &secrets, &test_err));
    for (size_t first = 0; first < s.count; first += chunk) {
        const vfl_steps_rows rows = {first, vfl_min(chunk, s.count - first),
                                     UINT32_MAX - 101 + vfl_steps_blocks(holder, first)};
        if (holds) {
            ck_assert(vfl_steps_ask(chooser, s.pair.chooser, request, keys, rows));
            OK(gpu->answer(state, holder, answer, request, rows, &test_err));
            ck_assert(vfl_steps_end(chooser, s.pair.chooser, answer, keys, rows));
        } else {
            OK(gpu->ask(state, chooser, request, rows, &test_err));
            ck_assert(vfl_steps_answer(holder, s.pair.holder, answer, request, rows));
            OK(gpu->end(state, chooser, answer, rows, &test_err));
        }
    }
    gpu->close(state);
    finish(&s);
    assert_errors(&s, 0, 0, 1, 0x1p-11);
    assert_errors(&s, 1, 0, 1, 0x1p-8);
    test_transfers_close(&s.pair);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, at_every_precision_the_noise_is_within_bounds_and_has_no_bias);
    tcase_add_test(tests, factors_and_far_scores_are_followed);
    tcase_add_test(tests, what_the_parties_hear_looks_random_though_every_row_is_the_same);
    tcase_add_test(tests, a_row_takes_few_bytes);
    tcase_add_test(tests, every_request_has_a_plan_and_a_damaged_plan_is_refused_or_safe);
    tcase_add_loop_test(tests, a_gpu_and_a_cpu_understand_each_other, 0, 2);
}
