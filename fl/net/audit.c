#include "fl/net/audit.h"

#include "core/base/file.h"
#include "fl/net/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

static vfl_status cannot_write(const vfl_audit *audit, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO, "cannot write %s: %s", audit->path, strerror(errno));
}

/* Add a whole line or none of it, so that a later run does not write on after half a line. */
static vfl_status append(vfl_audit *audit, const char *line, vfl_error *err)
{
    const int file = fileno(audit->stream);
    const off_t end = lseek(file, 0, SEEK_END);

    if (dprintf(file, "%s\n", line) >= 0)
        return VFL_OK;
    const vfl_status status = cannot_write(audit, err);
    if (ftruncate(file, end) != 0 && errno != EINVAL) /* EINVAL: a pipe or a device */
        vfl_explain(err, "%s, and its last line may be cut short", err->message);
    return status;
}

vfl_status vfl_audit_open(vfl_audit *out, const vfl_job *job, size_t rank, vfl_error *err)
{
    const char *party = job->parties[vfl_rank_party(job, rank)].name;
    char shard[24] = "";

    VFL_TRY(vfl_folder_prepare(job->output, party, err));
    if (rank % job->shards > 0)
        snprintf(shard, sizeof shard, ".%zu", rank % job->shards);
    snprintf(out->path, sizeof out->path, "%s/%s/audit%s.csv", job->output, party, shard);

    const int file = open(out->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (file < 0)
        return cannot_write(out, err);
    out->stream = fdopen(file, "a");
    if (out->stream == NULL) {
        close(file);
        return vfl_no_memory(err);
    }
    if (lseek(file, 0, SEEK_END) == 0)
        return append(out, "direction,peer,kind,count,size", err);
    return VFL_OK;
}

vfl_status vfl_audit_log(vfl_audit *audit, const char *direction, const char *peer,
                         const vfl_frame *frame, vfl_error *err)
{
    char line[512];

    if (audit->stream == NULL)
        return VFL_OK;
    snprintf(line, sizeof line, "%s,%s,%s,%" PRIu64 ",%" PRIu64, direction, peer, frame->kind,
             frame->count, frame->size);
    return append(audit, line, err);
}

void vfl_audit_close(vfl_audit *audit)
{
    if (audit->stream != NULL)
        fclose(audit->stream);
    audit->stream = NULL;
}
