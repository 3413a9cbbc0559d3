/* Oblivious transfer, and the halving link and the products that run on it. */
#include "core/link/link.h"
#include "core/transfer/halving.h"
#include "core/transfer/lookup.h"
#include "core/transfer/multiply.h"
#include "core/transfer/shuffle.h"
#include "tests/support/transfers.h"

#include <openssl/evp.h>
#include <sodium.h>
#include <stdlib.h>

#define ROWS 1000

static void run(test_transfers *two, const vfl_steps *holder, const vfl_steps *chooser)
{
    test_transfers_run(two, holder, chooser, ROWS);
}

static double draw(unsigned *seed, double low, double high)
{
    return low + (high - low) * rand_r(seed) / RAND_MAX;
}

static int compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(vfl_u128));
}

START_TEST(the_chooser_has_just_one_pad_and_no_pad_comes_twice)
{
    enum {
        BLOCKS = 2,
        LENGTH = 3,
        PADS = VFL_BLOCK * LENGTH
    };
    static vfl_u128 all[2][BLOCKS][2][PADS];
    vfl_u128 message[BLOCKS * VFL_BLOCK], keys[2][BLOCKS * VFL_BLOCK], chosen[PADS];
    const vfl_u128 choices[BLOCKS] = {0x1234567, ~(vfl_u128)0x89ab};

    for (size_t start = 0; start < 2; start++) { /* as when a job is resumed */
        test_transfers two = test_transfers_open();
        ck_assert(vfl_extension_choose(two.chooser, message, keys[0], choices, 0, BLOCKS));
        ck_assert(vfl_extension_hold(two.holder, keys[1], message, 0, BLOCKS));
        for (size_t b = 0; b < BLOCKS; b++) {
            ck_assert(vfl_extension_pads(two.chooser, chosen, LENGTH, LENGTH,
                                         keys[0] + b * VFL_BLOCK, b, false));
            for (size_t bit = 0; bit < 2; bit++) {
                vfl_u128 *pads = all[start][b][bit];
                ck_assert(vfl_extension_pads(two.holder, pads, LENGTH, LENGTH,
                                             keys[1] + b * VFL_BLOCK, b, bit));
                for (size_t at = 0; at < PADS; at++)
                    ck_assert((pads[at] == chosen[at]) == ((choices[b] >> at / LENGTH & 1) == bit));
            }
        }
        /* With no hash, one difference would give the chooser every other pad. */
        for (size_t at = 0; at < PADS; at++)
            chosen[at] = all[start][0][0][at] ^ all[start][0][1][at];
        test_assert_uniform(chosen, PADS, sizeof *chosen);
        test_transfers_close(&two);
    }
    vfl_u128 *flat = &all[0][0][0][0];
    qsort(flat, sizeof all / sizeof *flat, sizeof *flat, compare);
    for (size_t at = 1; at < sizeof all / sizeof *flat; at++)
        ck_assert(flat[at] != flat[at - 1]);
}

START_TEST(a_base_message_must_be_points)
{
    vfl_extension *holder = NULL, *chooser = NULL;
    vfl_curve_point offer = {{0}};
    vfl_base_reply reply = {0};
    vfl_base_trees trees;

    FAILS(vfl_extension_reply(&holder, &reply, &offer, &test_err), VFL_EPROTO, "no point");
    OK(vfl_extension_offer(&chooser, &offer, &test_err));
    memset(&reply, 0xff, sizeof reply);
    FAILS(vfl_extension_grow(chooser, &trees, &reply, &test_err), VFL_EPROTO, "no point");
    vfl_extension_free(holder);
    vfl_extension_free(chooser);
}

