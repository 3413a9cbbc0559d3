/* A party's folder, OUTPUT/NAME. One job holds it at a time, and files in it replace their
 * predecessors together: none is put in place until all are on the disk. */
#ifndef VFL_OUTPUT_FILES_H
#define VFL_OUTPUT_FILES_H

#include "core/base/file.h"

#include <cjson/cJSON.h>
#include <stdbool.h>

/* Start it as {0}. */
typedef struct {
    bool held;
    int folder;
} vfl_folder_lock;

/* Make the folder, check that it can be written, and hold it until it is released or the process
 * ends. VFL_EINPUT, at once, if another job holds it, whether in this process or in another. */
VFL_MUST_USE vfl_status vfl_folder_claim(vfl_folder_lock *lock, const char *output,
                                         const char *party, vfl_error *err);
void vfl_folder_release(vfl_folder_lock *lock);

/* Start it as {.output = ..., .party = ...}. */
typedef struct {
    const char *output, *party;
    size_t count;
    vfl_file items[16];
} vfl_files;

/* Start a file. Errors in writing to *stream are reported by vfl_files_finish. */
VFL_MUST_USE vfl_status vfl_files_add(vfl_files *files, FILE **stream, const char *name,
                                      vfl_error *err);

/* Write `json`, and delete it. NULL is VFL_ENOMEM. */
VFL_MUST_USE vfl_status vfl_files_add_json(vfl_files *files, const char *name, cJSON *json,
                                           vfl_error *err);

/* Get the files to the disk, under their temporary names. */
VFL_MUST_USE vfl_status vfl_files_flush(vfl_files *files, vfl_error *err);

/* If `status` is VFL_OK, put the files in place in the order they were added. Otherwise discard
 * them, and give `status` back. */
VFL_MUST_USE vfl_status vfl_files_finish(vfl_files *files, vfl_status status, vfl_error *err);

#endif
