/* Time the channels and the alignment of ids, on the ranks of a job with one host:
 *
 *     build/bench/channels bench JOB.json
 *
 * The job's files are not opened. VFL_BENCH_ROWS sets the rows of a pass (1,000,000), and
 * VFL_BENCH_IDS the ids of each party (330,000). */
#include "fl/net/launch.h"
#include "fl/protocol/align.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REPEATS 5
#define ROUND_TRIPS 2000
#define CHUNK_ROWS 32768
#define SHARE_BYTES 1000 /* a row, from the arbiter to the guest */
#define CIPHER_BYTES 512 /* a row, each way between the host and the guest */
#define ID_BYTES 24

typedef struct {
    const vfl_job *job;
    vfl_net *net;
    size_t party, rows;
    uint64_t *buffer;
    vfl_ids ids;
    vfl_arena arena;
} bench;

static size_t setting(const char *name, size_t fallback)
{
    const char *text = getenv(name);

    return text != NULL ? strtoul(text, NULL, 10) : fallback;
}

static vfl_status barrier(bench *self, vfl_error *err)
{
    for (size_t step = 1; step < 3; step++)
        VFL_TRY(vfl_net_send(self->net, (self->party + step) % 3, "ready", NULL, 0, 0, err));
    for (size_t step = 1; step < 3; step++)
        VFL_TRY(vfl_net_receive(self->net, (self->party + step) % 3, "ready", NULL, 0, 0, err));
    return VFL_OK;
}

static vfl_status round_trips(bench *self, vfl_error *err)
{
    for (size_t i = 0; i < ROUND_TRIPS && self->party != VFL_FIRST_HOST; i++) {
        const size_t peer = 1 - self->party;
        if (self->party == VFL_GUEST)
            VFL_TRY(vfl_net_send(self->net, peer, "ping", self->buffer, 32, 8, err));
        VFL_TRY(vfl_net_receive(self->net, peer, "ping", self->buffer, 32, 8, err));
        if (self->party == VFL_ARBITER)
            VFL_TRY(vfl_net_send(self->net, peer, "ping", self->buffer, 32, 8, err));
    }
    return VFL_OK;
}

/* A chunk carries its number at both ends, which the receiver checks. */
static vfl_status send_chunk(bench *self, size_t peer, size_t chunk, size_t width, vfl_error *err)
{
    const size_t rows = vfl_min(CHUNK_ROWS, self->rows - chunk * CHUNK_ROWS);

    self->buffer[0] = self->buffer[rows * width / 8 - 1] = chunk;
    return vfl_net_send(self->net, peer, "chunk", self->buffer, rows, width, err);
}

static vfl_status take_chunk(bench *self, size_t peer, size_t chunk, size_t width, vfl_error *err)
{
    const size_t rows = vfl_min(CHUNK_ROWS, self->rows - chunk * CHUNK_ROWS);

    VFL_TRY(vfl_net_receive(self->net, peer, "chunk", self->buffer, rows, width, err));
    if (self->buffer[0] != chunk || self->buffer[rows * width / 8 - 1] != chunk)
        return vfl_fail(err, VFL_EPROTO, "chunk %zu arrived changed", chunk);
    return VFL_OK;
}

/* The traffic of a pass with the exact link, without its arithmetic. The host runs ahead. */
static vfl_status pass(bench *self, vfl_error *err)
{
    const size_t chunks = vfl_ceil_div(self->rows, CHUNK_ROWS), lead = 3;

    for (size_t i = 0; i < chunks + lead; i++) {
        if (self->party == VFL_ARBITER && i < chunks)
            VFL_TRY(send_chunk(self, VFL_GUEST, i, SHARE_BYTES, err));
        if (self->party == VFL_FIRST_HOST && i < chunks)
            VFL_TRY(send_chunk(self, VFL_GUEST, i, CIPHER_BYTES, err));
        if (self->party == VFL_FIRST_HOST && i >= lead)
            VFL_TRY(take_chunk(self, VFL_GUEST, i - lead, CIPHER_BYTES, err));
        if (self->party == VFL_GUEST && i < chunks) {
            VFL_TRY(take_chunk(self, VFL_ARBITER, i, SHARE_BYTES, err));
            VFL_TRY(take_chunk(self, VFL_FIRST_HOST, i, CIPHER_BYTES, err));
            VFL_TRY(send_chunk(self, VFL_FIRST_HOST, i, CIPHER_BYTES, err));
        }
    }
    return VFL_OK;
}

static vfl_status align(bench *self, vfl_error *err)
{
    vfl_notes quiet = {0};
    vfl_rows rows = {0};

    if (self->party == VFL_ARBITER)
        return VFL_OK;
    VFL_TRY(vfl_align(&rows, &self->arena, self->job, self->net, self->ids, &quiet, err));
    if (rows.count != self->ids.count)
        return vfl_fail(err, VFL_EPROTO, "%zu ids were matched", rows.count);
    return VFL_OK;
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static vfl_status measure(bench *self, const char *title, size_t count, double scale,
                          vfl_status (*work)(bench *, vfl_error *), vfl_error *err)
{
    double seconds[REPEATS];

    for (size_t i = 0; i < REPEATS && count > 0; i++) {
        VFL_TRY(barrier(self, err));
        const double start = vfl_now();
        VFL_TRY(work(self, err));
        VFL_TRY(barrier(self, err));
        seconds[i] = scale * (vfl_now() - start);
    }
    if (self->party != VFL_GUEST || count == 0)
        return VFL_OK;
    qsort(seconds, REPEATS, sizeof *seconds, compare_doubles);
    printf("%9zu %-36s min %8.3f  median %8.3f  max %8.3f\n", count, title, seconds[0],
           seconds[REPEATS / 2], seconds[REPEATS - 1]);
    fflush(stdout);
    return VFL_OK;
}

static vfl_status run_all(bench *self, vfl_error *err)
{
    const size_t count = setting("VFL_BENCH_IDS", 330000);
    char *text = vfl_arena_alloc(&self->arena, count, ID_BYTES);
    size_t *start = VFL_NEW(&self->arena, size_t, count);

    self->buffer = VFL_NEW(&self->arena, uint64_t, CHUNK_ROWS * SHARE_BYTES / 8);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    for (size_t i = 0; i < count; i++) {
        start[i] = i * ID_BYTES;
        snprintf(text + start[i], ID_BYTES, "%zu", i);
    }
    self->ids = (vfl_ids){count, text, start};

    VFL_TRY(measure(self, "round trips of 256 bytes, ms each", ROUND_TRIPS, 1e3 / ROUND_TRIPS,
                    round_trips, err));
    VFL_TRY(measure(self, "rows of a pass's traffic, s", self->rows, 1, pass, err));
    return measure(self, self->job->same_order ? "ids by digest, s" : "ids by set intersection, s",
                   count, 1, align, err);
}

static vfl_status rank_main(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                            vfl_error *err)
{
    (void)context;
    bench self = {.job = job, .net = net, .party = vfl_net_party(net)};

    (void)notes;
    if (job->party_count != 3 || job->shards != 1)
        return vfl_fail(err, VFL_EINPUT, "give a job with one host and one shard");
    self.rows = setting("VFL_BENCH_ROWS", 1000000);
    const vfl_status status = run_all(&self, err);
    vfl_arena_free(&self.arena);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 3 || sodium_init() < 0) {
        fputs("usage: channels bench JOB.json\n", stderr);
        return 2;
    }
    return vfl_launch(&(vfl_command){.name = argv[1], .run = rank_main},
                      (vfl_names){(size_t)argc - 2, (const char **)argv + 2});
}