START_TEST(a_point_with_its_top_bit_set_is_refused)
{
    vfl_extension *holder = NULL, *chooser = NULL;
    vfl_curve_point offer;
    vfl_base_reply reply;
    vfl_base_trees trees;

    OK(vfl_extension_offer(&chooser, &offer, &test_err));
    offer.bytes[31] ^= 128;
    FAILS(vfl_extension_reply(&holder, &reply, &offer, &test_err), VFL_EPROTO, "no point");
    vfl_extension_free(holder);
    offer.bytes[31] ^= 128;
    OK(vfl_extension_reply(&holder, &reply, &offer, &test_err));
    reply.points[VFL_BLOCK - 1].bytes[31] ^= 128;
    FAILS(vfl_extension_grow(chooser, &trees, &reply, &test_err), VFL_EPROTO, "no point");
    vfl_extension_free(holder);
    vfl_extension_free(chooser);
}

static vfl_u128 aes(vfl_u128 key, vfl_u128 plain)
{
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();
    vfl_u128 out = 0;
    int bytes = 0;

    ck_assert(EVP_EncryptInit_ex(context, EVP_aes_128_ecb(), NULL, (uint8_t *)&key, NULL));
    ck_assert(EVP_EncryptUpdate(context, (uint8_t *)&out, &bytes, (uint8_t *)&plain, sizeof plain));
    EVP_CIPHER_CTX_free(context);
    return out;
}

/* Two parties may differ in their processors, so each must follow the method to the bit. */
START_TEST(the_choosers_keys_are_sums_of_its_leaves_streams)
{
    const uint64_t first = 9, last = 13;
    vfl_u128 choices[5], message[5][VFL_TREES], keys[5][VFL_BLOCK];
    test_transfers two = test_transfers_open();

    randombytes_buf(choices, sizeof choices);
    ck_assert(vfl_extension_choose(two.chooser, *message, *keys, choices, first, 5));
    const vfl_u128 *leaves = vfl_extension_secrets_of(two.chooser).leaves;
    for (size_t tree = 0; tree < VFL_TREES; tree++) {
        vfl_u128 total = 0, columns[VFL_TREE_DEPTH] = {0};
        for (size_t leaf = 0; leaf < VFL_LEAVES; leaf++) {
            const vfl_u128 stream = aes(leaves[tree * VFL_LEAVES + leaf], last);
            total ^= stream;
            for (size_t level = 0; level < VFL_TREE_DEPTH; level++)
                columns[level] ^= (leaf >> level & 1) * stream;
        }
        ck_assert(message[4][tree] == (total ^ choices[4]));
        for (size_t level = 0; level < VFL_TREE_DEPTH; level++)
            for (size_t i = 0; i < VFL_BLOCK; i++)
                ck_assert((keys[4][i] >> (tree * VFL_TREE_DEPTH + level) & 1) ==
                          (columns[level] >> i & 1));
    }
    test_transfers_close(&two);
}

START_TEST(the_pads_of_each_1024_transfers_are_hashed_under_their_own_key)
{
    static const uint64_t blocks[] = {0, 7, 8, (uint64_t)1 << 40, 1};
    vfl_extension *holder = NULL, *chooser = NULL;
    vfl_curve_point offer;
    vfl_base_reply reply;
    vfl_base_trees trees;
    vfl_u128 hash_key, keys[VFL_BLOCK], pads[VFL_BLOCK][4];

    OK(vfl_extension_offer(&chooser, &offer, &test_err));
    OK(vfl_extension_reply(&holder, &reply, &offer, &test_err));
    OK(vfl_extension_grow(chooser, &trees, &reply, &test_err));
    crypto_generichash((uint8_t *)&hash_key, sizeof hash_key, (const uint8_t *)&reply, sizeof reply,
                       NULL, 0);
    for (size_t i = 0; i < VFL_BLOCK; i++)
        keys[i] = test_random();
    for (size_t b = 0; b < VFL_COUNT(blocks); b++) {
        const vfl_u128 key = aes(hash_key, blocks[b] * VFL_BLOCK / 1024);
        ck_assert(vfl_extension_pads(chooser, *pads, 4, 3, keys, blocks[b], false));
        for (size_t i = 0; i < VFL_BLOCK; i++) {
            const vfl_u128 inner = aes(key, keys[i]), tweak = (vfl_u128)blocks[b] << 64 | i;
            for (uint64_t part = 0; part < 3; part++)
                ck_assert(pads[i][part] == (aes(key, inner ^ tweak ^ part << 32) ^ inner));
        }
    }
    vfl_extension_free(holder);
    vfl_extension_free(chooser);
}

