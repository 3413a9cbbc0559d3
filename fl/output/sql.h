/* scorecard.sql: the whole scorecard as one query, over a table for each party. */
#ifndef VFL_OUTPUT_SQL_H
#define VFL_OUTPUT_SQL_H

#include "fl/job/job.h"
#include "fl/output/model.h"

#include <stdio.h>

/* Whether this is a guest that has every party's points, and SQL can express them. */
bool vfl_scorecard_has_sql(const vfl_job *job, const vfl_model *model);

/* Fails only for memory: the caller checks the stream. */
VFL_MUST_USE vfl_status vfl_write_scorecard_sql(FILE *sql, const vfl_job *job,
                                                const vfl_model *model, vfl_error *err);

#endif
