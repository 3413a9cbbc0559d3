/* Whole rounds of the link, with every party in one process. */
#include "core/link/link.h"
#include "tests/support/harness.h"

#include <math.h>
#include <sodium.h>
#include <stdbool.h>
#include <stdlib.h>

typedef struct {
    vfl_series series;
    size_t hosts;
    vfl_link_rows rows;
    vfl_seed mask_seed, host_seeds[VFL_MAX_HOSTS];
    double *scores;            /* each of these has all rows for party 0, then for party 1... */
    vfl_i128 *values, *losses; /* the losses stay zero for the variance */
    uint32_t *angles;
    uint8_t *remainders;
} round_data;

static void *zeroed(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (memory == NULL)
        abort();
    return memory;
}

static double angle_step(const vfl_series *series)
{
    return (series->range + (series->kind == VFL_SERIES_MEAN ? 15 : 28)) * 0x1p-31;
}

/* A third of the scores each cover the range, its middle and its ends, where the error peaks. */
static double summed_score(size_t row, double range)
{
    const double sign = row % 2 == 0 ? 1 : -1, near = fmin(range, 2) * test_uniform();

    if (row < 3)
        return range * ((double)row - 1);
    return sign * (row % 3 == 0 ? range * test_uniform() : row % 3 == 1 ? near : range - near);
}

static round_data *round_new(vfl_series_kind kind, uint32_t range, size_t hosts, size_t count)
{
    round_data *round = zeroed(1, sizeof *round);

    vfl_series_compute(&round->series, kind, kind == VFL_SERIES_MEAN ? VFL_FINE : VFL_FINEST,
                       range);
    round->hosts = hosts;
    round->rows = (vfl_link_rows){.evaluation = 7, .lane = 2, .first_row = 1001, .count = count};
    memset(&round->mask_seed, 0xff, sizeof round->mask_seed);
    for (size_t host = 0; host < hosts; host++)
        memset(&round->host_seeds[host], (int)host, sizeof round->host_seeds[host]);
    round->scores = zeroed((hosts + 1) * count, sizeof *round->scores);
    round->values = zeroed((hosts + 1) * count, sizeof *round->values);
    round->losses = zeroed((hosts + 1) * count, sizeof *round->losses);
    round->angles = zeroed((hosts + 1) * count, sizeof *round->angles);
    round->remainders = zeroed(count, vfl_series_remainder_bytes(&round->series));
    return round;
}

static void round_free(round_data *round)
{
    free(round->scores);
    free(round->values);
    free(round->losses);
    free(round->angles);
    free(round->remainders);
    free(round);
}

/* Each party's score is a whole number of angle steps, so that none is rounded. */
static void draw_scores(round_data *round)
{
    const double step = angle_step(&round->series), range = round->series.range;
    const size_t count = round->rows.count;

    for (size_t row = 0; row < count; row++) {
        round->scores[row] = step * trunc(summed_score(row, range) / step);
        for (size_t party = 1; party <= round->hosts; party++) {
            round->scores[party * count + row] = step * trunc(range * test_normal() / step);
            round->scores[row] -= round->scores[party * count + row];
        }
    }
}

typedef enum {
    MASK,
    SPLIT,
    COMBINE,
} round_step;

/* The guest's angles are masked. The other parties' stand for the arbiter's share, so their scores
 * get a multiple of 2^96, which must not matter. */
static void make_angles(round_data *round, size_t party, const vfl_link_rows *rows, size_t at)
{
    if (party == 0) {
        vfl_link_angles(round->angles + at, &round->series, NULL, round->scores + at, rows->count);
        vfl_link_mask(round->angles + at, &round->series, &round->mask_seed, rows);
        return;
    }
    for (size_t i = at; i < at + rows->count; i++) {
        const vfl_i128 share =
            llrint(ldexp(round->scores[i], VFL_SHARE_BITS)) + ((vfl_i128)i << 96);
        vfl_link_angles(round->angles + i, &round->series, &share, NULL, 1);
    }
}

