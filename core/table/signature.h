/* Files that users bring in place of text, known by their first bytes. */
#ifndef VFL_TABLE_SIGNATURE_H
#define VFL_TABLE_SIGNATURE_H

#include "core/base/error.h"

#define VFL_SIGNATURE_BYTES 4096

/* `start` is the beginning of the file called `name`, padded with zeros. If that shows a workbook,
 * an archive or the like, this is VFL_EINPUT, naming the format and the way to a text file. */
VFL_MUST_USE vfl_status vfl_signature_check(const char start[VFL_SIGNATURE_BYTES], const char *name,
                                            vfl_error *err);

#endif
