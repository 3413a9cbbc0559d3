#include "core/lattice/product.h"

#include "core/base/arena.h"

#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define N VFL_LATTICE_DEGREE
#define ALIGNMENT 64

/* One thread's. */
typedef struct {
    vfl_rlwe_scratch scratch;
    vfl_rlwe_ciphertext sum;
    vfl_u128 fractions[N];
} workspace;

struct vfl_lattice {
    vfl_lattice_ring *ring;
    vfl_rlwe_secret *secret;
    workspace *workspaces;
    size_t threads;
    vfl_arena arena;
    /* The asker's ciphertexts. Their memory is kept, as fresh pages cost more than filling them. */
    vfl_rlwe_ciphertext *asked;
    size_t room;
    vfl_arena asked_arena;
};

static void *new_aligned(vfl_arena *arena, size_t count, size_t size)
{
    uint8_t *bytes = vfl_arena_alloc(arena, count, size + ALIGNMENT);

    return bytes != NULL ? bytes + -(uintptr_t)bytes % ALIGNMENT : NULL;
}

vfl_status vfl_lattice_open(vfl_lattice **out, const vfl_lattice_engine *engine, vfl_error *err)
{
    vfl_lattice *lattice = calloc(1, sizeof *lattice);

    *out = NULL;
    if (lattice == NULL)
        return vfl_no_memory(err);
    lattice->threads = (size_t)omp_get_max_threads();
    lattice->ring = new_aligned(&lattice->arena, 1, sizeof *lattice->ring);
    lattice->secret = new_aligned(&lattice->arena, 1, sizeof *lattice->secret);
    lattice->workspaces = new_aligned(&lattice->arena, lattice->threads, sizeof(workspace));
    if (lattice->arena.failed) {
        vfl_lattice_close(lattice);
        return vfl_no_memory(err);
    }
    vfl_lattice_ring_set(lattice->ring, engine);
    vfl_rlwe_generate(lattice->ring, lattice->secret, &lattice->workspaces->scratch);
    *out = lattice;
    return VFL_OK;
}

void vfl_lattice_close(vfl_lattice *lattice)
{
    if (lattice == NULL)
        return;
    vfl_arena_free(&lattice->arena);
    vfl_arena_free(&lattice->asked_arena);
    free(lattice);
}

static vfl_status malformed(vfl_error *err)
{
    return vfl_fail(err, VFL_EPROTO, "a lattice ciphertext has a number beyond its modulus");
}

void vfl_lattice_public_key(vfl_lattice *lattice, uint8_t *out)
{
    vfl_rlwe_encrypt(lattice->ring, out, lattice->secret, NULL, &lattice->workspaces->scratch);
}

vfl_status vfl_lattice_parse_key(vfl_lattice *lattice, const vfl_rlwe_ciphertext **out,
                                 const uint8_t *wire, vfl_error *err)
{
    vfl_rlwe_ciphertext *key = new_aligned(&lattice->arena, 1, sizeof *key);

    *out = NULL;
    if (key == NULL)
        return vfl_no_memory(err);
    if (!vfl_rlwe_parse(lattice->ring, key, wire))
        return malformed(err);
    *out = key;
    return VFL_OK;
}

static int team_for(const vfl_lattice *lattice, size_t tasks)
{
    return tasks > 1 ? (int)lattice->threads : 1;
}

/* What tile number `index` covers of a side. */
static vfl_span covered(size_t index, size_t tile, size_t whole)
{
    return (vfl_span){index * tile, vfl_min(tile, whole - index * tile)};
}

/* The plaintext of one ciphertext. */
static void lay_out(vfl_u128 *out, const vfl_lattice_tiling *t, const vfl_u128 *all, size_t index)
{
    const vfl_span vectors = covered(index / t->counts.inner, t->tile.vectors, t->whole.vectors);
    const vfl_span inner = covered(index % t->counts.inner, t->tile.inner, t->whole.inner);

    memset(out, 0, N * sizeof *out);
    for (size_t v = 0; v < vectors.count; v++, out += t->tile.outer * t->tile.inner)
        for (size_t i = 0; i < inner.count; i++)
            out[t->tile.inner - 1 - i] =
                all[(vectors.first + v) * t->whole.inner + inner.first + i];
}

/* Add one reply's places, without their low bits, to the results that they stand for. */
static void add_places(vfl_u128 *all, const vfl_lattice_tiling *t, const vfl_u128 *places,
                       unsigned low_bits, size_t index)
{
    const vfl_span vectors = covered(index / t->counts.outer, t->tile.vectors, t->whole.vectors);
    const vfl_span outer = covered(index % t->counts.outer, t->tile.outer, t->whole.outer);

    for (size_t v = 0; v < vectors.count; v++, places += t->tile.outer)
        for (size_t o = 0; o < outer.count; o++)
            all[(vectors.first + v) * t->whole.outer + outer.first + o] += places[o] >> low_bits;
}

