#include "fl/mpc/host_tags.h"

#include "core/base/file.h"
#include "core/base/log.h"
#include "core/cost/cost.h"
#include "core/match/row_keys.h"
#include "core/match/tag_sorter.h"
#include "fl/output/record.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOST_TAGS_IN_MEMORY ((size_t)1 << 22)
#define LEAST_KEPT_BYTES (1 << 20) /* a smaller file is tagged again in a moment */
#define BYTES_A_ROW 64             /* of a file, as a guess */
#define ROWS_A_CURVE_KEY 16        /* that a coded table tags, for the cost of a key on the curve */
#define PROGRESS_SECONDS 5.0

vfl_status vfl_curve_device(vfl_device *device, const vfl_party *party, size_t points,
                            vfl_error *err)
{
    if (device->kind == VFL_DEVICE_GPU || device->refusal[0] != '\0')
        return VFL_OK;
    *device = party->device;
    if (device->kind == VFL_DEVICE_GPU)
        return VFL_OK;
    return vfl_device_choose(device, party->job->device, vfl_gpu_pays_for_curve(points),
                             vfl_net_local_rank(party->net), party->notes, err);
}

void vfl_curve_device_wait(const vfl_device *device)
{
    if (device->kind == VFL_DEVICE_GPU)
        device->runtime->wait();
}

typedef struct {
    const vfl_party *party;
    const vfl_tag_source *source;
    vfl_tag_head *head;
    const vfl_coded_table *coded; /* or NULL, for the curve */
    const vfl_curve_ops *curve;
    vfl_tag_sorter *sorter;
    vfl_padding padding;
    double told; /* when progress last was */
    /* Room for one batch. */
    vfl_buffer text, start, rows, points, tags;
} tagging;

/* The batch's keys number k. */
static vfl_ids keys_of(tagging *self, size_t k, vfl_ids batch)
{
    size_t *start = self->start.data;

    if (self->source->rules->keys.count == 0)
        return batch;
    vfl_match_keys_of(self->text.data, self->source->rules, k, batch);
    for (size_t i = 0; i < batch.count; i++)
        start[i] = i * VFL_MATCH_KEY_BYTES;
    return (vfl_ids){batch.count, self->text.data, start};
}

static vfl_status find_points(tagging *self, vfl_curve_point *out, vfl_ids keys, vfl_rows rows,
                              vfl_error *err)
{
    void *blinder = NULL;

    if (self->coded != NULL)
        return vfl_coded_table_tags(out, self->coded, keys, rows, err);
    VFL_TRY(self->curve->open(&blinder, &self->head->secret, keys, err));
    const vfl_status status = self->curve->blind_ids(blinder, out, rows, err);
    self->curve->close(blinder);
    return status;
}

/* A blank key gets a random tag, so that the guest cannot count them. */
static vfl_status tag_key(tagging *self, size_t k, vfl_ids keys, const uint32_t *lines,
                          vfl_error *err)
{
    uint32_t *index = self->rows.data;
    vfl_curve_point *points = self->points.data;
    vfl_id_tag *tags = self->tags.data;
    vfl_rows filled = {0, index};

    for (uint32_t row = 0; row < keys.count; row++)
        if (*vfl_id_at(keys, row) != '\0')
            index[filled.count++] = row;
    VFL_TRY(find_points(self, points, keys, filled, err));
    if (filled.count < keys.count)
        randombytes_buf(points + filled.count, (keys.count - filled.count) * sizeof *points);
    for (size_t i = 0; i < keys.count; i++)
        tags[i] = vfl_tag_of(&points[i], i < filled.count ? lines[index[i]] : 0);
    self->head->blank[k] += keys.count - filled.count;
    return vfl_tag_sorter_add(self->sorter, k, tags, keys.count, err);
}

static vfl_status tag_batch(void *context, vfl_ids batch, const uint32_t *lines, vfl_error *err)
{
    tagging *self = context;
    const char *speaker = self->party->notes->speaker;
    const size_t normalised = self->source->rules->keys.count > 0 ? batch.count : 0;

    if (!vfl_buffer_reserve(&self->text, normalised * VFL_MATCH_KEY_BYTES) ||
        !vfl_buffer_reserve(&self->start, normalised * sizeof(size_t)) ||
        !vfl_buffer_reserve(&self->rows, batch.count * sizeof(uint32_t)) ||
        !vfl_buffer_reserve(&self->points, batch.count * sizeof(vfl_curve_point)) ||
        !vfl_buffer_reserve(&self->tags, batch.count * sizeof(vfl_id_tag)))
        return vfl_no_memory(err);
    for (size_t k = 0; k < self->head->keys; k++)
        VFL_TRY(tag_key(self, k, keys_of(self, k, batch), lines, err));
    if (normalised == 0)
        vfl_padding_add(&self->padding, batch);
    self->head->rows += batch.count;
    if (speaker != NULL && vfl_now() > self->told + PROGRESS_SECONDS) {
        vfl_log(speaker, "%zu rows of %s are tagged so far", (size_t)self->head->rows,
                self->source->path);
        self->told = vfl_now();
    }
    return VFL_OK;
}

