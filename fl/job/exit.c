#include "fl/job/exit.h"

#include "core/base/log.h"

int vfl_exit_status(vfl_status status, const char *speaker, const vfl_error *err)
{
    if (status == VFL_OK)
        return 0;
    vfl_log(speaker, "error: %s", err->message);
    return status == VFL_EINPUT ? 2 : 1;
}
