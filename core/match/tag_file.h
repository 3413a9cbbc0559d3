/* A host's tags in a file: for each key, the pieces that it sends (tags.h) and each tag's line.
 *
 * The file may be one in memory, one without a name, or one that is kept between jobs. A kept one
 * holds the host's secret, so it is as private as the data. Messages name `folder`. */
#ifndef VFL_MATCH_TAG_FILE_H
#define VFL_MATCH_TAG_FILE_H

#include "core/match/fingerprint.h"
#include "core/match/tags.h"
#include "core/table/buffer.h"

typedef struct {
    uint64_t offset; /* of the piece, which its lines follow */
    uint64_t count;
    uint32_t piece_check, lines_check; /* CRC-32 */
} vfl_piece_place;

/* The start of the file. */
typedef struct {
    uint64_t format;
    vfl_fingerprint source; /* of what was tagged */
    vfl_scalar secret;
    uint64_t rows, keys, padded_width;
    size_t blank[VFL_MAX_MATCH_KEYS], shared[VFL_MAX_MATCH_KEYS]; /* rows */
    uint32_t repeat_lines[2];                                     /* two with one first key */
    vfl_piece_place pieces[VFL_MAX_MATCH_KEYS][VFL_MOST_PIECES];
    uint64_t check; /* CRC-32 of the above */
} vfl_tag_head;

typedef struct {
    int descriptor;
    const char *folder;
    bool damaged; /* a read has found so */
    vfl_tag_head head;
} vfl_tag_file;

/* Both give 0, or an errno. Any thread may call them. */
int vfl_read_at(int descriptor, void *out, size_t bytes, uint64_t offset);
int vfl_write_at(int descriptor, const void *data, size_t bytes, uint64_t offset);

/* VFL_EIO, for an errno in writing tags. */
VFL_MUST_USE vfl_status vfl_cannot_write_tags(const char *folder, int code, vfl_error *err);

/* Once head.pieces has the counts, give each its offset. */
void vfl_tag_file_plan(vfl_tag_file *file);

/* Write a piece's sorted tags, whose items are lines. It gives 0 or an errno, and threads may write
 * different pieces at once. The head goes last. */
int vfl_tag_file_write_piece(vfl_tag_file *file, size_t k, size_t piece, const vfl_id_tag *tags);
VFL_MUST_USE vfl_status vfl_tag_file_write_head(vfl_tag_file *file, vfl_error *err);

/* False unless the file has a whole head of our format, and was made from this source. */
bool vfl_tag_file_read_head(vfl_tag_file *file, const vfl_fingerprint *source);

/* Replace `out` by a piece, as it is sent. */
VFL_MUST_USE vfl_status vfl_tag_file_read_piece(vfl_buffer *out, vfl_tag_file *file, size_t k,
                                                size_t piece, vfl_error *err);

/* Replace places among key k's tags, which are below head.rows, by the lines of those tags. A tag
 * that stands for a blank or shared key has the line 0. */
VFL_MUST_USE vfl_status vfl_tag_file_find_lines(uint32_t *places, size_t count, vfl_tag_file *file,
                                                size_t k, vfl_error *err);

#endif