/* One party's step, in calls of random lengths up to `longest`, or in one call if that is zero. */
static void take_step(round_data *round, round_step step, size_t party, vfl_link *link,
                      size_t longest, const uint32_t *summed)
{
    const vfl_series *series = &round->series;
    vfl_link_rows rows = round->rows;

    for (size_t done = 0; done < round->rows.count; done += rows.count) {
        const size_t left = round->rows.count - done, at = party * round->rows.count + done;
        uint8_t *remainders = round->remainders + done * vfl_series_remainder_bytes(series);

        rows.first_row = round->rows.first_row + done;
        rows.count = longest == 0 ? left : vfl_min(left, test_random() % (longest + 1));
        if (step == MASK)
            make_angles(round, party, &rows, at);
        else if (step == SPLIT)
            OK(vfl_link_split(link, remainders, series, round->host_seeds, &rows, summed + done,
                              &test_err));
        else
            OK(vfl_link_combine(link, round->values + at,
                                series->kind == VFL_SERIES_MEAN ? round->losses + at : NULL, series,
                                &round->mask_seed, party > 0 ? &round->host_seeds[party - 1] : NULL,
                                party > 0 ? NULL : remainders, &rows, &test_err));
    }
}

/* Bits 0, 1 and 2 of `on_gpu` put the arbiter, the guest and the hosts there. */
static void play(round_data *round, unsigned on_gpu, size_t longest)
{
    const size_t count = round->rows.count;
    uint32_t *summed = zeroed(count, sizeof *summed);
    vfl_link *links[3];

    for (unsigned role = 0; role < 3; role++)
        OK(vfl_link_open(&links[role],
                         test_device(on_gpu >> role & 1 ? VFL_DEVICE_GPU : VFL_DEVICE_CPU),
                         round->hosts, &test_err));
    for (size_t party = 0; party <= round->hosts; party++) {
        take_step(round, MASK, party, NULL, longest, summed);
        for (size_t row = 0; row < count; row++)
            summed[row] += round->angles[party * count + row];
    }
    take_step(round, SPLIT, 0, links[0], longest, summed);
    for (size_t party = 0; party <= round->hosts; party++)
        take_step(round, COMBINE, party, links[party == 0 ? 1 : 2], longest, summed);
    for (unsigned role = 0; role < 3; role++)
        vfl_link_close(links[role]);
    free(summed);
}

static bool is_narrower(vfl_i128 share, int bits)
{
    return share < (vfl_i128)1 << bits && share > -((vfl_i128)1 << bits);
}

/* The promised bounds, widened for scores that are up to `moved` from what their angles stand for.
 */
static void assert_accurate(const round_data *round, double moved)
{
    const bool is_mean = round->series.kind == VFL_SERIES_MEAN;
    const int bits = is_mean ? VFL_SHARE_BITS : VFL_VARIANCE_BITS;
    double value_error = 0, loss_error = 0;
    bool narrow = true;

    for (size_t row = 0; row < round->rows.count; row++) {
        vfl_i128 value = 0, loss = 0;
        double z = 0;

        for (size_t at = row; at < (round->hosts + 1) * round->rows.count;
             at += round->rows.count) {
            z += round->scores[at];
            value += round->values[at];
            loss += round->losses[at];
            narrow &= is_narrower(round->values[at], is_mean ? 100 : VFL_VARIANCE_SHARE_WIDTH) &&
                      is_narrower(round->losses[at], 100);
        }
        const double small = exp(-fabs(z));
        const double true_value = is_mean ? tanh(z / 2) / 2 : small / (1 + small) / (1 + small);
        const double true_loss = is_mean ? fabs(z) / 2 + log1p(small) - M_LN2 : 0;
        value_error = fmax(value_error, fabs(ldexp((double)value, -bits) - true_value));
        loss_error = fmax(loss_error, fabs(ldexp((double)loss, -bits) - true_loss));
    }
    ck_assert(narrow);
    ck_assert_msg(value_error < (is_mean ? 1e-6 : 1e-12) + moved / 4 &&
                      loss_error < 1e-6 + moved / 2,
                  "range %u, %zu hosts: the value is off by %g and the loss by %g",
                  round->series.range, round->hosts, value_error, loss_error);
}

static void check_accuracy(vfl_series_kind kind, uint32_t range, size_t hosts, size_t count)
{
    round_data *round = round_new(kind, range, hosts, count);

    draw_scores(round);
    play(round, 0, 0);
    assert_accurate(round, 0);
    round_free(round);
}