typedef struct {
    double scores[2][ROWS], factors[ROWS];
    vfl_i128 shares[2][ROWS], values[2][ROWS], integrals[2][ROWS];
    vfl_halving links[2];
} halving_run;

static void split(vfl_i128 shares[2][ROWS], size_t row, double value)
{
    shares[0][row] = (vfl_i128)(int64_t)test_random() * (1 << 30) + (vfl_i128)test_random();
    shares[1][row] = (vfl_i128)ldexp(value, VFL_SHARE_BITS) - shares[0][row];
}

static void run_halving(test_transfers *two, halving_run *h, vfl_halving_request request)
{
    for (size_t i = 0; i < ROWS; i++)
        split(h->shares, i, h->scores[1][i]);
    for (size_t side = 0; side < 2; side++) {
        OK(vfl_halving_plan(&h->links[side], &two->arena, request, &test_err));
        h->links[side].scores = h->shares[side];
        h->links[side].own = h->scores[0];
        h->links[side].factors = h->factors;
        h->links[side].values = h->values[side];
        h->links[side].integrals = h->integrals[side];
    }
    run(two, &h->links[0].steps, &h->links[1].steps);
}

static double opened(vfl_i128 shares[2][ROWS], size_t row)
{
    return ldexp((double)(shares[0][row] + shares[1][row]), -VFL_SHARE_BITS);
}

START_TEST(the_halving_link_follows_its_shape_over_the_whole_range)
{
    static const uint32_t ranges[] = {1, 4, 12, 64, VFL_HALVING_MAX_RANGE};
    static halving_run h;
    const bool slope = _i / 3 % 2;
    const vfl_halving_request request = {slope ? VFL_SHAPE_SLOPE : VFL_SHAPE_SIGMOID,
                                         (vfl_precision)(_i % 3),
                                         ranges[_i / 6],
                                         2,
                                         40,
                                         !slope};
    const double range = request.range, error = vfl_precision_error(request.precision);
    unsigned seed = (unsigned)_i;
    test_transfers two = test_transfers_open();
    double bias = 0;

    for (size_t i = 0; i < ROWS; i++) {
        const double spread[] = {2, 20, 3000};
        h.scores[1][i] =
            i % 10 == 0 ? range * (double)((int)(i / 10 % 3) - 1) : draw(&seed, -range, range);
        h.scores[0][i] = draw(&seed, -1, 1) * spread[i % 3] - h.scores[1][i];
        h.factors[i] = i % 7 == 0 ? 0 : i % 7 == 1 ? 4 : 1;
    }
    run_halving(&two, &h, request);
    for (size_t i = 0; i < ROWS; i++) {
        const double z = h.scores[0][i] + h.scores[1][i],
                     allowed = 2.5 * error * fmax(1, h.factors[i]);
        const double off = opened(h.values, i) - h.factors[i] * vfl_shape_value(request.shape, z);
        ck_assert_double_eq_tol(off, 0, allowed);
        bias += i % 10 == 0 ? 0 : off / ROWS;
        if (!slope)
            ck_assert_double_eq_tol(opened(h.integrals, i),
                                    h.factors[i] * vfl_shape_integral(request.shape, z),
                                    4 * allowed + 2e-9 * range * range);
    }
    ck_assert_double_eq_tol(bias, 0, error / 10);
    test_transfers_close(&two);
}

