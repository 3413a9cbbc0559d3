/* The series, its parser, and the integer sines. */
#include "core/link/arithmetic.h"
#include "tests/support/harness.h"

#include <math.h>

static vfl_series sent, parsed;

static double distance(vfl_phasor phasor, uint32_t angle)
{
    const long double radians = M_PIl * ldexpl((int32_t)angle, -31);

    return (double)hypotl(ldexpl(phasor.cosine, -VFL_PHASOR_BITS) - cosl(radians),
                          ldexpl(phasor.sine, -VFL_PHASOR_BITS) - sinl(radians));
}

START_TEST(harmonics_stay_on_the_circle)
{
    for (uint32_t trial = 0; trial < 3000; trial++) {
        const uint32_t near_an_eighth = (trial / 3 << 29) + trial % 3 - 1;
        const uint32_t angle = trial < 24 ? near_an_eighth : (uint32_t)test_random();
        vfl_harmonics harmonics = vfl_harmonics_of(angle);
        double worst = 0;

        for (uint32_t k = 1; k < (trial < 30 ? 2 * VFL_MAX_TERMS : 8); k += 2)
            worst = fmax(worst, distance(vfl_harmonics_take(&harmonics), k * angle) / k);
        ck_assert_double_lt(worst, 0x1p-56);
    }
}
END_TEST

START_TEST(term_counts_are_known)
{
    static const uint32_t known[][3] = {{1, 12, 47},     {8, 16, 57},     {16, 21, 68},
                                        {32, 32, 91},    {64, 54, 138},   {128, 97, 234},
                                        {180, 133, 312}, {512, 358, 809}, {4096, 2785, 6176}};

    for (size_t i = 0; i < VFL_COUNT(known); i++) {
        vfl_series_compute(&sent, VFL_SERIES_MEAN, VFL_FINE, known[i][0]);
        ck_assert_uint_eq(sent.terms, known[i][1]);
        ck_assert_uint_eq(vfl_series_remainder_bytes(&sent), 22 * (size_t)known[i][1]);
        vfl_series_compute(&sent, VFL_SERIES_VARIANCE, VFL_FINEST, known[i][0]);
        ck_assert_uint_eq(sent.terms, known[i][2]);
        ck_assert_uint_eq(vfl_series_remainder_bytes(&sent), 26 * (size_t)known[i][2]);
    }
}
END_TEST

START_TEST(parser_keeps_the_peers_rounding)
{
    static uint8_t unaligned[sizeof sent + 1];
    const vfl_series_kind kind = (vfl_series_kind)_i;

    for (uint32_t range = 1; range <= VFL_MAX_RANGE; range *= 4) {
        vfl_series_compute(&sent, kind, kind == VFL_SERIES_MEAN ? VFL_FINE : VFL_FINEST, range);
        sent.coefficients[0][0] += sent.coefficients[0][0] >> 50;
        sent.coefficients[sent.terms - 1][0]--;
        memcpy(unaligned + 1, &sent, vfl_series_bytes(&sent));
        OK(vfl_series_parse(&parsed, unaligned + 1, vfl_series_bytes(&sent), kind,
                            kind == VFL_SERIES_MEAN ? VFL_FINE : VFL_FINEST, range, &test_err));
        ck_assert(memcmp(&parsed, &sent, vfl_series_bytes(&sent)) == 0);
    }
}
END_TEST

static vfl_status parse_mean(size_t bytes, uint32_t range)
{
    return vfl_series_parse(&parsed, &sent, bytes, VFL_SERIES_MEAN, VFL_FINE, range, &test_err);
}

START_TEST(parser_refuses_another_series)
{
    vfl_series_compute(&sent, VFL_SERIES_MEAN, VFL_FINE, 32);
    const size_t bytes = vfl_series_bytes(&sent);

    FAILS(parse_mean(0, 32), VFL_EPROTO, "cut short");
    FAILS(parse_mean(bytes - 1, 32), VFL_EPROTO, "bytes in place of");
    FAILS(parse_mean(bytes + 16, 32), VFL_EPROTO, "bytes in place of");
    FAILS(parse_mean(bytes, 33), VFL_EPROTO, "range of 33");
    FAILS(parse_mean(bytes, 0), VFL_EPROTO, "no series covers");
    FAILS(parse_mean(bytes, VFL_MAX_RANGE + 1), VFL_EPROTO, "no series covers");
    FAILS(vfl_series_parse(&parsed, &sent, bytes, VFL_SERIES_VARIANCE, VFL_FINEST, 32, &test_err),
          VFL_EPROTO, "not the one");
    sent.coefficients[4][1] = INT64_MIN;
    FAILS(parse_mean(bytes, 32), VFL_EPROTO, "term 5");
}
END_TEST

START_TEST(parser_refuses_any_flip_beyond_rounding)
{
    vfl_series_compute(&sent, VFL_SERIES_MEAN, VFL_FINE, 1);
    const size_t bytes = vfl_series_bytes(&sent);

    for (size_t bit = 0; bit < 8 * bytes; bit++) {
        if (bit >= 8 * offsetof(vfl_series, coefficients) && bit % 64 < 16)
            continue;
        ((uint8_t *)&sent)[bit / 8] ^= (uint8_t)(1 << bit % 8);
        ck_assert_int_eq(parse_mean(bytes, 1), VFL_EPROTO);
        ((uint8_t *)&sent)[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    OK(parse_mean(bytes, 1));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, harmonics_stay_on_the_circle);
    tcase_add_test(tests, term_counts_are_known);
    tcase_add_loop_test(tests, parser_keeps_the_peers_rounding, 0, 2);
    tcase_add_test(tests, parser_refuses_another_series);
    tcase_add_test(tests, parser_refuses_any_flip_beyond_rounding);
}