static vfl_status tag_rows(tagging *self, vfl_error *err)
{
    const vfl_table *table = self->source->table;
    const vfl_table_options *options = &self->party->job->parties[self->party->self].table;

    if (self->sorter == NULL)
        return vfl_no_memory(err);
    if (table != NULL && options->match.count == 0)
        return tag_batch(self, vfl_table_ids(table), table->lines.data, err);
    return vfl_table_scan_keys(self->source->path, options, tag_batch, self, err);
}

static size_t size_of(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 ? (size_t)about.st_size : 0;
}

static vfl_status check_repeats(const vfl_tag_head *head, const vfl_tag_source *source,
                                vfl_error *err)
{
    if (source->rules->keys.count > 0 || vfl_repeats_are_few(head->shared[0], head->rows))
        return VFL_OK;
    return vfl_refuse(err, "many of its rows share their id with another",
                      "%s: %zu rows share their id with another, as those on lines %zu and %zu do. "
                      "If several columns together identify a row, list them as \"id\"",
                      source->path, head->shared[0],
                      vfl_min(head->repeat_lines[0], head->repeat_lines[1]),
                      vfl_max(head->repeat_lines[0], head->repeat_lines[1]));
}

static size_t guess_rows(const vfl_tag_source *source)
{
    return source->table != NULL ? source->table->rows : size_of(source->path) / BYTES_A_ROW;
}

static vfl_status choose_device(vfl_host_tags *tags, const vfl_party *party,
                                const vfl_tag_source *source, vfl_error *err)
{
    return vfl_curve_device(&tags->device, party,
                            guess_rows(source) * vfl_match_key_count(source->rules), err);
}

static vfl_status make_tags(vfl_host_tags *tags, const vfl_party *party,
                            const vfl_tag_source *source, const vfl_coded_table *coded,
                            vfl_error *err)
{
    vfl_tag_head *head = &tags->file->head;

    head->keys = vfl_match_key_count(source->rules);
    crypto_core_ristretto255_scalar_random(head->secret.bytes);
    tagging self = {.party = party,
                    .source = source,
                    .head = head,
                    .coded = coded,
                    .curve = vfl_curve_on(&tags->device),
                    .sorter = vfl_tag_sorter_new(tags->file->folder, MOST_TAGS_IN_MEMORY),
                    .told = vfl_now()};
    vfl_status status = tag_rows(&self, err);
    head->padded_width = vfl_padding_width(self.padding);
    if (status == VFL_OK)
        status = vfl_tag_sorter_finish(self.sorter, tags->file, err);
    vfl_tag_sorter_free(self.sorter);
    vfl_buffer_free(&self.text);
    vfl_buffer_free(&self.start);
    vfl_buffer_free(&self.rows);
    vfl_buffer_free(&self.points);
    vfl_buffer_free(&self.tags);
    return status == VFL_OK ? check_repeats(head, source, err) : status;
}

/* Keeping */

static vfl_fingerprint fingerprint_of(const vfl_party *party, const vfl_tag_source *source)
{
    char context[64];

    snprintf(context, sizeof context, "%.7s %u", vfl_timestamp_now().text, source->rules->md5_keys);
    return vfl_fingerprint_of(source->path, &party->job->parties[party->self].table, context);
}

static bool open_kept(vfl_tag_file *file, const char *path, const vfl_fingerprint *source)
{
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor >= 0 && vfl_tag_file_read_head(file, source))
        return true;
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
    sodium_memzero(&file->head, sizeof file->head);
    return false;
}

