#include "fl/job/exit.h"

#include <stdio.h>

int vfl_exit_status(vfl_status status, const char *speaker, const vfl_error *err)
{
    if (status == VFL_OK)
        return 0;
    fprintf(stderr, "%s: error: %s\n", speaker, err->message);
    return status == VFL_EINPUT ? 2 : 1;
}
