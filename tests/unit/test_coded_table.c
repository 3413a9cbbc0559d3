/* Tags from a coded table: its code, its bands, and both sides of a match. */
#include "core/match/coded_table.h"
#include "tests/support/transfers.h"

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define ID_BYTES 12
#define KEYS 9000 /* the table then has three tiles, and the last is short */

typedef struct {
    vfl_ids ids;
    vfl_rows rows;
} id_list;

/* The numbers from `first`, `step` apart. */
static id_list numbers(vfl_arena *arena, size_t first, size_t step, size_t count)
{
    char *text = vfl_arena_alloc(arena, count, ID_BYTES);
    size_t *start = VFL_NEW(arena, size_t, count);
    uint32_t *index = VFL_NEW(arena, uint32_t, count);

    OK(vfl_arena_check(arena, &test_err));
    for (uint32_t i = 0; i < count; i++) {
        index[i] = i;
        start[i] = (size_t)i * ID_BYTES;
        snprintf(text + start[i], ID_BYTES, "%u", (unsigned)(first + i * step));
    }
    return (id_list){{count, text, start}, {count, index}};
}

static int weight_of(vfl_code_row row)
{
    int weight = 0;

    for (size_t w = 0; w < VFL_CODE_WORDS; w++)
        weight += __builtin_popcountll(row.word[w]);
    return weight;
}

/* A polynomial over GF(32), with a digit of five bits for each coefficient, times x + root. */
static uint64_t add_root(uint64_t polynomial, unsigned root)
{
    const uint64_t lowest_bits = UINT64_C(0x1084210842108421);
    uint64_t product = polynomial << 5;

    for (; root > 0; root /= 2) {
        const uint64_t carries = polynomial >> 4 & lowest_bits;
        product ^= root % 2 * polynomial;
        polynomial = (polynomial ^ carries << 4) << 1 ^ carries * 5;
    }
    return product;
}

/* The lightest codewords are those of polynomials with 12 roots among the points. */
START_TEST(codewords_differ_in_128_bits)
{
    static vfl_byte_rows code;
    int least = VFL_CODE_BITS;

    vfl_code_make(&code);
    for (size_t trial = 0; trial < 20000; trial++) {
        uint64_t value = 1 + test_random() % 15;
        for (size_t k = 0; k < 12; k++)
            value = add_root(value, (unsigned)(test_random() % 28));
        const uint64_t others[] = {value, test_random() | 1, UINT64_C(1) << trial % 64};
        for (size_t k = 0; k < VFL_COUNT(others); k++) {
            const int weight = weight_of(vfl_codeword(&code, others[k]));
            least = weight < least ? weight : least;
        }
    }
    ck_assert_int_eq(least, 128);
}

static uint64_t look_up(const uint64_t *table, const vfl_band *band)
{
    uint64_t sum = 0;

    for (size_t bit = 0; bit < VFL_BAND_BITS; bit++)
        sum ^= (band->bits[bit / 64] >> bit % 64 & 1) * table[band->start + bit];
    return sum;
}

static const struct {
    size_t keys, step, slots; /* a step of 0 repeats one key */
    vfl_status status;
} tables[] = {{0, 1, 0, VFL_OK},     {1, 1, 0, VFL_OK},   {300, 1, 0, VFL_OK},
              {50000, 1, 0, VFL_OK}, {300, 0, 0, VFL_OK}, {3000, 1, 2990, VFL_ENUMERIC}};

START_TEST(each_key_finds_its_value)
{
    const size_t keys = tables[_i].keys;
    vfl_arena arena = {0};
    const id_list list = numbers(&arena, 7, tables[_i].step, keys);
    vfl_bands bands = {.slots = tables[_i].slots > 0 ? tables[_i].slots : vfl_slots_for(keys)};
    uint64_t *table = VFL_NEW(&arena, uint64_t, bands.slots);

    OK(vfl_bands_hash(&bands, &arena, list.ids, list.rows, &test_err));
    ck_assert_int_eq(vfl_bands_solve(table, &bands, &test_err), tables[_i].status);
    for (size_t i = 0; i < keys && tables[_i].status == VFL_OK; i++)
        ck_assert(look_up(table, &bands.items[i]) == bands.items[i].value);
    vfl_arena_free(&arena);
}

/* Both sides, up to the guest's message. */
typedef struct {
    vfl_arena arena;
    id_list keys;
    vfl_coded_table guest, host;
    vfl_coded_row *wire;
} match;

static void open_match(match *m)
{
    vfl_curve_point offer, replies[VFL_CODE_BITS];
    vfl_scalar secret;

    *m = (match){0};
    m->keys = numbers(&m->arena, 0, 2, KEYS);
    vfl_base_make_offer(&offer, &secret);
    OK(vfl_coded_table_reply(&m->host, replies, KEYS, &offer, &test_err));
    OK(vfl_coded_table_solve(&m->guest, m->keys.ids, replies, &offer, &secret, &test_err));
    m->wire = VFL_NEW(&m->arena, vfl_coded_row, m->guest.row_count);
    OK(vfl_arena_check(&m->arena, &test_err));
    vfl_coded_table_write(m->wire, &m->guest, (vfl_span){0, VFL_TABLE_TILE});
    vfl_coded_table_write(m->wire + VFL_TABLE_TILE, &m->guest,
                          (vfl_span){VFL_TABLE_TILE, m->guest.row_count - VFL_TABLE_TILE});
}

