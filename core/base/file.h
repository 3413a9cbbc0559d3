/* Files that appear whole or not at all. */
#ifndef VFL_BASE_FILE_H
#define VFL_BASE_FILE_H

#include "core/base/error.h"

#include <limits.h>
#include <stdio.h>

/* Write to `stream`, a temporary file of mode 0600 beside `path`. */
typedef struct {
    FILE *stream;
    char path[PATH_MAX], temporary[PATH_MAX + 16];
} vfl_file;

/* Make OUTPUT/PARTY and its parents, and check that a file can be written there. */
VFL_MUST_USE vfl_status vfl_folder_prepare(const char *output, const char *party, vfl_error *err);

/* Start a file at the path that the format spells. */
VFL_MUST_USE VFL_PRINTF(3, 4) vfl_status
    vfl_file_create(vfl_file *out, vfl_error *err, const char *format, ...);

/* Report any error in writing; otherwise flush to the disk and replace what was at the path.
 * Either way the stream is closed. */
VFL_MUST_USE vfl_status vfl_file_commit(vfl_file *file, vfl_error *err);

/* Close and delete a file that was not committed. Does nothing to one that was, or to {0}. */
void vfl_file_discard(vfl_file *file);

#endif