/* Play a round on the CPU in one call, and again as asked. */
static void check_same(vfl_series_kind kind, uint32_t range, size_t hosts, size_t count,
                       unsigned on_gpu, size_t longest)
{
    round_data *a = round_new(kind, range, hosts, count), *b = round_new(kind, range, hosts, count);
    const size_t all = (hosts + 1) * count;

    a->rows.first_row = b->rows.first_row = ((size_t)1 << 36) - count / 2; /* counters carry */
    draw_scores(a);
    memcpy(b->scores, a->scores, all * sizeof *a->scores);
    play(a, 0, 0);
    play(b, on_gpu, longest);
    assert_accurate(a, 0);
    const bool angles = !memcmp(a->angles, b->angles, all * sizeof *a->angles);
    const bool remainders =
        !memcmp(a->remainders, b->remainders, count * vfl_series_remainder_bytes(&a->series));
    const bool values = !memcmp(a->values, b->values, all * sizeof *a->values);
    const bool losses = !memcmp(a->losses, b->losses, all * sizeof *a->losses);
    ck_assert_msg(angles && remainders && values && losses,
                  "range %u, %zu hosts, devices %u: same angles %d, remainders %d, values %d, "
                  "losses %d",
                  range, hosts, on_gpu, angles, remainders, values, losses);
    round_free(a);
    round_free(b);
}

START_TEST(shares_sum_to_the_true_functions)
{
    for (uint32_t range = 1; range <= VFL_MAX_RANGE; range += 1 + range / 4)
        check_accuracy((vfl_series_kind)_i, range, 1, range < 500 ? 1200 : 150);
    check_accuracy((vfl_series_kind)_i, VFL_MAX_RANGE, 2, 300);
}
END_TEST

START_TEST(any_number_of_hosts)
{
    for (size_t hosts = 1; hosts <= VFL_MAX_HOSTS; hosts++)
        check_accuracy((vfl_series_kind)_i, 24, hosts, 150);
}
END_TEST

START_TEST(scores_round_to_the_nearest_angle)
{
    round_data *round = round_new(VFL_SERIES_VARIANCE, 8, 3, 2000);

    for (size_t i = 0; i < 4 * round->rows.count; i++)
        round->scores[i] = 4 * test_uniform() - 2;
    play(round, 0, 0);
    assert_accurate(round, 0.4 * 4 * angle_step(&round->series) / 2); /* slopes are under 0.1 */
    round_free(round);
}
END_TEST

START_TEST(cutting_the_rows_changes_nothing)
{
    check_same((vfl_series_kind)_i, 32, 1, 300, 0, 1);
    check_same((vfl_series_kind)_i, 33, 3, 1000, 0, 200);
    check_same((vfl_series_kind)_i, 1, 1, 70000, 0, 5000); /* more than a batch */
}
END_TEST

/* The digest comes from the formats in core/link/link.c, worked through in Python with its own
 * sines, BLAKE2b and ChaCha20. All the scores are zero. */
START_TEST(remainders_match_a_known_answer)
{
    round_data *round = round_new(VFL_SERIES_MEAN, 8, 3, 20);
    uint8_t digest[crypto_hash_sha256_BYTES];
    char hex[2 * sizeof digest + 1];

    play(round, 0, 0);
    crypto_hash_sha256(digest, round->remainders, 20 * vfl_series_remainder_bytes(&round->series));
    sodium_bin2hex(hex, sizeof hex, digest, sizeof digest);
    ck_assert_str_eq(hex, "7677cf94119cf3b5b6fad919a80a5b503bf1430eacdcb48f083f78431555633f");
    round_free(round);
}
END_TEST

static size_t equal_bytes(const void *a, const void *b, size_t bytes)
{
    size_t equal = 0;

    for (size_t i = 0; i < bytes; i++)
        equal += ((const uint8_t *)a)[i] == ((const uint8_t *)b)[i];
    return equal;
}

START_TEST(streams_differ_with_evaluation_lane_row_and_seed)
{
    const size_t count = 500;
    round_data *a = round_new(VFL_SERIES_MEAN, 8, 1, count);
    round_data *b = round_new(VFL_SERIES_MEAN, 8, 1, count);
    const size_t bytes = count * vfl_series_remainder_bytes(&a->series);

    b->rows.evaluation += (uint64_t)(_i == 0) << 40;
    b->rows.lane += _i == 1;
    b->rows.first_row += _i == 2;
    b->mask_seed.bytes[31] ^= _i == 3;
    b->host_seeds[0].bytes[31] ^= _i == 3;
    play(a, 0, 0);
    play(b, 0, 0);
    ck_assert_uint_lt(equal_bytes(a->angles, b->angles, 4 * count), 4 * count / 100);
    ck_assert_uint_lt(equal_bytes(a->remainders, b->remainders, bytes), bytes / 200);
    round_free(a);
    round_free(b);
}
END_TEST

