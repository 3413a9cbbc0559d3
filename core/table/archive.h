/* Zip, zstd, xz and bzip2 files, read by libarchive. That library is loaded when such a file is
 * first met, so that vfl starts on a machine without it. */
#ifndef VFL_TABLE_ARCHIVE_H
#define VFL_TABLE_ARCHIVE_H

#include "core/base/error.h"
#include "core/table/signature.h"

#include <stddef.h>
#include <stdint.h>

typedef struct vfl_archive vfl_archive;

/* Start at the beginning of the open file `descriptor`, which messages call `name`. Both must
 * outlive the result. Close it even if this fails. */
VFL_MUST_USE vfl_status vfl_archive_open(vfl_archive **out, int descriptor, const char *name,
                                         const vfl_file_format *format, vfl_error *err);
void vfl_archive_close(vfl_archive *archive); /* accepts NULL */

/* Move to the next file inside, and give its name until the next call; or NULL after the last.
 * Folders, links and hidden files are passed over. A compressed stream holds one file. */
VFL_MUST_USE vfl_status vfl_archive_next(vfl_archive *archive, const char **member, vfl_error *err);

/* Unpack *count bytes of that file. *count becomes less only at its end. */
VFL_MUST_USE vfl_status vfl_archive_read(vfl_archive *archive, void *out, size_t *count,
                                         vfl_error *err);

/* How many of the packed bytes lie before the place that has been reached. */
uint64_t vfl_archive_position(const vfl_archive *archive);

#endif
