/* Tags, and the form in which a host sends them.
 *
 * A tag is 80 bits of a key's point times the host's secret, or of the hash that a coded table
 * gives it (coded_table.h). Among a million of the guest's and a hundred million of a host's, two
 * meet by chance in one match in ten billion.
 *
 * A host's tags are sorted, and cut by their first bits into pieces. The first one to three bytes
 * of a tag are its cell, which is coded as Elias and Fano do. A piece is:
 *
 *     4 bytes   the number of its tags
 *     bits      for each of its cells in turn, a 1 for each tag there and then a 0
 *     bytes     the rest of each tag */
#ifndef VFL_MATCH_TAGS_H
#define VFL_MATCH_TAGS_H

#include "core/curve/blind.h"

#define VFL_MOST_PIECES 256
#define VFL_MAX_TAGS ((size_t)UINT32_MAX - 1)

typedef struct {
    uint64_t high;
    uint32_t item; /* its holder's number for the row; it never travels */
    uint32_t low;  /* 16 bits */
} vfl_id_tag;

vfl_id_tag vfl_tag_of(const vfl_curve_point *point, uint32_t item);

/* How the tags of a host with some number of rows are divided. */
typedef struct {
    unsigned piece_bits, cell_bits;
} vfl_tag_layout;

vfl_tag_layout vfl_tag_layout_for(size_t rows);

static inline size_t vfl_piece_of(vfl_tag_layout layout, vfl_id_tag tag)
{
    return (size_t)(tag.high >> 56 >> (8 - layout.piece_bits));
}

static inline bool vfl_tags_are_equal(vfl_id_tag a, vfl_id_tag b)
{
    return a.high == b.high && a.low == b.low;
}

/* Sort tags that are uniform but for their first `shared_bits`. False when memory runs out. */
bool vfl_tags_sort(vfl_id_tag *out, const vfl_id_tag *tags, size_t count, unsigned shared_bits);

size_t vfl_piece_bytes(vfl_tag_layout layout, size_t count);

/* The tags are sorted, and all of one piece. */
void vfl_piece_write(uint8_t *out, vfl_tag_layout layout, const vfl_id_tag *tags, size_t count);

/* The guest's sorted tags, as they are sought in one piece after another. */
typedef struct {
    vfl_tag_layout layout;
    const vfl_id_tag *ours;
    size_t count, next;
    size_t pieces, tags; /* the host's that have been seen */
    uint32_t *places;    /* by our item: set to its place among the host's tags, if it has one */
} vfl_tag_search;

/* Search the next piece, which came from a peer. False if it is malformed. */
VFL_MUST_USE bool vfl_piece_search(vfl_tag_search *search, const uint8_t *piece, size_t bytes);

#endif
