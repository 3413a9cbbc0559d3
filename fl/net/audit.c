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
        fputs("direction,peer,kind,count,size\n", out->stream);
    return VFL_OK;
}

vfl_status vfl_audit_log(vfl_audit *audit, const char *direction, const char *peer,
                         const vfl_frame *frame, vfl_error *err)
{
    if (audit->stream == NULL)
        return VFL_OK;
    fprintf(audit->stream, "%s,%s,%s,%" PRIu64 ",%" PRIu64 "\n", direction, peer, frame->kind,
            frame->count, frame->size);
    return fflush(audit->stream) == 0 ? VFL_OK : cannot_write(audit, err);
}

void vfl_audit_close(vfl_audit *audit)
{
    if (audit->stream != NULL)
        fclose(audit->stream);
    audit->stream = NULL;
}
