/* How a job says that a party's files are to be read. docs/job-file.md describes each key. */
#ifndef VFL_TABLE_OPTIONS_H
#define VFL_TABLE_OPTIONS_H

#include "core/base/basics.h"

#include <stdbool.h>

typedef enum {
    VFL_QUOTES_CHECK,    /* as standard, but refuse a quoted cell that seems to hold whole rows */
    VFL_QUOTES_STANDARD, /* RFC 4180 */
    VFL_QUOTES_NONE,     /* a quote is a character like any other */
} vfl_quote_rule;

typedef enum {
    VFL_ZEROS_CHECK, /* as keep, but refuse ids that seem to have lost their zeros elsewhere */
    VFL_ZEROS_KEEP,
    VFL_ZEROS_IGNORE, /* the id 007 is read as 7 */
} vfl_zero_rule;

/* NULL, 0 and empty lists leave a choice to the reader. */
typedef struct {
    vfl_names id; /* the columns that together identify a row */
    /* The guest's columns that are not features. The last two may be among the id's. */
    const char *label, *weight, *exposure, *offset, *group, *date;
    const char *date_format; /* as for strptime; or "excel" or "epoch" */
    const char *format;      /* "table" or "sparse" */
    const char *charset;     /* a name that iconv knows; UTF-8 if NULL */
    const char *sheet;       /* of a workbook */
    const char *separator;   /* ",", ";", "|" or "tab" */
    const char *decimal;     /* "." or "," */
    size_t header_line;      /* counted from 1 */
    vfl_quote_rule quotes;
    vfl_zero_rule id_zeros;
    bool row_names;             /* each row starts with a cell that the header does not name */
    vfl_names missing_values;   /* more words that mean a missing cell */
    vfl_names not_missing;      /* words, such as NA, that are levels in a column of text */
    vfl_names columns, exclude; /* use only these features; leave these out */
    vfl_names categorical;      /* features that are text, whatever they look like */
    vfl_names allow_unknown;    /* features that a later file may leave blank, or fill anew */
} vfl_table_options;

#endif
