/* Keys from cells, and a host's tags from the sorter to the guest's search. */
#include "core/match/row_keys.h"
#include "core/match/tag_sorter.h"
#include "tests/support/tables.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static const struct {
    vfl_match_kind kind;
    const char *cell, *normal; /* NULL if it has none */
} forms[] = {
    {VFL_MATCH_TEXT,
     "Rene\xcc\x81"
     "e",
     "Ren\xc3\xa9"
     "e"},
    {VFL_MATCH_EMAIL, "Jane.Doe+Work@GMAIL.com", "janedoe@gmail.com"},
    {VFL_MATCH_EMAIL, "Jane.Doe+Work@example.org", "jane.doe+work@example.org"},
    {VFL_MATCH_EMAIL, "JO\xcc\x88RG@example.org", "j\xc3\xb6rg@example.org"},
    {VFL_MATCH_EMAIL, "+work@gmail.com", NULL},
    {VFL_MATCH_EMAIL, "a@example.org; b@example.org", NULL},
    {VFL_MATCH_EMAIL, "unknown", NULL},
    {VFL_MATCH_CODE, "qq 01-23.45/6 c", "QQ0123456C"},
    {VFL_MATCH_CODE,
     "\xef\xbc\xa1\xe2\x80\x93"
     "007",
     "A007"},
    {VFL_MATCH_CODE, "12345.0", "12345"},
    {VFL_MATCH_CODE, "012345,0", "012345"},
    {VFL_MATCH_CODE, "12,345.00", "12345"},
    {VFL_MATCH_CODE, "12345.000", "12345"},
    {VFL_MATCH_CODE, "12.345.000", "12345000"},
    {VFL_MATCH_CODE, "01.23.45.00", "01234500"},
    {VFL_MATCH_CODE, "123.000", NULL},
    {VFL_MATCH_CODE, "1e+05", NULL},
    {VFL_MATCH_CODE, "1.23457E+15", NULL},
    {VFL_MATCH_CODE, "9007199254740992.0", NULL},
    {VFL_MATCH_TEXT, "1,23457E+15", NULL},
    {VFL_MATCH_TEXT, "9007199254740992", "9007199254740992"},
    {VFL_MATCH_CODE, "000-00-0000", NULL},
    {VFL_MATCH_PHONE, "07700 900001", "+447700900001"},
    {VFL_MATCH_PHONE, "+44 (0)7700 900-001", "+447700900001"},
    {VFL_MATCH_PHONE, "0044 7700 900001", "+447700900001"},
    {VFL_MATCH_PHONE, "7700900001.0", "+447700900001"},
    {VFL_MATCH_PHONE, "+1 (202) 555-0143", "+12025550143"},
    {VFL_MATCH_PHONE, "900001", NULL},
    {VFL_MATCH_PHONE, "00000000000", NULL},
    {VFL_MATCH_PHONE, "020 7946 0000 x12", NULL},
};

START_TEST(cells_take_their_normal_forms)
{
    vfl_match_key key = {.kind = forms[_i].kind, .country = "GB"};
    char normal[VFL_NORMAL_BYTES];

    OK(vfl_match_rules_check(&(vfl_match_rules){.keys = {1, &key}}, &test_err));
    ck_assert(vfl_normalise(normal, &key, forms[_i].cell) == (forms[_i].normal != NULL));
    if (forms[_i].normal != NULL)
        ck_assert_str_eq(normal, forms[_i].normal);
}

START_TEST(chosen_lines_are_read_whatever_ends_them)
{
    static const uint32_t lines[] = {2, 7, 9, 11};
    static const char *const ids[] = {"a", "d", "e", "g"};

    OK(READ("id,x\ra,p\rb,q\n\n\"c\r\nc\",r\r\nd,\"s\ns\"\ne,t\rf,u\ng,v", .lines = lines,
            .line_count = VFL_COUNT(lines), .quotes = VFL_QUOTES_STANDARD));
    ck_assert_uint_eq(test_table->rows, VFL_COUNT(lines));
    for (size_t row = 0; row < VFL_COUNT(lines); row++) {
        ck_assert_uint_eq(vfl_table_line(test_table, row), lines[row]);
        ck_assert_str_eq(vfl_id_at(vfl_table_ids(test_table), row), ids[row]);
    }
}

