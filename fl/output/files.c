#include "fl/output/files.h"

#include "core/base/basics.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

/* The lock is on the folder itself, so a crash leaves nothing behind. A file system that has no
 * locks is no reason to refuse the job. */
vfl_status vfl_folder_claim(vfl_folder_lock *lock, const char *output, const char *party,
                            vfl_error *err)
{
    char path[PATH_MAX];

    VFL_TRY(vfl_folder_prepare(output, party, err));
    snprintf(path, sizeof path, "%s/%s", output, party);
    lock->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    lock->held = lock->folder >= 0;
    if (!lock->held)
        return vfl_fail(err, VFL_EIO, "cannot open %s: %s", path, strerror(errno));
    if (flock(lock->folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        vfl_folder_release(lock);
        return vfl_fail(err, VFL_EINPUT,
                        "another job is using %s: let it end, or give this one another \"output\"",
                        path);
    }
    return VFL_OK;
}

void vfl_folder_release(vfl_folder_lock *lock)
{
    if (lock->held)
        close(lock->folder);
    lock->held = false;
}

vfl_status vfl_files_add(vfl_files *files, FILE **stream, const char *name, vfl_error *err)
{
    assert(files->count < VFL_COUNT(files->items));
    if (files->count == 0)
        VFL_TRY(vfl_folder_prepare(files->output, files->party, err));

    vfl_file *file = &files->items[files->count++];
    VFL_TRY(vfl_file_create(file, err, "%s/%s/%s", files->output, files->party, name));
    *stream = file->stream;
    return VFL_OK;
}

vfl_status vfl_files_add_json(vfl_files *files, const char *name, cJSON *json, vfl_error *err)
{
    char *text = cJSON_Print(json);
    FILE *stream = NULL;

    cJSON_Delete(json);
    if (text == NULL)
        return vfl_no_memory(err);
    const vfl_status status = vfl_files_add(files, &stream, name, err);
    if (status == VFL_OK)
        fprintf(stream, "%s\n", text);
    cJSON_free(text);
    return status;
}

vfl_status vfl_files_flush(vfl_files *files, vfl_error *err)
{
    for (vfl_file *file = files->items; file < files->items + files->count; file++)
        if (fflush(file->stream) != 0 || ferror(file->stream) || fsync(fileno(file->stream)) != 0)
            return vfl_fail(err, VFL_EIO, "cannot write %s: %s", file->path, strerror(errno));
    return VFL_OK;
}

vfl_status vfl_files_finish(vfl_files *files, vfl_status status, vfl_error *err)
{
    if (status == VFL_OK)
        status = vfl_files_flush(files, err);
    for (vfl_file *file = files->items; file < files->items + files->count; file++) {
        if (status == VFL_OK)
            status = vfl_file_commit(file, err);
        vfl_file_discard(file);
    }
    return status;
}
