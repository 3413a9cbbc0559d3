#include "core/match/tag_sorter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BUCKETS VFL_MOST_PIECES

typedef struct {
    uint64_t offset, bytes;
} extent;

typedef struct {
    vfl_buffer tags;    /* in memory */
    vfl_buffer extents; /* of the rest, in the spill */
    size_t count;
} bucket;

struct vfl_tag_sorter {
    const char *folder;
    size_t in_memory, most_in_memory; /* tags */
    int spill;                        /* or -1 */
    uint64_t spilled;                 /* bytes */
    bucket buckets[VFL_MAX_MATCH_KEYS][BUCKETS];
};

vfl_tag_sorter *vfl_tag_sorter_new(const char *folder, size_t most_in_memory)
{
    vfl_tag_sorter *sorter = calloc(1, sizeof *sorter);

    if (sorter != NULL) {
        sorter->folder = folder;
        sorter->most_in_memory = most_in_memory;
        sorter->spill = -1;
    }
    return sorter;
}

void vfl_tag_sorter_free(vfl_tag_sorter *sorter)
{
    if (sorter == NULL)
        return;
    for (size_t k = 0; k < VFL_MAX_MATCH_KEYS; k++) {
        for (size_t b = 0; b < BUCKETS; b++) {
            vfl_buffer_free(&sorter->buckets[k][b].tags);
            vfl_buffer_free(&sorter->buckets[k][b].extents);
        }
    }
    if (sorter->spill >= 0)
        close(sorter->spill);
    free(sorter);
}

static int open_unnamed(const char *folder)
{
    char path[PATH_MAX + 32];

    snprintf(path, sizeof path, "%s/.tags-XXXXXX", folder);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

/* It gives 0 or an errno, as do the like below. */
static int spill(vfl_tag_sorter *sorter)
{
    if (sorter->spill < 0 && (sorter->spill = open_unnamed(sorter->folder)) < 0)
        return errno;
    for (size_t k = 0; k < VFL_MAX_MATCH_KEYS; k++) {
        for (bucket *b = sorter->buckets[k]; b < sorter->buckets[k] + BUCKETS; b++) {
            const extent place = {sorter->spilled, b->tags.bytes};
            if (place.bytes > 0 && !vfl_buffer_append(&b->extents, &place, sizeof place))
                return ENOMEM;
            const int code = vfl_write_at(sorter->spill, b->tags.data, place.bytes, place.offset);
            if (code != 0)
                return code;
            sorter->spilled += place.bytes;
            b->tags.bytes = 0;
        }
    }
    sorter->in_memory = 0;
    return 0;
}

vfl_status vfl_tag_sorter_add(vfl_tag_sorter *sorter, size_t k, const vfl_id_tag *tags,
                              size_t count, vfl_error *err)
{
    for (size_t i = 0; i < count; i++) {
        bucket *b = &sorter->buckets[k][tags[i].high >> 56];
        vfl_id_tag *end = VFL_EXTEND(&b->tags, vfl_id_tag, 1);
        if (end == NULL)
            return vfl_no_memory(err);
        *end = tags[i];
        b->count++;
    }
    sorter->in_memory += count;
    const int code = sorter->in_memory > sorter->most_in_memory ? spill(sorter) : 0;
    return code == 0 ? VFL_OK : vfl_cannot_write_tags(sorter->folder, code, err);
}

static int gather(vfl_id_tag *out, const vfl_tag_sorter *sorter, const bucket *buckets,
                  size_t count)
{
    char *to = (char *)out;

    for (const bucket *b = buckets; b < buckets + count; b++) {
        const extent *extents = b->extents.data;
        for (size_t i = 0; i < b->extents.bytes / sizeof *extents; i++) {
            const int code = vfl_read_at(sorter->spill, to, extents[i].bytes, extents[i].offset);
            if (code != 0)
                return code;
            to += extents[i].bytes;
        }
        if (b->tags.bytes > 0)
            to = mempcpy(to, b->tags.data, b->tags.bytes);
    }
    return 0;
}

/* Copy sorted tags, with a random tag of the same piece for each that is repeated. It gives how
 * many were, and `lines` gets two with one tag. `out` starts as room for the randomness. */
static size_t replace_repeats(vfl_id_tag *out, uint32_t lines[2], const vfl_id_tag *sorted,
                              size_t count, unsigned piece_bits)
{
    const uint64_t free_bits = UINT64_MAX >> piece_bits;
    size_t repeated = 0;

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (++end < count && vfl_tags_are_equal(sorted[end], sorted[first]))
            continue;
        out[first] = sorted[first];
        if (end - first == 1)
            continue;
        repeated += end - first;
        lines[0] = sorted[first].item;
        lines[1] = sorted[first + 1].item;
        randombytes_buf(out + first, (end - first) * sizeof *out);
        for (size_t i = first; i < end; i++)
            out[i] = (vfl_id_tag){.high = (sorted[i].high & ~free_bits) | (out[i].high & free_bits),
                                  .low = out[i].low & UINT16_MAX};
    }
    return repeated;
}

