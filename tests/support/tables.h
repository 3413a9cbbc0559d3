/* Tables made from text, for the tests of reading and encoding. */
#ifndef VFL_TESTS_TABLES_H
#define VFL_TESTS_TABLES_H

#include "core/table/columns.h"
#include "tests/support/harness.h"

/* The path of a file with these bytes. Each call replaces the file of the call before. */
const char *test_file(const void *bytes, size_t size);

/* The latest table and its notes. They are freed by the next read, or at exit. */
extern vfl_table *test_table;
extern vfl_notes test_notes;

vfl_status test_read_bytes(const void *bytes, size_t size, vfl_table_options options);

/* READ("id,y\n...", .label = "y") */
#define READ(text, ...) test_read_bytes(text, strlen(text), (vfl_table_options){__VA_ARGS__})

#define NAMES(...)                                                                                 \
    ((vfl_names){VFL_COUNT(((const char *[]){__VA_ARGS__})), (const char *[]){__VA_ARGS__}})

/* Whether any note holds these words. */
bool test_noted(const char *words);

#endif
