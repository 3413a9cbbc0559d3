#include "core/match/tag_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

/* Change it too when a key's normal form changes, so that no kept tag outlives its rule. */
#define FORMAT 2

int vfl_read_at(int descriptor, void *out, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t more =
            pread(descriptor, (char *)out + done, bytes - done, (off_t)(offset + done));
        if (more <= 0)
            return more < 0 ? errno : ENODATA;
        done += (size_t)more;
    }
    return 0;
}

int vfl_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t more =
            pwrite(descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (more < 0)
            return errno;
        done += (size_t)more;
    }
    return 0;
}

vfl_status vfl_cannot_write_tags(const char *folder, int code, vfl_error *err)
{
    if (code == ENOMEM)
        return vfl_no_memory(err);
    vfl_explain(err,
                "cannot write the tags of our rows in %s: %s. They need 28 bytes for each row "
                "and key",
                folder, strerror(code));
    vfl_set_reason(err, "it cannot write the tags of its rows: its disk may be full");
    return VFL_EIO;
}

static uint32_t check_of(const void *data, size_t bytes)
{
    return (uint32_t)crc32_z(0, data, bytes);
}

void vfl_tag_file_plan(vfl_tag_file *file)
{
    const vfl_tag_layout layout = vfl_tag_layout_for(file->head.rows);
    uint64_t offset = sizeof file->head;

    for (size_t k = 0; k < file->head.keys; k++) {
        for (size_t piece = 0; piece < (size_t)1 << layout.piece_bits; piece++) {
            vfl_piece_place *place = &file->head.pieces[k][piece];
            place->offset = offset;
            offset += vfl_piece_bytes(layout, place->count) + place->count * sizeof(uint32_t);
        }
    }
}

int vfl_tag_file_write_piece(vfl_tag_file *file, size_t k, size_t piece, const vfl_id_tag *tags)
{
    const vfl_tag_layout layout = vfl_tag_layout_for(file->head.rows);
    vfl_piece_place *place = &file->head.pieces[k][piece];
    const size_t bytes = vfl_piece_bytes(layout, place->count);
    const size_t line_bytes = place->count * sizeof tags->item;
    uint8_t *coded = malloc(bytes + line_bytes);

    if (coded == NULL)
        return ENOMEM;
    vfl_piece_write(coded, layout, tags, place->count);
    for (size_t i = 0; i < place->count; i++)
        memcpy(coded + bytes + i * sizeof tags->item, &tags[i].item, sizeof tags->item);
    place->piece_check = check_of(coded, bytes);
    place->lines_check = check_of(coded + bytes, line_bytes);
    const int code = vfl_write_at(file->descriptor, coded, bytes + line_bytes, place->offset);
    free(coded);
    return code;
}

vfl_status vfl_tag_file_write_head(vfl_tag_file *file, vfl_error *err)
{
    file->head.format = FORMAT;
    file->head.check = check_of(&file->head, offsetof(vfl_tag_head, check));
    const int code = vfl_write_at(file->descriptor, &file->head, sizeof file->head, 0);
    return code == 0 ? VFL_OK : vfl_cannot_write_tags(file->folder, code, err);
}

bool vfl_tag_file_read_head(vfl_tag_file *file, const vfl_fingerprint *source)
{
    const vfl_tag_head *head = &file->head;

    return vfl_read_at(file->descriptor, &file->head, sizeof *head, 0) == 0 &&
           head->format == FORMAT && head->check == check_of(head, offsetof(vfl_tag_head, check)) &&
           memcmp(&head->source, source, sizeof *source) == 0;
}

static vfl_status read_checked(vfl_buffer *out, vfl_tag_file *file, size_t bytes, uint64_t offset,
                               uint32_t check, vfl_error *err)
{
    if (!vfl_buffer_reserve(out, bytes))
        return vfl_no_memory(err);
    out->bytes = bytes;
    if (vfl_read_at(file->descriptor, out->data, bytes, offset) == 0 &&
        check_of(out->data, bytes) == check)
        return VFL_OK;
    file->damaged = true;
    vfl_explain(err, "our tags in %s are damaged, and are discarded: run the job again",
                file->folder);
    vfl_set_reason(err, "its tags were damaged, and are discarded: run the job again");
    return VFL_EIO;
}

vfl_status vfl_tag_file_read_piece(vfl_buffer *out, vfl_tag_file *file, size_t k, size_t piece,
                                   vfl_error *err)
{
    const vfl_piece_place *place = &file->head.pieces[k][piece];

    return read_checked(out, file,
                        vfl_piece_bytes(vfl_tag_layout_for(file->head.rows), place->count),
                        place->offset, place->piece_check, err);
}

/* The piece that has a place, given the first place of each. */
static size_t piece_at(const size_t *firsts, size_t pieces, size_t place)
{
    size_t piece = 0;

    for (size_t step = pieces / 2; step > 0; step /= 2)
        piece += firsts[piece + step] <= place ? step : 0;
    return piece;
}

/* The places are taken piece by piece, so that a piece's lines are read once. `order` is room for a
 * number for each. */
static vfl_status find_lines(uint32_t *places, uint32_t *order, size_t count, vfl_buffer *lines,
                             vfl_tag_file *file, size_t k, vfl_error *err)
{
    const vfl_tag_layout layout = vfl_tag_layout_for(file->head.rows);
    const size_t pieces = (size_t)1 << layout.piece_bits;
    const vfl_piece_place *all = file->head.pieces[k];
    size_t firsts[VFL_MOST_PIECES] = {0}, next[VFL_MOST_PIECES + 1] = {0};

    for (size_t piece = 1; piece < pieces; piece++)
        firsts[piece] = firsts[piece - 1] + all[piece - 1].count;
    for (size_t i = 0; i < count; i++)
        next[piece_at(firsts, pieces, places[i]) + 1]++;
    for (size_t piece = 1; piece < pieces; piece++)
        next[piece] += next[piece - 1];
    for (uint32_t i = 0; i < count; i++)
        order[next[piece_at(firsts, pieces, places[i])]++] = i;
    for (size_t piece = 0, at = 0; piece < pieces; piece++) {
        const vfl_piece_place *place = &all[piece];
        if (at == next[piece])
            continue;
        VFL_TRY(read_checked(lines, file, place->count * sizeof *places,
                             place->offset + vfl_piece_bytes(layout, place->count),
                             place->lines_check, err));
        for (; at < next[piece]; at++)
            places[order[at]] = ((const uint32_t *)lines->data)[places[order[at]] - firsts[piece]];
    }
    return VFL_OK;
}

vfl_status vfl_tag_file_find_lines(uint32_t *places, size_t count, vfl_tag_file *file, size_t k,
                                   vfl_error *err)
{
    uint32_t *order = calloc(count + 1, sizeof *order);
    vfl_buffer lines = {0};
    const vfl_status status =
        order != NULL ? find_lines(places, order, count, &lines, file, k, err) : vfl_no_memory(err);

    vfl_buffer_free(&lines);
    free(order);
    return status;
}
