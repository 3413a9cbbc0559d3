/* STATE/state.db, the SQLite file in which a party keeps its counts, ledger and log of look-ups.
 * docs/outputs.md lists its tables.
 *
 * Any number of processes on one machine may use it at once. A transaction is kept whole or not at
 * all, whether the process is killed or the disk fills. A file that cannot be read is an error,
 * since starting afresh would forget what was spent. One thread uses a handle at a time. */
#ifndef VFL_STATE_DATABASE_H
#define VFL_STATE_DATABASE_H

#include "core/base/error.h"

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct vfl_database vfl_database;

typedef enum {
    VFL_SURVIVE_KILL,      /* a commit does not wait for the disk */
    VFL_SURVIVE_POWER_CUT, /* it does */
} vfl_durability;

/* Make the folder and the file if need be. `folder` is a job's state, and may be NULL, which is an
 * error. Close *out even after a failure. */
VFL_MUST_USE vfl_status vfl_database_open(vfl_database **out, const char *folder,
                                          vfl_durability durability, vfl_error *err);
void vfl_database_close(vfl_database *database); /* accepts NULL */

/* Wait until no other handle is writing. Nothing until vfl_database_end may wait for a peer. */
VFL_MUST_USE vfl_status vfl_database_begin(vfl_database *database, vfl_error *err);

/* Commit if `status` is VFL_OK. Otherwise undo the transaction, and give `status` back. */
VFL_MUST_USE vfl_status vfl_database_end(vfl_database *database, vfl_status status, vfl_error *err);

/* A statement's parameter: a text, or else bytes, or else a number. */
typedef struct {
    const char *text;
    const void *bytes;
    size_t length;
    double number;
} vfl_sql_value;

/* A statement, which must be a literal, and a value for each of its parameters. */
typedef struct {
    const char *text;
    const vfl_sql_value *values;
} vfl_sql;

#define VFL_SQL(literal, ...) ((vfl_sql){"" literal, (const vfl_sql_value[]){__VA_ARGS__}})

typedef vfl_status vfl_row_reader(void *context, sqlite3_stmt *row, vfl_error *err);

/* Run a statement, and call `read` on each row that it gives. */
VFL_MUST_USE vfl_status vfl_database_rows(vfl_database *database, vfl_sql sql, vfl_row_reader *read,
                                          void *context, vfl_error *err);
VFL_MUST_USE vfl_status vfl_database_run(vfl_database *database, vfl_sql sql, vfl_error *err);

/* The numbers in the one row that a statement gives, or zeros if it gives none. */
VFL_MUST_USE vfl_status vfl_database_numbers(vfl_database *database, double *out, size_t count,
                                             vfl_sql sql, vfl_error *err);

/* For a row that no release of vfl would have written. */
VFL_MUST_USE vfl_status vfl_database_damaged(const vfl_database *database, vfl_error *err);

#endif
