#include "tests/fuzz/input.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char folder[] = "/tmp/vfl-fuzz-XXXXXX", party[PATH_MAX], path[PATH_MAX];
static int descriptor = -1;

static void remove_all(void)
{
    unlink(path);
    rmdir(party);
    rmdir(folder);
}

const char *fuzz_folder(void)
{
    if (descriptor >= 0)
        return folder;
    if (mkdtemp(folder) == NULL)
        abort();
    snprintf(party, sizeof party, "%s/guest", folder);
    snprintf(path, sizeof path, "%s/guest/model.json", folder);
    mkdir(party, 0700);
    descriptor = open(path, O_WRONLY | O_CREAT, 0600);
    atexit(remove_all);
    return folder;
}

const char *fuzz_file(const uint8_t *data, size_t size)
{
    fuzz_folder();
    if (pwrite(descriptor, data, size, 0) != (ssize_t)size ||
        ftruncate(descriptor, (off_t)size) != 0)
        abort();
    return path;
}

int fuzz_accepted(vfl_status status, const vfl_error *err)
{
    if (status != VFL_OK && (status != VFL_EINPUT || err->message[0] == '\0')) {
        fprintf(stderr, "status %d: %s\n", status, err->message);
        abort();
    }
    return status == VFL_OK;
}
