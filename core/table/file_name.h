/* What messages and records call a data file. */
#ifndef VFL_TABLE_FILE_NAME_H
#define VFL_TABLE_FILE_NAME_H

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} vfl_file_title;

/* The path itself, as a rule. A file in memory, which is how the Python package passes a frame, has
 * a path like /dev/fd/3 that tells a reader nothing: it goes by the name given to memfd_create. */
vfl_file_title vfl_file_name(const char *path);

#endif
