#include "core/match/tags.h"

#include <stdlib.h>
#include <string.h>

#define TAG_BITS 80
#define PIECE_TAGS ((size_t)1 << 17) /* at least, before there are more pieces */
#define MOST_SORT_BITS 20

vfl_id_tag vfl_tag_of(const vfl_curve_point *point, uint32_t item)
{
    vfl_id_tag tag = {.item = item};

    /* The first and last bytes of a point have fixed bits. */
    memcpy(&tag.high, point->bytes + 8, sizeof tag.high);
    memcpy(&tag.low, point->bytes + 16, 2);
    return tag;
}

vfl_tag_layout vfl_tag_layout_for(size_t rows)
{
    vfl_tag_layout layout = {.cell_bits = rows >> 22 > 0 ? 24 : rows >> 14 > 0 ? 16 : 8};

    while ((size_t)1 << layout.piece_bits < VFL_MOST_PIECES &&
           PIECE_TAGS << layout.piece_bits < rows)
        layout.piece_bits++;
    return layout;
}

static vfl_u128 value_of(vfl_id_tag tag)
{
    return (vfl_u128)tag.high << 16 | tag.low;
}

/* Deal them by their next bits, which leaves each within a few places of its own. */
bool vfl_tags_sort(vfl_id_tag *out, const vfl_id_tag *tags, size_t count, unsigned shared_bits)
{
    unsigned bits = 1;

    while (bits < MOST_SORT_BITS && (size_t)2 << bits < count)
        bits++;
    uint32_t *next = calloc(((size_t)1 << bits) + 1, sizeof *next);
    if (next == NULL)
        return false;
    for (size_t i = 0; i < count; i++)
        next[(tags[i].high << shared_bits >> (64 - bits)) + 1]++;
    for (size_t at = 1; at < (size_t)1 << bits; at++)
        next[at] += next[at - 1];
    for (size_t i = 0; i < count; i++)
        out[next[tags[i].high << shared_bits >> (64 - bits)]++] = tags[i];
    free(next);
    for (size_t i = 1; i < count; i++) {
        const vfl_id_tag tag = out[i];
        size_t at = i;
        for (; at > 0 && value_of(out[at - 1]) > value_of(tag); at--)
            out[at] = out[at - 1];
        out[at] = tag;
    }
    return true;
}

static size_t cells_a_piece(vfl_tag_layout layout)
{
    return (size_t)1 << (layout.cell_bits - layout.piece_bits);
}

static size_t rest_bytes(vfl_tag_layout layout)
{
    return (TAG_BITS - layout.cell_bits) / 8;
}

static size_t mark_bytes(vfl_tag_layout layout, size_t count)
{
    return vfl_ceil_div(cells_a_piece(layout) + count, 8);
}

size_t vfl_piece_bytes(vfl_tag_layout layout, size_t count)
{
    return sizeof(uint32_t) + mark_bytes(layout, count) + count * rest_bytes(layout);
}

void vfl_piece_write(uint8_t *out, vfl_tag_layout layout, const vfl_id_tag *tags, size_t count)
{
    const uint32_t stated = (uint32_t)count;
    uint8_t *marks = mempcpy(out, &stated, sizeof stated);
    uint8_t *rests = marks + mark_bytes(layout, count);

    memset(marks, 0, mark_bytes(layout, count));
    for (size_t i = 0; i < count; i++) {
        const vfl_u128 value = value_of(tags[i]);
        const size_t bit = (tags[i].high >> (64 - layout.cell_bits)) % cells_a_piece(layout) + i;
        marks[bit / 8] |= (uint8_t)(1 << bit % 8);
        rests = mempcpy(rests, &value, rest_bytes(layout));
    }
}

/* Pass our tags that lie before the host's tag number `place`, and note those that equal it. */
static void compare(vfl_tag_search *search, size_t cell, const uint8_t *rest, size_t place)
{
    const unsigned cell_bits = search->layout.cell_bits;
    vfl_u128 value = 0;

    /* Most of a large host's cells hold none of ours. */
    if (search->next == search->count || search->ours[search->next].high >> (64 - cell_bits) > cell)
        return;
    memcpy(&value, rest, rest_bytes(search->layout));
    value |= (vfl_u128)cell << (TAG_BITS - cell_bits);
    for (; search->next < search->count && value_of(search->ours[search->next]) <= value;
         search->next++)
        if (value_of(search->ours[search->next]) == value)
            search->places[search->ours[search->next].item] = (uint32_t)place;
}

bool vfl_piece_search(vfl_tag_search *search, const uint8_t *piece, size_t bytes)
{
    const vfl_tag_layout layout = search->layout;
    const size_t cells = cells_a_piece(layout);
    uint32_t count = 0;
    size_t seen = 0;

    if (bytes < sizeof count)
        return false;
    memcpy(&count, piece, sizeof count);
    if (bytes != vfl_piece_bytes(layout, count) || count > VFL_MAX_TAGS - search->tags)
        return false;
    const uint8_t *marks = piece + sizeof count, *rests = marks + mark_bytes(layout, count);
    for (const uint8_t *at = marks; at < rests; at++) {
        for (unsigned left = *at; left != 0; left &= left - 1, seen++) {
            const size_t cell = 8 * (size_t)(at - marks) + (size_t)__builtin_ctz(left) - seen;
            if (seen == count || cell >= cells)
                return false;
            compare(search, search->pieces * cells + cell, rests + seen * rest_bytes(layout),
                    search->tags + seen);
        }
    }
    search->pieces++;
    search->tags += count;
    return seen == count;
}
