/* A file's text as UTF-8, whether it is gzipped or not, and whatever its character set. */
#ifndef VFL_TABLE_BYTES_H
#define VFL_TABLE_BYTES_H

#include "core/base/error.h"
#include "core/table/buffer.h"

typedef struct vfl_bytes vfl_bytes;

/* Messages call the file `name`. `charset` is one that iconv knows; if it is NULL, a byte-order
 * mark may name UTF-16. Those two must outlive the result. Close it even if this fails. */
VFL_MUST_USE vfl_status vfl_bytes_open(vfl_bytes **out, const char *path, const char *name,
                                       const char *charset, vfl_error *err);
void vfl_bytes_close(vfl_bytes *file); /* accepts NULL */

/* Add `count` bytes or a few more to `text`; fewer only at the end of the file. */
VFL_MUST_USE vfl_status vfl_bytes_read(vfl_bytes *file, vfl_buffer *text, size_t count,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_bytes_rewind(vfl_bytes *file, vfl_error *err);

#endif
