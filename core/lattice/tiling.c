#include "core/lattice/tiling.h"

#define N VFL_LATTICE_DEGREE

/* What each costs to make, send and read, beside multiplying one tile. */
#define CIPHERTEXT_COST 20
#define REPLY_COST 16

/* Tiles of at most these sides, made as even as they can be. */
static vfl_lattice_tiling tiling_of(vfl_lattice_shape whole, size_t outer, size_t vectors)
{
    vfl_lattice_tiling t = {.whole = whole};

    t.counts.vectors = vfl_ceil_div(whole.vectors, vectors);
    t.tile.vectors = vfl_ceil_div(whole.vectors, t.counts.vectors);
    t.counts.outer = vfl_ceil_div(whole.outer, outer);
    t.tile.outer = vfl_ceil_div(whole.outer, t.counts.outer);
    t.places.count = t.tile.outer * t.tile.vectors;
    t.tile.inner = t.places.stride = vfl_min(whole.inner, N / t.places.count);
    t.counts.inner = vfl_ceil_div(whole.inner, t.tile.inner);
    t.ciphertexts = t.counts.vectors * t.counts.inner;
    t.replies = t.counts.vectors * t.counts.outer;
    t.reply_bytes = VFL_LATTICE_REPLY_HEAD_BYTES + t.places.count * VFL_LATTICE_PLACE_BYTES;
    return t;
}

static size_t cost_of(const vfl_lattice_tiling *t)
{
    return t->ciphertexts * CIPHERTEXT_COST + t->replies * (REPLY_COST + t->counts.inner);
}

/* Side by side, vectors take no more ciphertexts than apart, and fewer replies. So only the tile's
 * rows are a choice: for each length of its rows, as many as fit. */
vfl_lattice_tiling vfl_lattice_tile(vfl_lattice_shape shape)
{
    const size_t vectors = vfl_min(shape.vectors, N), room = N / vectors;
    vfl_lattice_tiling best = tiling_of(shape, 1, vectors);

    for (size_t inner = 1; inner <= room; inner = room / (room / inner) + 1) {
        const vfl_lattice_tiling next = tiling_of(shape, room / inner, vectors);
        if (cost_of(&next) < cost_of(&best))
            best = next;
    }
    return best;
}