/* `tags` has room for the piece twice. */
static int sort_piece(const vfl_tag_sorter *sorter, vfl_id_tag *tags, vfl_tag_file *file, size_t k,
                      size_t piece)
{
    const unsigned bits = vfl_tag_layout_for(file->head.rows).piece_bits;
    const size_t count = file->head.pieces[k][piece].count, width = BUCKETS >> bits;
    const int code = gather(tags, sorter, sorter->buckets[k] + piece * width, width);
    vfl_id_tag *sorted = tags + count;
    uint32_t lines[2] = {0};

    if (code != 0)
        return code;
    if (!vfl_tags_sort(sorted, tags, count, bits))
        return ENOMEM;
    const size_t repeated = replace_repeats(tags, lines, sorted, count, bits);
    if (repeated > 0 && !vfl_tags_sort(sorted, tags, count, bits))
        return ENOMEM;
#pragma omp critical(vfl_repeated_tags)
    {
        file->head.shared[k] += repeated;
        if (repeated > 0 && k == 0)
            memcpy(file->head.repeat_lines, lines, sizeof lines);
    }
    return vfl_tag_file_write_piece(file, k, piece, sorted);
}

vfl_status vfl_tag_sorter_finish(vfl_tag_sorter *sorter, vfl_tag_file *file, vfl_error *err)
{
    const unsigned bits = vfl_tag_layout_for(file->head.rows).piece_bits;
    const size_t tasks = file->head.keys << bits;
    int code = 0;

    if (file->descriptor < 0)
        file->descriptor =
            sorter->spill >= 0 ? open_unnamed(sorter->folder) : memfd_create("tags", MFD_CLOEXEC);
    if (file->descriptor < 0)
        return vfl_cannot_write_tags(sorter->folder, errno, err);
    for (size_t k = 0; k < file->head.keys; k++)
        for (size_t b = 0; b < BUCKETS; b++)
            file->head.pieces[k][b >> (8 - bits)].count += sorter->buckets[k][b].count;
    vfl_tag_file_plan(file);
#pragma omp parallel for schedule(dynamic) reduction(max : code) if (tasks > 1)
    for (size_t task = 0; task < tasks; task++) {
        const size_t k = task >> bits, piece = task - (k << bits);
        if (code > 0)
            continue;
        vfl_id_tag *tags = malloc((2 * file->head.pieces[k][piece].count + 1) * sizeof *tags);
        code = tags != NULL ? sort_piece(sorter, tags, file, k, piece) : ENOMEM;
        free(tags);
    }
    if (code != 0)
        return vfl_cannot_write_tags(sorter->folder, code, err);
    return vfl_tag_file_write_head(file, err);
}
