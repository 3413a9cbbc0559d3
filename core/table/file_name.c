#include "core/table/file_name.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Linux shows such a file as a link to these, with its name between them. */
#define BEFORE "/memfd:"
#define AFTER " (deleted)"

vfl_file_title vfl_file_name(const char *path)
{
    vfl_file_title name;
    char link[512] = "";
    const bool in_memory = strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0 &&
                           readlink(path, link, sizeof link - 1) > (ssize_t)strlen(BEFORE AFTER) &&
                           strncmp(link, BEFORE, strlen(BEFORE)) == 0;

    if (in_memory)
        link[strlen(link) - strlen(AFTER)] = '\0';
    snprintf(name.text, sizeof name.text, "%s", in_memory ? link + strlen(BEFORE) : path);
    return name;
}
