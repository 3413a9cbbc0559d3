/* A file's text as UTF-8, however it is packed, and whatever its character set. A typed table, such
 * as a Parquet file or a workbook, comes as CSV. */
#ifndef VFL_TABLE_BYTES_H
#define VFL_TABLE_BYTES_H

#include "core/base/error.h"
#include "core/table/buffer.h"
#include "core/table/converter.h"

typedef struct vfl_bytes vfl_bytes;

/* Messages call the file `name`, which must outlive the result, as must the options' charset.
 * Without a charset, a byte-order mark may name UTF-16. `member` is as for vfl_unpacker_open, and
 * `schema` is NULL for a training file. Close the result even if this fails. */
VFL_MUST_USE vfl_status vfl_bytes_open(vfl_bytes **out, const char *path, const char *name,
                                       size_t member, const vfl_table_options *options,
                                       const vfl_schema *schema, vfl_error *err);
void vfl_bytes_close(vfl_bytes *file); /* accepts NULL */

/* NULL if the file is text. */
const vfl_converted *vfl_bytes_converted(const vfl_bytes *file);

/* Whether opening failed because the file holds no table that fits the job. Accepts NULL. */
bool vfl_bytes_has_no_table(const vfl_bytes *file);

/* Add `count` bytes or a few more to `text`; fewer only at the end of the file. */
VFL_MUST_USE vfl_status vfl_bytes_read(vfl_bytes *file, vfl_buffer *text, size_t count,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_bytes_rewind(vfl_bytes *file, vfl_error *err);

#endif
