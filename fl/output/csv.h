/* Cells of the tables that we write. A user's text stays text in a spreadsheet. */
#ifndef VFL_OUTPUT_CSV_H
#define VFL_OUTPUT_CSV_H

#include "core/base/basics.h"

#include <stdio.h>

/* `prefix`, which is our own, and then the user's text. */
void vfl_csv_cell(FILE *csv, const char *prefix, const char *text);

/* A cell for each part of an id; and their header, which for one part is "id". */
void vfl_csv_id(FILE *csv, const char *id);
void vfl_csv_id_header(FILE *csv, vfl_names parts);

/* A comma, and then the number unless it is NaN. */
void vfl_csv_number(FILE *csv, double value);

#endif
