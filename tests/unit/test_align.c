/* Blinding, and the IFMA engine against libsodium. tests/jobs/test_channels.py aligns whole lists.
 */
#include "core/curve/ristretto8.h"
#include "tests/support/harness.h"

#include <sodium.h>
#include <stdio.h>

#define GROUP VFL_POINTS_AT_ONCE

static const vfl_ristretto8 *ifma(void)
{
    if (vfl_ristretto8_ifma() == NULL)
        test_skip("the processor lacks AVX-512 IFMA");
    return vfl_ristretto8_ifma();
}

/* Random bytes, or in odd rounds long runs of zeros and ones, which provoke carries. */
static void fill(uint8_t *bytes, size_t count, size_t round)
{
    uint8_t run = 0;

    for (size_t i = 0; i < count; i++) {
        if (test_random() % 12 == 0)
            run = (uint8_t)~run;
        bytes[i] = round % 2 == 0 || test_random() % 16 == 0 ? (uint8_t)test_random() : run;
    }
}

/* First 1, -1, and each digit repeated; then any. */
static vfl_scalar scalar_for(size_t round)
{
    const vfl_scalar one = {{1}};
    vfl_scalar scalar = one;

    if (round == 1) {
        crypto_core_ristretto255_scalar_negate(scalar.bytes, one.bytes);
    } else if (round > 1) {
        memset(scalar.bytes, (int)(0x11 * (round - 1)), sizeof scalar.bytes);
        if (round > 16)
            fill(scalar.bytes, sizeof scalar.bytes, round);
        scalar.bytes[15] |= round > 16;
        scalar.bytes[31] &= 15;
    }
    return scalar;
}

START_TEST(ifma_gives_the_bytes_of_libsodium)
{
    for (size_t round = 0; round < 200 && ifma() != NULL; round++) {
        const vfl_scalar first = scalar_for(round), second = scalar_for(199 - round);
        uint8_t hashes[GROUP * VFL_POINT_HASH_BYTES];
        vfl_curve_point got[GROUP], wanted[GROUP];

        fill(hashes, sizeof hashes, round / 2);
        for (size_t i = 0; i < GROUP; i++) /* or one might map to the identity */
            hashes[i * VFL_POINT_HASH_BYTES + 40] = 0x5a;
        ifma()->multiply_hashes(got, &first, hashes);
        vfl_ristretto8_portable.multiply_hashes(wanted, &first, hashes);
        ck_assert_mem_eq(got, wanted, sizeof got);

        ck_assert(ifma()->multiply_points(got, &second));
        ck_assert(vfl_ristretto8_portable.multiply_points(wanted, &second));
        ck_assert_mem_eq(got, wanted, sizeof got);
    }
}

/* The numbers near 0, then those near p and up to 2^255 - 1, then any. */
static vfl_curve_point candidate(size_t round)
{
    vfl_curve_point point = {{(uint8_t)round}};

    if (round >= 64) {
        memset(point.bytes, 0xff, sizeof point.bytes);
        point.bytes[0] = (uint8_t)(round + 128);
        point.bytes[31] = 0x7f;
    }
    if (round >= 128) {
        fill(point.bytes, sizeof point.bytes, round);
        point.bytes[0] &= round % 8 < 6 ? 0xfe : 0xff;
    }
    return point;
}

START_TEST(ifma_refuses_what_libsodium_refuses)
{
    const vfl_scalar scalar = scalar_for(5);
    vfl_curve_point valid;
    size_t accepted = 0;

    ck_assert_int_eq(crypto_scalarmult_ristretto255_base(valid.bytes, scalar.bytes), 0);
    for (size_t round = 0; round < 600 && ifma() != NULL; round++) {
        vfl_curve_point got[GROUP], wanted[GROUP];

        for (size_t i = 0; i < GROUP; i++)
            got[i] = wanted[i] = i == round / 2 % GROUP ? candidate(round) : valid;
        const bool is_point = vfl_ristretto8_portable.multiply_points(wanted, &scalar);
        ck_assert_int_eq(ifma()->multiply_points(got, &scalar), is_point);
        if (is_point)
            ck_assert_mem_eq(got, wanted, sizeof got);
        accepted += is_point;
    }
    ck_assert(ifma() == NULL || (accepted > 20 && accepted < 200));
}

START_TEST(blinding_commutes_and_keeps_ids_apart)
{
    enum {
        COUNT = 21
    };
    const vfl_scalar a = scalar_for(20), b = scalar_for(22);
    char text[COUNT * 4];
    size_t start[COUNT];
    uint32_t forwards[COUNT], backwards[COUNT];
    vfl_curve_point ab[COUNT], ba[COUNT];

    for (uint32_t i = 0; i < COUNT; i++) {
        start[i] = 4 * (size_t)i;
        snprintf(text + start[i], 4, "%u", i);
        forwards[i] = backwards[COUNT - 1 - i] = i;
    }
    const vfl_ids ids = {COUNT, text, start};
    vfl_blind_ids(ab, &a, ids, (vfl_rows){COUNT, forwards});
    vfl_blind_ids(ba, &b, ids, (vfl_rows){COUNT, backwards});
    ck_assert_mem_ne(&ab[0], &ba[COUNT - 1], sizeof *ab);
    ck_assert(vfl_blind_points(ab, COUNT, &b) && vfl_blind_points(ba, COUNT, &a));
    for (size_t i = 0; i < COUNT; i++)
        for (size_t j = 0; j < COUNT; j++)
            ck_assert_int_eq(memcmp(&ab[i], &ba[j], sizeof *ab) == 0, i == backwards[j]);

    ab[COUNT - 1] = (vfl_curve_point){0};
    ck_assert(!vfl_blind_points(ab, COUNT, &a));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ifma_gives_the_bytes_of_libsodium);
    tcase_add_test(tests, ifma_refuses_what_libsodium_refuses);
    tcase_add_test(tests, blinding_commutes_and_keeps_ids_apart);
}
