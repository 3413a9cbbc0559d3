/* Dates as people write them. A day is the number YYYYMMDD. */
#ifndef VFL_TABLE_DATES_H
#define VFL_TABLE_DATES_H

#include "core/table/table.h"

/* Whether a cell is plainly a date or a time of day, and not a code. */
bool vfl_is_date(const char *text, size_t length);

/* Of YYYY-MM-DD, or the last day of YYYY-MM; otherwise 0. */
uint32_t vfl_day_of_setting(const char *text);

/* Whether this is "excel", "epoch", or a format for strptime that gives a year and its month. */
bool vfl_is_date_format(const char *format);

/* The day of each of the table's rows, from its "date" column; of a month or a quarter, the first.
 * All must be written in one way: the job's "date_format", or else the only one that fits them. */
VFL_MUST_USE vfl_status vfl_table_days(uint32_t *days, const vfl_table *table, vfl_error *err);

/* YYYY-MM, of the number YYYYMM. */
typedef struct {
    char text[16];
} vfl_month_name;

vfl_month_name vfl_month_named(uint32_t month);

#endif