/* Line i + 1 has tag i, and lines 1 and 2 have the same. */
static vfl_id_tag *make_tags(vfl_arena *arena, size_t count)
{
    vfl_id_tag *tags = VFL_NEW(arena, vfl_id_tag, count);

    for (uint32_t i = 0; i < count; i++)
        tags[i] = (vfl_id_tag){test_random(), i + 1, test_random() & UINT16_MAX};
    tags[2].high = 0;
    tags[3].high = UINT64_MAX;
    tags[1] = (vfl_id_tag){tags[0].high, 2, tags[0].low};
    return tags;
}

static vfl_status sort_into(vfl_tag_file *file, const vfl_id_tag *tags, size_t count)
{
    vfl_tag_sorter *sorter = vfl_tag_sorter_new(file->folder, count / 5);
    vfl_status status = VFL_OK;

    file->head.rows = count;
    file->head.keys = 1;
    for (size_t first = 0; first < count && status == VFL_OK; first += 100)
        status =
            vfl_tag_sorter_add(sorter, 0, tags + first, vfl_min(100, count - first), &test_err);
    if (status == VFL_OK)
        status = vfl_tag_sorter_finish(sorter, file, &test_err);
    vfl_tag_sorter_free(sorter);
    return status;
}

static const size_t sizes[] = {8, 1000, 300000};

START_TEST(the_guest_finds_its_tags_among_spilled_ones)
{
    const size_t count = sizes[_i], asked = count / 2;
    char folder[] = "/tmp/vfl-tags-XXXXXX";
    vfl_arena arena = {0};
    vfl_buffer piece = {0};
    vfl_tag_file file = {.descriptor = -1, .folder = mkdtemp(folder)};
    vfl_id_tag *tags = make_tags(&arena, count), *ours = VFL_NEW(&arena, vfl_id_tag, asked);
    uint32_t *places = VFL_NEW(&arena, uint32_t, asked + 1);

    OK(sort_into(&file, tags, count));
    ck_assert_int_eq(rmdir(folder), 0);
    ck_assert_uint_eq(file.head.shared[0], 2);
    tags[asked - 1].low ^= 1;
    ck_assert(vfl_tags_sort(ours, tags, asked, 0));
    memset(places, 0xff, (asked + 1) * sizeof *places);
    vfl_tag_search search = {vfl_tag_layout_for(count), ours, asked, .places = places};
    while (search.tags < count) {
        OK(vfl_tag_file_read_piece(&piece, &file, 0, search.pieces, &test_err));
        ck_assert(!vfl_piece_search(&search, piece.data, piece.bytes - 1));
        ck_assert(vfl_piece_search(&search, piece.data, piece.bytes));
    }
    ck_assert(places[1] == VFL_NO_ROW && places[2] == VFL_NO_ROW && places[asked] == VFL_NO_ROW);
    OK(vfl_tag_file_find_lines(places + 3, asked - 3, &file, 0, &test_err));
    size_t wrong = 0;
    for (size_t line = 3; line < asked; line++)
        wrong += places[line] != line;
    ck_assert_uint_eq(wrong, 0);
    close(file.descriptor);
    vfl_buffer_free(&piece);
    vfl_arena_free(&arena);
}

START_TEST(a_spill_that_does_not_fit_leaves_nothing)
{
    char folder[] = "/tmp/vfl-tags-XXXXXX";
    vfl_arena arena = {0};
    vfl_tag_file file = {.descriptor = -1, .folder = mkdtemp(folder)};
    const vfl_id_tag *tags = make_tags(&arena, 10000);
    struct rlimit usual;

    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){50000, usual.rlim_max});
    const vfl_status status = sort_into(&file, tags, 10000);
    setrlimit(RLIMIT_FSIZE, &usual);
    FAILS(status, VFL_EIO, "cannot write the tags");
    ck_assert_int_eq(rmdir(folder), 0);
    vfl_arena_free(&arena);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, cells_take_their_normal_forms, 0, VFL_COUNT(forms));
    tcase_add_test(tests, chosen_lines_are_read_whatever_ends_them);
    tcase_add_loop_test(tests, the_guest_finds_its_tags_among_spilled_ones, 0, VFL_COUNT(sizes));
    tcase_add_test(tests, a_spill_that_does_not_fit_leaves_nothing);
}
