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

#define VFL_MAX_MATCH_KEYS 8

typedef enum {
    VFL_MATCH_TEXT,
    VFL_MATCH_CODE,
    VFL_MATCH_EMAIL,
    VFL_MATCH_PHONE,
} vfl_match_kind;

typedef enum {
    VFL_DIGEST_NONE,
    VFL_DIGEST_SHA256,
    VFL_DIGEST_MD5,
} vfl_digest_kind;

/* A column on which the parties' rows are joined. core/match reads its cells. */
typedef struct {
    const char *column;
    const char *country; /* of a phone number that names none; or NULL */
    vfl_match_kind kind;
    vfl_digest_kind digest; /* by which the column is hashed already */
} vfl_match_key;

typedef struct {
    size_t count;
    vfl_match_key *items; /* best first */
} vfl_match_keys;

/* NULL, 0 and empty lists leave a choice to the reader. */
typedef struct {
    vfl_names id;         /* the columns that together identify a row */
    vfl_match_keys match; /* these are no features, unless `columns` lists them */
    /* The guest's columns that are not features. The last two may be among the id's. */
    const char *label, *weight, *exposure, *offset, *group, *date;
    const char *incumbent;   /* the guest's score in use today, which is no feature either */
    vfl_names segments;      /* its columns that are read even if they are no features */
    const char *date_format; /* as for strptime; or "excel" or "epoch" */
    const char *format;      /* "table" or "sparse" */
    const char *charset;     /* a name that iconv knows; UTF-8 if NULL */
    const char *sheet;       /* of a workbook */
    const char *separator;   /* ",", ";", "|" or "tab" */
    const char *decimal;     /* "." or "," */
    size_t header_line;      /* counted from 1 */
    vfl_quote_rule quotes;
    vfl_zero_rule id_zeros;
    /* A host's rule, and no job key: a few ids may be repeated, and with `match` any may be
     * repeated or blank. */
    bool loose_ids;
    bool row_names;             /* each row starts with a cell that the header does not name */
    vfl_names missing_values;   /* more words that mean a missing cell */
    vfl_names not_missing;      /* words, such as NA, that are levels in a column of text */
    vfl_names columns, exclude; /* use only these features; leave these out */
    vfl_names categorical;      /* features that are text, whatever they look like */
    vfl_names allow_unknown;    /* features that a later file may leave blank, or fill anew */
    /* No job key either. Unless NULL, only the rows that start on these lines are read. They are
     * in rising order. */
    const uint32_t *lines;
    size_t line_count;
} vfl_table_options;

#endif
