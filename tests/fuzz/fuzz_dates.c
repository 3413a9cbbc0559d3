/* The first line is a date_format, or empty to have it detected. The rest is a data file with the
 * column "day", and each day that is accepted must be one of the calendar. */
#include "core/table/dates.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static void check_days(const vfl_table *table)
{
    const size_t rows = vfl_table_ids(table).count;
    uint32_t *days = calloc(rows, sizeof *days);
    vfl_error err = {0};

    assert(days != NULL);
    if (fuzz_accepted(vfl_table_days(days, table, &err), &err)) {
        for (size_t row = 0; row < rows; row++) {
            const uint32_t month = days[row] / 100 % 100, day = days[row] % 100;
            assert(days[row] >= 18000101 && days[row] <= 21001231);
            assert(month >= 1 && month <= 12 && day >= 1 && day <= (month == 2 ? 29 : 31));
        }
    }
    free(days);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *end = memchr(data, '\n', size);
    vfl_table_options options = {.date = "day"};
    vfl_table *table = NULL;
    vfl_notes notes = {0};
    vfl_error err = {0};

    if (end == NULL)
        return 0;
    const size_t length = (size_t)(end - data);
    char *format = strndup((const char *)data, length);
    assert(format != NULL);
    if (vfl_is_date_format(format))
        options.date_format = format;
    const char *path = fuzz_file(end + 1, size - length - 1);
    if (fuzz_accepted(vfl_table_read(&table, path, &options, &notes, &err), &err))
        check_days(table);
    vfl_table_free(table);
    vfl_notes_free(&notes);
    free(format);
    return 0;
}
