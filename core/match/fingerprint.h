/* Whether what was made from a data file may be used again. */
#ifndef VFL_MATCH_FINGERPRINT_H
#define VFL_MATCH_FINGERPRINT_H

#include "core/table/table.h"

typedef struct {
    uint8_t bytes[32];
} vfl_fingerprint;

/* It changes with the file, with the options that say how its rows and keys are read, and with
 * `context`. The file is known by its inode, its size and its times, so it is not read. */
vfl_fingerprint vfl_fingerprint_of(const char *path, const vfl_table_options *options,
                                   const char *context);

/* VFL_EINPUT if the file has changed since `before` was taken, with "" as its context. Two readings
 * of it might then put one row's keys beside another's cells. */
VFL_MUST_USE vfl_status vfl_check_unchanged(const vfl_fingerprint *before, const char *path,
                                            const vfl_table_options *options, vfl_error *err);

#endif