START_TEST(heavy_factors_cost_only_fractional_bits)
{
    static halving_run h;
    vfl_halving_request request = {VFL_SHAPE_SIGMOID, VFL_FINEST, 12, 20, 44, true};
    const double error = vfl_precision_error(VFL_FINEST);
    unsigned seed = 1;
    test_transfers two = test_transfers_open();
    double bias = 0;

    for (size_t i = 0; i < ROWS; i++) {
        h.scores[0][i] = draw(&seed, -5, 5);
        h.scores[1][i] = draw(&seed, -12, 12);
        h.factors[i] = i == 0 ? 0x1p20 : 1;
    }
    run_halving(&two, &h, request);
    for (size_t i = 0; i < ROWS; i++) {
        const double z = h.scores[0][i] + h.scores[1][i],
                     off = opened(h.values, i) - h.factors[i] * vfl_shape_value(request.shape, z);
        ck_assert_double_eq_tol(off, 0, 1.5 * error * h.factors[i] + 2e-4);
        bias += i > 0 ? off / ROWS : 0;
    }
    ck_assert_double_eq_tol(bias, 0, 1e-5);
    request.factor_bits = 30;
    ck_assert_int_eq(vfl_halving_plan(h.links, &two.arena, request, &test_err), VFL_EINPUT);
    test_transfers_close(&two);
}

START_TEST(what_each_side_sees_of_equal_rows_is_uniform)
{
    static halving_run h;
    test_transfers two = test_transfers_open();

    run_halving(&two, &h, (vfl_halving_request){VFL_SHAPE_SIGMOID, VFL_COARSE, 4, 0, 40, true});
    test_assert_uniform(two.request, vfl_steps_blocks(&h.links[0].steps, ROWS) * VFL_TREES,
                        sizeof(vfl_u128));
    test_assert_uniform(two.answer, ROWS, vfl_steps_bytes(&h.links[0].steps));
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < ROWS; i++)
            h.values[side][i] >>= VFL_SHARE_BITS - h.links[0].fraction_bits;
        test_assert_uniform(h.values[side], ROWS, sizeof(vfl_i128));
    }
    test_transfers_close(&two);
}

START_TEST(products_are_exact_but_for_their_last_place)
{
    static vfl_i128 shares[2][ROWS], factors[ROWS];
    double numbers[ROWS];
    vfl_multiplication sides[2];
    unsigned seed = 1;
    test_transfers two = test_transfers_open();

    for (size_t i = 0; i < ROWS; i++) {
        numbers[i] = ldexp(round(draw(&seed, -1e9, 1e9)), -20);
        factors[i] = i == 0 ? -512 : i == 1 ? 511 : (vfl_i128)i - 500;
        split(shares, i, numbers[i]);
    }
    for (size_t side = 0; side < 2; side++) {
        sides[side] = (vfl_multiplication){.factors = factors,
                                           .factor_bits = 10,
                                           .bytes = 14,
                                           .shift = 16,
                                           .shares = shares[side]};
        vfl_multiplication_plan(&sides[side]);
    }
    run(&two, &sides[0].steps, &sides[1].steps);
    for (size_t i = 0; i < ROWS; i++)
        ck_assert_double_eq_tol(opened(shares, i), ldexp(numbers[i] * (double)factors[i], -16),
                                0x1p-31);
    test_assert_uniform(two.answer, ROWS, vfl_steps_bytes(&sides[0].steps));
    test_transfers_close(&two);
}

static void fill_table(const void *context, vfl_i128 *table, size_t row)
{
    (void)context;
    for (size_t cell = 0; cell < 32; cell++)
        table[cell] = ((vfl_i128)cell * 7 - (vfl_i128)row) * ((vfl_i128)1 << VFL_SHARE_BITS);
}

static vfl_lookup_choice choose_cell(const void *context, size_t row)
{
    (void)context;
    return (vfl_lookup_choice){row % 32, (uint32_t)(row * 7919 % 65536)};
}

