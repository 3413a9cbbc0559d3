#include "fl/predict/decisions.h"

#include "core/base/json.h"
#include "core/base/log.h"
#include "core/base/utf8.h"
#include "core/table/buffer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define MOST_REQUEST_BYTES 128

static vfl_status cannot_write(const char *path, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO, "cannot write the log of decisions, %s: %s", path,
                    strerror(errno));
}

static int open_log(const char *path)
{
    return open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

vfl_status vfl_decisions_prepare(const char *path, vfl_error *err)
{
    const int file = open_log(path);

    if (file < 0)
        return vfl_fail(err, VFL_EINPUT, "cannot open %s: %s. Give serve.decisions another path",
                        path, strerror(errno));
    close(file);
    return VFL_OK;
}

/* A row stands apart under "answer", since its id's columns may have any names. */
static bool add_line(vfl_buffer *lines, const cJSON *row, const char *now, const char *run,
                     const char *request)
{
    cJSON *line = cJSON_CreateObject();
    bool ok = true;

    vfl_json_put(&ok, line, "time", cJSON_CreateString(now));
    vfl_json_put(&ok, line, "run", cJSON_CreateString(run));
    if (*request != '\0')
        vfl_json_put(&ok, line, "request", cJSON_CreateString(request));
    vfl_json_put(&ok, line, "answer", cJSON_CreateObjectReference(row->child));
    char *text = ok ? cJSON_PrintUnformatted(line) : NULL;
    ok = text != NULL && vfl_buffer_append(lines, text, strlen(text)) &&
         vfl_buffer_append(lines, "\n", 1);
    cJSON_free(text);
    cJSON_Delete(line);
    return ok;
}

static bool write_all(int file, const char *bytes, size_t length)
{
    for (ssize_t step = 0; length > 0; bytes += step, length -= (size_t)step)
        if ((step = write(file, bytes, length)) <= 0)
            return false;
    return true;
}

/* A writer that was killed may have left half a line, which the next must not be glued to. */
static vfl_status append(int file, const char *path, const vfl_buffer *lines, vfl_error *err)
{
    char last = '\n';

    if (flock(file, LOCK_EX) != 0)
        return cannot_write(path, err);
    const off_t end = lseek(file, 0, SEEK_END);
    const bool torn = end > 0 && pread(file, &last, 1, end - 1) == 1 && last != '\n';
    if (write_all(file, "\n", torn) && write_all(file, lines->data, lines->bytes))
        return VFL_OK;
    const vfl_status status = cannot_write(path, err);
    if (ftruncate(file, end) != 0)
        vfl_explain(err, "%s, and its last line may be cut short", err->message);
    return status;
}

vfl_status vfl_decisions_add(const char *path, const cJSON *rows, const char *run,
                             const char *request, vfl_error *err)
{
    const vfl_log_time now = vfl_log_time_now();
    char id[MOST_REQUEST_BYTES + 1];
    vfl_buffer lines = {0};
    bool ok = true;

    snprintf(id, sizeof id, "%s", request);
    vfl_utf8_mend(id);
    for (const cJSON *row = rows->child; row != NULL && ok; row = row->next)
        ok = add_line(&lines, row, now.text, run, id);
    const int file = ok ? open_log(path) : -1;
    vfl_status status = VFL_OK;
    if (!ok)
        status = vfl_no_memory(err);
    else if (file < 0)
        status = cannot_write(path, err);
    else
        status = append(file, path, &lines, err);
    if (file >= 0)
        close(file);
    vfl_buffer_free(&lines);
    return status;
}
