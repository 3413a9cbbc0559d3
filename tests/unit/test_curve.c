/* Blinding: the vector engines, the GPU, and the GPU's code compiled for this processor, each
 * against libsodium. */
#include "core/curve/oprf.h"
#include "core/curve/ristretto8.h"
#include "tests/support/harness.h"

#include "gpu/curve/thread.cuh"

#include <gmp.h>
#include <sodium.h>
#include <stdio.h>

#define GROUP VFL_POINTS_AT_ONCE

/* 0 for AVX2, and 1 for IFMA. */
static const vfl_ristretto8 *vector_engine(int which)
{
    const vfl_ristretto8 *engine = which == 0 ? vfl_ristretto8_avx2() : vfl_ristretto8_ifma();

    if (engine == NULL)
        test_skip(which == 0 ? "the processor lacks AVX2" : "the processor lacks AVX-512 IFMA");
    return engine;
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

START_TEST(an_engine_gives_the_bytes_of_libsodium)
{
    const vfl_ristretto8 *engine = vector_engine(_i);

    for (size_t round = 0; round < 200 && engine != NULL; round++) {
        const vfl_scalar first = scalar_for(round), second = scalar_for(199 - round);
        uint8_t hashes[GROUP * VFL_POINT_HASH_BYTES];
        vfl_curve_point got[GROUP], wanted[GROUP];

        fill(hashes, sizeof hashes, round / 2);
        for (size_t i = 0; i < GROUP; i++) /* or one might map to the identity */
            hashes[i * VFL_POINT_HASH_BYTES + 40] = 0x5a;
        engine->multiply_hashes(got, &first, hashes);
        vfl_ristretto8_portable.multiply_hashes(wanted, &first, hashes);
        ck_assert_mem_eq(got, wanted, sizeof got);

        ck_assert(engine->multiply_points(got, &second));
        ck_assert(vfl_ristretto8_portable.multiply_points(wanted, &second));
        ck_assert_mem_eq(got, wanted, sizeof got);
    }
}

/* The numbers near 0, then those near p and up to 2^255 - 1, then any. */
static vfl_curve_point candidate(size_t round)
{
    vfl_curve_point out = {{(uint8_t)round}};

    if (round >= 64) {
        memset(out.bytes, 0xff, sizeof out.bytes);
        out.bytes[0] = (uint8_t)(round + 128);
        out.bytes[31] = 0x7f;
    }
    if (round >= 128) {
        fill(out.bytes, sizeof out.bytes, round);
        out.bytes[0] &= round % 8 < 6 ? 0xfe : 0xff;
    }
    return out;
}

START_TEST(an_engine_refuses_what_libsodium_refuses)
{
    const vfl_ristretto8 *engine = vector_engine(_i);
    const vfl_scalar scalar = scalar_for(5);
    vfl_curve_point valid;
    size_t accepted = 0;

    ck_assert_int_eq(crypto_scalarmult_ristretto255_base(valid.bytes, scalar.bytes), 0);
    for (size_t round = 0; round < 600 && engine != NULL; round++) {
        vfl_curve_point got[GROUP], wanted[GROUP];

        for (size_t i = 0; i < GROUP; i++)
            got[i] = wanted[i] = i == round / 2 % GROUP ? candidate(round) : valid;
        const bool is_point = vfl_ristretto8_portable.multiply_points(wanted, &scalar);
        ck_assert_int_eq(engine->multiply_points(got, &scalar), is_point);
        if (is_point)
            ck_assert_mem_eq(got, wanted, sizeof got);
        accepted += is_point;
    }
    ck_assert(engine == NULL || (accepted > 20 && accepted < 200));
}

START_TEST(an_evaluated_point_with_its_top_bit_set_is_refused)
{
    const vfl_scalar blind = {{7}};
    vfl_curve_point evaluated;
    uint8_t out[VFL_OPRF_BYTES];

    vfl_oprf_point(&evaluated, "id", 2);
    ck_assert(vfl_oprf_finalize(out, &blind, "id", 2, &evaluated));
    evaluated.bytes[31] ^= 128;
    ck_assert(!vfl_oprf_finalize(out, &blind, "id", 2, &evaluated));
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

static void check_number(field got, mpz_t wanted, const mpz_t p)
{
    field limbs = {{0}};

    mpz_mod(wanted, wanted, p);
    mpz_export(limbs.limb, NULL, -1, sizeof *limbs.limb, 0, 0, wanted);
    got = canonical(got);
    if (memcmp(&got, &limbs, sizeof got) != 0)
        ck_abort_msg("the field and GMP disagree");
}

/* The numbers around 0, p, 2^255, 2p and 2^256, then any. */
static field operand(size_t round)
{
    static const uint32_t lowest[] = {0,    1,    18,   19,   37,   38, -39U,
                                      -38U, -37U, -20U, -19U, -18U, -1U};
    const size_t kind = round / VFL_COUNT(lowest);
    field out;

    fill((uint8_t *)&out, sizeof out, round);
    if (kind < 4) {
        memset(&out, kind % 2 == 0 ? 0 : 0xff, sizeof out);
        out.limb[0] = lowest[round % VFL_COUNT(lowest)];
        out.limb[LIMBS - 1] ^= kind < 2 ? 0 : 0x80000000;
    }
    return out;
}

START_TEST(the_field_of_the_gpu_agrees_with_gmp)
{
    const size_t operands = 150;
    mpz_t p, x, y, wanted;

    mpz_inits(p, x, y, wanted, NULL);
    mpz_setbit(p, 255);
    mpz_sub_ui(p, p, 19);
    for (size_t round = 0; round < operands * operands; round++) {
        const field a = operand(round / operands), b = operand(round % operands);
        mpz_import(x, LIMBS, -1, sizeof *a.limb, 0, 0, a.limb);
        mpz_import(y, LIMBS, -1, sizeof *b.limb, 0, 0, b.limb);
        mpz_add(wanted, x, y);
        check_number(add(a, b), wanted, p);
        mpz_sub(wanted, x, y);
        check_number(subtract(a, b), wanted, p);
        mpz_mul(wanted, x, y);
        check_number(multiply(a, b), wanted, p);
        mpz_mul(wanted, y, y);
        check_number(square(b), wanted, p);
        check_number(b, y, p);
    }
    mpz_clears(p, x, y, wanted, NULL);
}

/* Id i has i bytes, so they span the first three blocks of the hash. */
#define IDS ((size_t)300)

static vfl_ids ids_of_every_length(void)
{
    static char text[IDS * IDS];
    static size_t start[IDS];

    for (size_t i = 0; i < IDS; i++) {
        start[i] = (IDS - 1 - i) * IDS;
        for (size_t j = 0; j < i; j++)
            text[start[i] + j] = (char)(1 + test_random() % 255);
    }
    return (vfl_ids){IDS, text, start};
}

static vfl_curve_point libsodium_blinds(const vfl_scalar *scalar, const char *id)
{
    static const uint8_t purpose[16] = "vfl id to point";
    uint8_t hash[64], mapped[32];
    vfl_curve_point out;

    crypto_generichash_blake2b_salt_personal(hash, sizeof hash, (const uint8_t *)id, strlen(id),
                                             NULL, 0, NULL, purpose);
    crypto_core_ristretto255_from_hash(mapped, hash);
    ck_assert_int_eq(crypto_scalarmult_ristretto255(out.bytes, scalar->bytes, mapped), 0);
    return out;
}

static bool libsodium_multiplies(vfl_curve_point *out, const vfl_scalar *scalar, vfl_curve_point in)
{
    return in.bytes[31] < 128 &&
           crypto_scalarmult_ristretto255(out->bytes, scalar->bytes, in.bytes) == 0;
}

START_TEST(the_code_of_the_gpu_gives_the_bytes_of_libsodium_here)
{
    const vfl_ids ids = ids_of_every_length();

    for (size_t i = 0; i < IDS; i += i < 20 || (i + 2) % 128 < 4 ? 1 : 2) {
        const vfl_scalar scalar = scalar_for(i);
        vfl_curve_point wanted = libsodium_blinds(&scalar, ids.text + ids.start[i]);
        field got = blind_id(&scalar, ids.text + ids.start[i]);
        ck_assert_mem_eq(&got, &wanted, sizeof got);

        const vfl_curve_point given = i % 4 == 0 ? wanted : candidate(i);
        const bool is_point = libsodium_multiplies(&wanted, &scalar, given);
        memcpy(&got, &given, sizeof got);
        ck_assert_int_eq(blind_point(&scalar, &got), is_point);
        if (is_point)
            ck_assert_mem_eq(&got, &wanted, sizeof got);
    }
}

static const vfl_device_kind kinds[] = {VFL_DEVICE_CPU, VFL_DEVICE_GPU};

START_TEST(a_device_gives_the_bytes_of_libsodium)
{
    const vfl_device *device = test_device(kinds[_i]);
    const vfl_ids ids = ids_of_every_length();
    vfl_curve_point got[IDS], wanted[IDS];
    uint32_t rows[IDS];

    for (size_t round = 0; device != NULL && round < (_i == 0 ? 3 : 40); round++) {
        const vfl_curve_ops *ops = vfl_curve_on(device);
        const vfl_scalar scalar = scalar_for(round);
        const size_t count = IDS - round;
        void *blinder = NULL;
        bool valid = false;

        for (size_t i = 0; i < count; i++) {
            rows[i] = (uint32_t)((7 * i + round) % IDS);
            wanted[i] = libsodium_blinds(&scalar, ids.text + ids.start[rows[i]]);
        }
        OK(ops->open(&blinder, &scalar, ids, &test_err));
        OK(ops->blind_ids(blinder, got, (vfl_rows){0, rows}, &test_err));
        OK(ops->blind_ids(blinder, got, (vfl_rows){count, rows}, &test_err));
        ck_assert_mem_eq(got, wanted, count * sizeof *got);
        OK(ops->blind_points(blinder, got, &valid, count, &test_err));
        for (size_t i = 0; i < count; i++)
            ck_assert(valid && libsodium_multiplies(&wanted[i], &scalar, wanted[i]));
        ck_assert_mem_eq(got, wanted, count * sizeof *got);
        ops->close(blinder);
    }
}

START_TEST(a_device_refuses_what_libsodium_refuses)
{
    const vfl_device *device = test_device(kinds[_i]);
    const vfl_scalar scalar = scalar_for(5);
    const vfl_curve_point good = libsodium_blinds(&scalar, "id");
    void *blinder = NULL;

    if (device == NULL)
        return;
    const vfl_curve_ops *ops = vfl_curve_on(device);
    OK(ops->open(&blinder, &scalar, (vfl_ids){0}, &test_err));
    for (size_t round = 0; round < 300; round++) {
        vfl_curve_point got[3] = {good, good, good}, wanted;
        bool valid = false;

        got[round % 3] = candidate(round);
        const bool is_point = libsodium_multiplies(&wanted, &scalar, got[round % 3]);
        OK(ops->blind_points(blinder, got, &valid, 3, &test_err));
        ck_assert_int_eq(valid, is_point);
        if (is_point)
            ck_assert_mem_eq(&got[round % 3], &wanted, sizeof wanted);
    }
    ops->close(blinder);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_engine_gives_the_bytes_of_libsodium, 0, 2);
    tcase_add_loop_test(tests, an_engine_refuses_what_libsodium_refuses, 0, 2);
    tcase_add_test(tests, an_evaluated_point_with_its_top_bit_set_is_refused);
    tcase_add_test(tests, blinding_commutes_and_keeps_ids_apart);
    tcase_add_test(tests, the_field_of_the_gpu_agrees_with_gmp);
    tcase_add_test(tests, the_code_of_the_gpu_gives_the_bytes_of_libsodium_here);
    tcase_add_loop_test(tests, a_device_gives_the_bytes_of_libsodium, 0, VFL_COUNT(kinds));
    tcase_add_loop_test(tests, a_device_refuses_what_libsodium_refuses, 0, VFL_COUNT(kinds));
}