START_TEST(a_look_up_shares_the_chosen_entry_times_an_exponential)
{
    static vfl_i128 shares[2][ROWS];
    vfl_lookup sides[2];
    test_transfers two = test_transfers_open();

    for (size_t side = 0; side < 2; side++) {
        sides[side] = (vfl_lookup){.index_bits = 5,
                                   .growth_bits = 16,
                                   .values = 1,
                                   .bytes = 13,
                                   .out = {shares[side]},
                                   .fill = fill_table,
                                   .choose = choose_cell};
        vfl_lookup_plan(&sides[side]);
    }
    run(&two, &sides[0].steps, &sides[1].steps);
    for (size_t i = 0; i < ROWS; i++) {
        const double entry = 7 * (double)(i % 32) - (double)i;
        ck_assert_double_eq_tol(opened(shares, i),
                                entry * exp(ldexp(choose_cell(NULL, i).growth, -15)), 1e-8);
    }
    test_assert_uniform(two.answer, ROWS, vfl_steps_bytes(&sides[0].steps));
    test_transfers_close(&two);
}

START_TEST(a_shuffle_of_any_length_puts_each_item_in_its_place)
{
    test_transfers two = test_transfers_open();
    unsigned seed = 1;

    for (size_t count = 1; count <= ROWS; count += count < 70 ? 1 : 465) {
        vfl_u128 shares[2][ROWS] = {{0}};
        uint32_t places[ROWS], spoiled[ROWS], held[ROWS];
        uint64_t draws[ROWS];
        vfl_shuffle holder = vfl_shuffle_of(shares[0], count, sizeof *held);
        vfl_shuffle chooser = vfl_shuffle_of(shares[1], count, sizeof *held);
        for (size_t i = 0; i < count; i++) {
            draws[i] = (uint64_t)draw(&seed, 0, 0x1.fp63);
            shares[0][i] = i;
            shares[1][i] = 2 * i;
        }
        vfl_order_from_draws(places, draws, 0, count);
        memcpy(spoiled, places, count * sizeof *places);
        OK(vfl_shuffle_route_var(&chooser, &two.arena, spoiled, &test_err));
        for (size_t layer = 0; layer < holder.layers; layer++) {
            vfl_shuffle_enter(&holder, layer);
            test_transfers_run(&two, &holder.steps, &chooser.steps,
                               vfl_shuffle_enter(&chooser, layer));
        }
        for (size_t i = 0; i < count; i++) {
            ck_assert_uint_eq((uint32_t)(shares[0][places[i]] + shares[1][places[i]]), 3 * i);
            held[i] = (uint32_t)shares[1][i];
        }
        if (count == ROWS) {
            test_assert_uniform(held, count, sizeof *held);
            test_assert_uniform(two.answer, count / 2, sizeof *held);
        }
    }
    test_transfers_close(&two);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_shuffle_of_any_length_puts_each_item_in_its_place);
    tcase_add_test(tests, the_chooser_has_just_one_pad_and_no_pad_comes_twice);
    tcase_add_test(tests, the_choosers_keys_are_sums_of_its_leaves_streams);
    tcase_add_test(tests, a_base_message_must_be_points);
    tcase_add_test(tests, a_point_with_its_top_bit_set_is_refused);
    tcase_add_test(tests, the_pads_of_each_1024_transfers_are_hashed_under_their_own_key);
    tcase_add_loop_test(tests, the_halving_link_follows_its_shape_over_the_whole_range, 0, 30);
    tcase_add_test(tests, heavy_factors_cost_only_fractional_bits);
    tcase_add_test(tests, what_each_side_sees_of_equal_rows_is_uniform);
    tcase_add_test(tests, a_look_up_shares_the_chosen_entry_times_an_exponential);
    tcase_add_test(tests, products_are_exact_but_for_their_last_place);
}
