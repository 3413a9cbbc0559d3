/* Files that may hold a secret key. They bypass stdio, whose buffers would keep a copy. */
#ifndef VFL_BASE_KEY_FILE_H
#define VFL_BASE_KEY_FILE_H

#include "core/base/error.h"
#include "core/base/notes.h"

#include <stddef.h>

/* Write a line to a new file of mode 0600. A file that exists is an error, and stays as it is. */
VFL_MUST_USE vfl_status vfl_key_file_create(const char *path, const char *line, vfl_error *err);

/* Read at most capacity - 1 bytes, and put a NUL after them. The caller wipes `text`. */
VFL_MUST_USE vfl_status vfl_key_file_read(char *text, size_t capacity, const char *path,
                                          vfl_error *err);

/* Warn if other users may read a file that holds a secret key. */
void vfl_key_file_check_mode(const char *path, vfl_notes *notes);

#endif
