#include "tests/support/tables.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

vfl_table *test_table;
vfl_notes test_notes;

static void forget(void)
{
    vfl_table_free(test_table);
    test_table = NULL;
    vfl_notes_free(&test_notes);
}

const char *test_file(const void *bytes, size_t size)
{
    static char path[32];
    static int descriptor = -1;

    if (descriptor < 0) {
        descriptor = memfd_create("table", 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
        atexit(forget);
    }
    ck_assert_int_eq(ftruncate(descriptor, 0), 0);
    ck_assert_int_eq(pwrite(descriptor, bytes, size, 0), (ssize_t)size);
    return path;
}

vfl_status test_read_bytes(const void *bytes, size_t size, vfl_table_options options)
{
    forget();
    return vfl_table_read(&test_table, test_file(bytes, size), &options, &test_notes, &test_err);
}

bool test_noted(const char *words)
{
    for (const vfl_note_entry *note = test_notes.first; note != NULL; note = note->next)
        if (strstr(note->text, words) != NULL)
            return true;
    return false;
}
