#include "fl/cli/commands.h"

#include <string.h>

vfl_status vfl_parse_key_bits(unsigned *out, const char *text, vfl_error *err)
{
    static const char *const sizes[] = {"1024", "2048", "3072", "4096"};

    for (unsigned i = 0; i < VFL_COUNT(sizes); i++) {
        *out = 1024 * (i + 1);
        if (strcmp(text, sizes[i]) == 0)
            return VFL_OK;
    }
    return vfl_fail(err, VFL_EINPUT, "--key-bits is 1024, 2048, 3072 or 4096, not \"%s\"", text);
}