void vfl_lattice_encrypt(vfl_lattice *lattice, uint8_t *out, const vfl_lattice_tiling *tiling,
                         const vfl_u128 *vectors)
{
#pragma omp parallel for num_threads(team_for(lattice, tiling->ciphertexts))
    for (size_t at = 0; at < tiling->ciphertexts; at++) {
        workspace *w = &lattice->workspaces[omp_get_thread_num()];
        lay_out(w->fractions, tiling, vectors, at);
        vfl_rlwe_encrypt(lattice->ring, out + at * VFL_LATTICE_CIPHERTEXT_BYTES, lattice->secret,
                         w->fractions, &w->scratch);
    }
}

static vfl_status read_ciphertexts(vfl_lattice *lattice, const vfl_lattice_tiling *t,
                                   const uint8_t *wire, const vfl_u128 *added, vfl_error *err)
{
    size_t faults = 0;

    if (lattice->room < t->ciphertexts) {
        vfl_arena_free(&lattice->asked_arena);
        lattice->asked = new_aligned(&lattice->asked_arena, t->ciphertexts, sizeof *lattice->asked);
        lattice->room = lattice->asked != NULL ? t->ciphertexts : 0;
    }
    if (lattice->asked == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for num_threads(team_for(lattice, t->ciphertexts)) reduction(+ : faults)
    for (size_t at = 0; at < t->ciphertexts; at++) {
        workspace *w = &lattice->workspaces[omp_get_thread_num()];
        vfl_rlwe_ciphertext *x = &lattice->asked[at];
        faults += !vfl_rlwe_parse(lattice->ring, x, wire + at * VFL_LATTICE_CIPHERTEXT_BYTES);
        if (added == NULL)
            continue;
        lay_out(w->fractions, t, added, at);
        vfl_rlwe_add_plain(lattice->ring, x, w->fractions, &w->scratch);
    }
    return faults == 0 ? VFL_OK : malformed(err);
}

/* One reply's product, into w->sum. It returns the weight of its cells. */
static double multiply(const vfl_lattice *lattice, workspace *w, const vfl_lattice_tiling *t,
                       const vfl_lattice_matrix *matrix, size_t index)
{
    const vfl_rlwe_ciphertext *asked = lattice->asked + index / t->counts.outer * t->counts.inner;
    vfl_lattice_cells cells = {.out = w->scratch.numbers,
                               .stride = t->tile.inner,
                               .outer =
                                   covered(index % t->counts.outer, t->tile.outer, t->whole.outer)};
    double weight = 0;

    memset(&w->sum, 0, sizeof w->sum);
    for (size_t at = 0; at < t->counts.inner; at++) {
        cells.inner = covered(at, t->tile.inner, t->whole.inner);
        if (at == 0 || cells.inner.count < t->tile.inner)
            memset(w->scratch.numbers, 0, sizeof w->scratch.numbers);
        matrix->write(matrix->context, &cells);
        weight += vfl_rlwe_multiply_add(lattice->ring, &w->sum, asked + at,
                                        ldexp(1, VFL_LATTICE_CELL_BITS), &w->scratch);
    }
    return weight;
}

vfl_status vfl_lattice_reply(vfl_lattice *lattice, uint8_t *out, vfl_u128 *shares,
                             const vfl_lattice_tiling *tiling, const vfl_lattice_matrix *matrix,
                             const vfl_rlwe_ciphertext *askers_key, const uint8_t *ciphertexts,
                             vfl_error *err)
{
    size_t too_heavy = 0;

    VFL_TRY(read_ciphertexts(lattice, tiling, ciphertexts, matrix->added, err));
#pragma omp parallel for num_threads(team_for(lattice, tiling->replies)) reduction(+ : too_heavy)
    for (size_t at = 0; at < tiling->replies; at++) {
        workspace *w = &lattice->workspaces[omp_get_thread_num()];
        too_heavy += !(multiply(lattice, w, tiling, matrix, at) <= VFL_LATTICE_MOST_WEIGHT);
        vfl_rlwe_reply(lattice->ring, out + at * tiling->reply_bytes, w->fractions, &w->sum,
                       askers_key, tiling->places, &w->scratch);
        add_places(shares, tiling, w->fractions, 0, at);
    }
    if (too_heavy > 0)
        return vfl_fail(err, VFL_EINPUT,
                        "some values are too large for the lattice cipher to hide: once "
                        "standardised, they add up to over 1e15. Look for a code that stands for a "
                        "missing value");
    return VFL_OK;
}

vfl_status vfl_lattice_decrypt(vfl_lattice *lattice, vfl_u128 *shares,
                               const vfl_lattice_tiling *tiling, const uint8_t *replies,
                               vfl_error *err)
{
    size_t faults = 0;

#pragma omp parallel for num_threads(team_for(lattice, tiling->replies)) reduction(+ : faults)
    for (size_t at = 0; at < tiling->replies; at++) {
        workspace *w = &lattice->workspaces[omp_get_thread_num()];
        if (vfl_rlwe_decrypt(lattice->ring, w->fractions, replies + at * tiling->reply_bytes,
                             lattice->secret, tiling->places, &w->scratch))
            add_places(shares, tiling, w->fractions, VFL_LATTICE_FLOOD_BITS, at);
        else
            faults++;
    }
    return faults == 0 ? VFL_OK : malformed(err);
}
