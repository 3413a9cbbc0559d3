/* A file's bytes, unpacked if it is a gzip, zstd, xz, bzip2 or zip file. */
#ifndef VFL_TABLE_UNPACK_H
#define VFL_TABLE_UNPACK_H

#include "core/base/arena.h"
#include "core/table/signature.h"

#include <stdint.h>

#define VFL_MAX_ZIP_FILES 100

typedef struct vfl_unpacker vfl_unpacker;

/* The names of the files in a zip archive, of which there is at least one. Any other file has none.
 * Messages call the file `name`. */
VFL_MUST_USE vfl_status vfl_zip_members(vfl_names *out, vfl_arena *arena, const char *path,
                                        const char *name, vfl_error *err);

/* `member` is a place in that list, and 0 if the file is no zip archive. `name` must outlive the
 * result. Close it even if this fails. */
VFL_MUST_USE vfl_status vfl_unpacker_open(vfl_unpacker **out, const char *path, const char *name,
                                          size_t member, vfl_error *err);
void vfl_unpacker_close(vfl_unpacker *file); /* accepts NULL */

/* Read *count bytes. *count becomes less only at the end of the file. */
VFL_MUST_USE vfl_status vfl_unpacker_read(vfl_unpacker *file, void *out, size_t *count,
                                          vfl_error *err);
VFL_MUST_USE vfl_status vfl_unpacker_rewind(vfl_unpacker *file, vfl_error *err);

/* The first unpacked bytes, padded with zeros. The file must be at its start, and is left there. */
VFL_MUST_USE vfl_status vfl_unpacker_peek(vfl_unpacker *file, char start[VFL_SIGNATURE_BYTES],
                                          vfl_error *err);

/* A descriptor of all the unpacked bytes, for a reader that seeks. It is closed with the file.
 * What has to be unpacked goes into memory, and never to a disk. */
VFL_MUST_USE vfl_status vfl_unpacker_whole(vfl_unpacker *file, int *descriptor, vfl_error *err);

/* The most bytes that the whole file may turn into, and the refusal of one that turns into more. */
uint64_t vfl_unpacker_limit(const vfl_unpacker *file);
VFL_MUST_USE vfl_status vfl_refuse_inflation(const char *name, const char *remedy, vfl_error *err);

#endif