static bool host_accepts(match *m)
{
    vfl_code_row sums[VFL_TABLE_SUMS];
    vfl_table_challenge challenge;
    bool sound = false;

    vfl_coded_table_read(&m->host, (const uint64_t *)m->wire, (vfl_span){0, m->host.row_count});
    randombytes_buf(&challenge, sizeof challenge);
    OK(vfl_coded_table_sums(sums, &m->guest, &challenge, &test_err));
    OK(vfl_coded_table_check(&sound, &m->host, sums, &challenge, &test_err));
    return sound;
}

static void close_match(match *m)
{
    vfl_arena_free(&m->guest.arena);
    vfl_arena_free(&m->host.arena);
    vfl_arena_free(&m->arena);
}

START_TEST(the_guest_has_the_tags_of_its_own_keys_alone)
{
    static vfl_curve_point ours[2][KEYS], theirs[2 * KEYS], guessed[2 * KEYS];

    for (size_t run = 0; run < 2; run++) {
        match m;
        open_match(&m);
        ck_assert(host_accepts(&m));
        const id_list all = numbers(&m.arena, 0, 1, VFL_COUNT(theirs));
        vfl_coded_table_own_tags(ours[run], &m.guest);
        OK(vfl_coded_table_tags(theirs, &m.host, all.ids, all.rows, &test_err));
        OK(vfl_coded_table_tags(guessed, &m.guest, all.ids, all.rows, &test_err));
        for (size_t i = 0; i < KEYS; i++) {
            ck_assert_mem_eq(&ours[run][i], &theirs[2 * i], sizeof *theirs);
            ck_assert_mem_ne(&guessed[2 * i + 1], &theirs[2 * i + 1], sizeof *theirs);
        }
        close_match(&m);
    }
    for (size_t i = 0; i < KEYS; i++)
        ck_assert_mem_ne(&ours[0][i], &ours[1][i], sizeof **ours);
}

/* A stream that was used twice would leave a codeword between two rows. In one, the first four bits
 * of each 16 have an even sum. */
START_TEST(the_message_hides_the_codewords)
{
    match m;

    open_match(&m);
    test_assert_uniform(m.wire, m.guest.row_count, sizeof *m.wire);
    for (size_t apart = 1; apart <= VFL_TABLE_TILE; apart *= 2) {
        for (size_t w = 0; w < VFL_CODE_WORDS; w++) {
            int odd = 0;
            for (size_t row = 0; row < 1000; row++)
                odd += __builtin_parityll((m.wire[row][w] ^ m.wire[row + apart][w]) & 15);
            ck_assert(odd > 380 && odd < 620);
        }
    }
    close_match(&m);
}

START_TEST(the_sums_hide_the_table)
{
    const vfl_table_challenge challenge = {{1}};
    vfl_code_row masked[VFL_TABLE_SUMS], bare[VFL_TABLE_SUMS];
    match m;

    open_match(&m);
    OK(vfl_coded_table_sums(masked, &m.guest, &challenge, &test_err));
    for (size_t k = 0; k < VFL_TABLE_SUMS; k++)
        m.guest.rows[m.guest.bands.slots + k].word[VFL_CODE_WORDS] = 0;
    OK(vfl_coded_table_sums(bare, &m.guest, &challenge, &test_err));
    for (size_t k = 0; k < VFL_TABLE_SUMS; k++)
        ck_assert(masked[k].word[VFL_CODE_WORDS] != bare[k].word[VFL_CODE_WORDS]);
    close_match(&m);
}

/* Each changed bit would show the guest one bit of the host's secret. */
START_TEST(rows_that_are_no_codewords_are_noticed)
{
    match m;

    open_match(&m);
    for (size_t bit = 0; bit < VFL_CODE_BITS; bit += 7)
        m.wire[_i == 0 ? KEYS : test_random() % KEYS][bit / 64] ^= UINT64_C(1) << bit % 64;
    ck_assert(!host_accepts(&m));
    close_match(&m);
}

START_TEST(a_base_message_must_be_points)
{
    vfl_curve_point offer, replies[VFL_CODE_BITS];
    vfl_coded_table guest = {0}, host = {0};
    vfl_scalar secret;

    memset(&offer, 0xff, sizeof offer);
    FAILS(vfl_coded_table_reply(&host, replies, 1, &offer, &test_err), VFL_EPROTO, "no point");
    vfl_base_make_offer(&offer, &secret);
    OK(vfl_coded_table_reply(&host, replies, 1, &offer, &test_err));
    replies[VFL_CODE_BITS - 1] = offer; /* which would leave the identity */
    FAILS(vfl_coded_table_solve(&guest, (vfl_ids){0}, replies, &offer, &secret, &test_err),
          VFL_EPROTO, "no point");
    vfl_arena_free(&guest.arena);
    vfl_arena_free(&host.arena);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, codewords_differ_in_128_bits);
    tcase_add_loop_test(tests, each_key_finds_its_value, 0, VFL_COUNT(tables));
    tcase_add_test(tests, the_guest_has_the_tags_of_its_own_keys_alone);
    tcase_add_test(tests, the_message_hides_the_codewords);
    tcase_add_test(tests, the_sums_hide_the_table);
    tcase_add_loop_test(tests, rows_that_are_no_codewords_are_noticed, 0, 2);
    tcase_add_test(tests, a_base_message_must_be_points);
}
