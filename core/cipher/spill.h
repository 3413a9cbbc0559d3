/* Bytes that are written once, in order, and read many times. The first stay in host memory, and
 * the rest go to a file that has no name, so that nothing outlives the process. They are not
 * secret, and are not wiped. */
#ifndef VFL_CIPHER_SPILL_H
#define VFL_CIPHER_SPILL_H

#include "core/base/error.h"

#include <stddef.h>

typedef struct vfl_spill vfl_spill;

/* The host memory that one large array may take: a quarter of the machine's, or of the
 * control group's limit if that is less. */
size_t vfl_spare_memory(void);

/* Room for `bytes`, of which the first `in_memory` stay in memory. The file, if one is needed, is
 * made in `folder`, and its space is claimed at once. On failure *out is NULL. */
VFL_MUST_USE vfl_status vfl_spill_new(vfl_spill **out, size_t bytes, size_t in_memory,
                                      const char *folder, vfl_error *err);

VFL_MUST_USE vfl_status vfl_spill_append(vfl_spill *spill, const void *data, size_t bytes,
                                         vfl_error *err);

/* Point to the bytes from `offset`, until the next call. *bytes is cut short where memory ends and
 * the file begins. */
VFL_MUST_USE vfl_status vfl_spill_view(vfl_spill *spill, const void **out, size_t offset,
                                       size_t *bytes, vfl_error *err);

void vfl_spill_free(vfl_spill *spill); /* accepts NULL */

#endif