/* The hiding rests on the parts' full width, so no bit of a remainder may be biased, and the widest
 * must come near the limit. */
START_TEST(remainders_fill_their_width)
{
    const size_t bytes = _i == VFL_SERIES_MEAN ? 11 : 13;

    for (size_t hosts = 1; hosts <= VFL_MAX_HOSTS; hosts *= 2) {
        round_data *round = round_new((vfl_series_kind)_i, 8, hosts, 400);
        const size_t count = 2 * round->rows.count * round->series.terms;
        double squares = 0;

        play(round, 0, 0);
        for (size_t bit = 0; bit < 8 * bytes; bit++) {
            size_t set = 0;

            for (size_t i = 0; i < count; i++)
                set += round->remainders[i * bytes + bit / 8] >> bit % 8 & 1;
            ck_assert_double_eq_tol((double)set / (double)count, 0.5, 0.025);
        }
        for (size_t i = 0; i < count; i++)
            squares += pow((int8_t)round->remainders[(i + 1) * bytes - 1] + 0.5, 2);
        /* In units of the top byte, a part is uniform over a width of 128 / hosts. */
        ck_assert_double_eq_tol(squares / (double)count * 12 * (double)hosts / (128 * 128), 1, 0.1);
        round_free(round);
    }
}
END_TEST

START_TEST(any_remainders_give_narrow_shares)
{
    round_data *round = round_new((vfl_series_kind)_i, VFL_MAX_RANGE, 1, 200);
    const size_t bytes = _i == VFL_SERIES_MEAN ? 11 : 13;
    vfl_link *link;

    for (size_t i = 1; i <= 2 * round->rows.count * round->series.terms; i++)
        round->remainders[i * bytes - 1] = 0x80;
    OK(vfl_link_open(&link, test_device(VFL_DEVICE_CPU), 1, &test_err));
    take_step(round, COMBINE, 0, link, 0, NULL);
    for (size_t row = 0; row < round->rows.count; row++)
        ck_assert(is_narrower(round->losses[row], 100) &&
                  is_narrower(round->values[row], bytes == 11 ? 100 : VFL_VARIANCE_SHARE_WIDTH));
    vfl_link_close(link);
    round_free(round);
}
END_TEST

START_TEST(gpu_agrees_to_the_bit)
{
    static const struct {
        uint32_t range;
        size_t hosts, count, longest;
    } cases[] = {{1, 1, 70000, 0}, {8, 1, 1, 0},        {31, 2, 333, 40},         {32, 3, 1000, 0},
                 {64, 32, 100, 0}, {180, 1, 3000, 900}, {VFL_MAX_RANGE, 2, 70, 0}};

    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (size_t i = 0; i < VFL_COUNT(cases); i++)
        check_same(VFL_SERIES_MEAN, cases[i].range, cases[i].hosts, cases[i].count, 7,
                   cases[i].longest);
    for (uint32_t range = 10; range < 24; range++) /* every length of the last tile */
        check_same(VFL_SERIES_MEAN, range, 1, 45, 7, 0);
}
END_TEST

START_TEST(parties_may_use_different_devices)
{
    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (unsigned on_gpu = 1; on_gpu < 7; on_gpu++)
        check_same(VFL_SERIES_MEAN, 48, 2, 500, on_gpu, 300);
    check_same(VFL_SERIES_VARIANCE, 48, 2, 500, 7, 300);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, shares_sum_to_the_true_functions, 0, 2);
    tcase_add_loop_test(tests, any_number_of_hosts, 0, 2);
    tcase_add_test(tests, scores_round_to_the_nearest_angle);
    tcase_add_loop_test(tests, cutting_the_rows_changes_nothing, 0, 2);
    tcase_add_test(tests, remainders_match_a_known_answer);
    tcase_add_loop_test(tests, streams_differ_with_evaluation_lane_row_and_seed, 0, 4);
    tcase_add_loop_test(tests, remainders_fill_their_width, 0, 2);
    tcase_add_loop_test(tests, any_remainders_give_narrow_shares, 0, 2);
    tcase_add_test(tests, gpu_agrees_to_the_bit);
    tcase_add_test(tests, parties_may_use_different_devices);
}
