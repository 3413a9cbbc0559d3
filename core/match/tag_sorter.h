/* Sorting more tags than fit in memory.
 *
 * Tags are dealt into 256 buckets by their first byte. Past a limit, the buckets spill into a file
 * without a name, which vanishes however the process ends. Each piece is then sorted alone. That
 * hides the order of the host's file, and brings a key's repeats together. */
#ifndef VFL_MATCH_TAG_SORTER_H
#define VFL_MATCH_TAG_SORTER_H

#include "core/match/tag_file.h"

typedef struct vfl_tag_sorter vfl_tag_sorter;

/* `folder` takes the spill, and must outlive the sorter. NULL when memory runs out. */
vfl_tag_sorter *vfl_tag_sorter_new(const char *folder, size_t most_in_memory);
void vfl_tag_sorter_free(vfl_tag_sorter *sorter); /* accepts NULL */

/* Add tags of key k. Their items are lines, or 0 for a blank key, whose tag is random. */
VFL_MUST_USE vfl_status vfl_tag_sorter_add(vfl_tag_sorter *sorter, size_t k, const vfl_id_tag *tags,
                                           size_t count, vfl_error *err);

/* Write them all to a file whose head has its rows and keys. Tags that are repeated are counted
 * there, and replaced by random ones. If the file's descriptor is -1, it gets one without a name.
 */
VFL_MUST_USE vfl_status vfl_tag_sorter_finish(vfl_tag_sorter *sorter, vfl_tag_file *file,
                                              vfl_error *err);

#endif
