/* An encoder's columns as standard SQL, in which a missing cell is NULL, blank, or one of the
 * encoder's missing_values. Names and levels are quoted, so that they stay text. */
#ifndef VFL_ENCODE_SQL_H
#define VFL_ENCODE_SQL_H

#include "core/encode/encoder.h"

#include <stdio.h>

/* "table"."column", or just "table" if `column` is NULL. */
void vfl_sql_name(FILE *sql, const char *table, const char *column);

/* False for a sparse file, and for low-rank imputation. */
bool vfl_encoder_has_sql(const vfl_encoder *encoder);

typedef struct {
    const vfl_encoder *encoder;
    const double *w;   /* a coefficient for each of its features */
    double factor;     /* that turns a score into the unit that is wanted */
    const char *table; /* that has its columns */
} vfl_sql_model;

/* What a column (as in bins.h) adds to the score, as one expression. False when memory runs out. */
bool vfl_column_sql(FILE *sql, const vfl_sql_model *model, size_t column);

#endif