/* The caller has locked the folder, so the draft is ours, or was left by a job that was killed. */
static vfl_status make_kept(vfl_host_tags *tags, const vfl_party *party,
                            const vfl_tag_source *source, const char *path, vfl_error *err)
{
    vfl_tag_file *file = tags->file;
    const char *draft = vfl_arena_printf(&tags->arena, "%s/draft", file->folder);

    VFL_TRY(vfl_arena_check(&tags->arena, err));
    unlink(path);
    file->descriptor = open(draft, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    vfl_status status = file->descriptor >= 0 ? make_tags(tags, party, source, NULL, err)
                                              : vfl_cannot_write_tags(file->folder, errno, err);
    /* There is no wait for the disk: what a power cut damages fails its checks. */
    if (status == VFL_OK && rename(draft, path) != 0)
        status = vfl_cannot_write_tags(file->folder, errno, err);
    if (status == VFL_OK)
        tags->kept = path;
    else
        unlink(draft);
    return status;
}

static vfl_status find_or_make(vfl_host_tags *tags, const vfl_party *party,
                               const vfl_tag_source *source, vfl_error *err)
{
    const vfl_job *job = party->job;
    const vfl_fingerprint now = fingerprint_of(party, source);
    const bool validation = strcmp(source->path, job->parties[party->self].data) != 0;
    const char *path = vfl_arena_printf(&tags->arena, "%s/%s", tags->file->folder,
                                        validation ? "validation" : "data");

    VFL_TRY(vfl_arena_check(&tags->arena, err));
    if (open_kept(tags->file, path, &now)) {
        tags->kept = path;
        vfl_note(party->notes, "the kept tags of %s are used", source->path);
        return VFL_OK;
    }
    tags->file->head.source = now;
    VFL_TRY(choose_device(tags, party, source, err));
    /* If another job of this guest's is making tags to keep, ours are for this job alone. */
    const int folder = open(tags->file->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const vfl_status status = folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0
                                  ? make_kept(tags, party, source, path, err)
                                  : make_tags(tags, party, source, NULL, err);
    if (folder >= 0)
        close(folder);
    return status;
}

static vfl_status open_tags(vfl_host_tags *out, vfl_party *party, const vfl_tag_source *source,
                            vfl_coded_table *coded, vfl_error *err)
{
    const vfl_job *job = party->job;
    bool keeps =
        job->guest_name != NULL && !source->counting && size_of(source->path) >= LEAST_KEPT_BYTES;

    /* A coded table's tags serve one job, so they do not pay for a large file that could keep its
     * own. And a table is for one key. */
    size_t least = keeps ? guess_rows(source) / ROWS_A_CURVE_KEY : 0;
    if (vfl_match_key_count(source->rules) > 1)
        least = SIZE_MAX;
    if (!keeps) /* so that a GPU starts while we wait */
        VFL_TRY(choose_device(out, party, source, err));
    if (!source->counting)
        VFL_TRY(vfl_receive_table(coded, &out->coded_keys, party, least, err));
    keeps &= out->coded_keys == 0;

    const char *parent = keeps ? vfl_arena_printf(&out->arena, "%s/tags", job->state) : job->output;
    const char *name = keeps ? job->guest_name : job->parties[party->self].name;
    VFL_TRY(vfl_arena_check(&out->arena, err));
    const char *folder = vfl_arena_printf(&out->arena, "%s/%s", parent, name);
    VFL_TRY(vfl_arena_check(&out->arena, err));
    if ((out->file = VFL_NEW(&out->arena, vfl_tag_file, 1)) == NULL)
        return vfl_no_memory(err);
    out->file->descriptor = -1;
    out->file->folder = folder;
    VFL_TRY(vfl_folder_prepare(parent, name, err));
    if (keeps)
        return find_or_make(out, party, source, err);
    return make_tags(out, party, source, out->coded_keys > 0 ? coded : NULL, err);
}

vfl_status vfl_host_tags_open(vfl_host_tags *out, vfl_party *party, const vfl_tag_source *source,
                              vfl_error *err)
{
    vfl_coded_table coded = {0};

    *out = (vfl_host_tags){.device = *VFL_CPU};
    const vfl_status status = open_tags(out, party, source, &coded, err);
    vfl_arena_free(&coded.arena);
    sodium_memzero(&coded, sizeof coded);
    VFL_TRY(status);

    const vfl_tag_head *head = &out->file->head;
    vfl_note_unusable_keys(party->notes, &party->job->parties[party->self].table, head->rows,
                           head->blank, head->shared);
    return VFL_OK;
}

void vfl_host_tags_close(vfl_host_tags *tags)
{
    if (tags->file != NULL && tags->file->damaged && tags->kept != NULL)
        unlink(tags->kept);
    if (tags->file != NULL && tags->file->descriptor >= 0)
        close(tags->file->descriptor);
    vfl_curve_device_wait(&tags->device);
    vfl_arena_free(&tags->arena);
}
