#include "core/transfer/transfer.h"

#include "core/dense/tile.h"
#include "core/transfer/vaes.h"

#include <omp.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <string.h>

_Static_assert(VFL_BLOCK <= VFL_MOST_HASHED, "a block is hashed at once");

typedef struct {
    EVP_CIPHER_CTX *generators[VFL_TREES][VFL_LEAVES];
    EVP_CIPHER_CTX *key_maker;   /* under hash_key: turns key_number into key */
    EVP_CIPHER_CTX *permutation; /* under key */
    vfl_u128 key_number, key;
    vfl_round_keys round_keys; /* of that key, for VAES */
    bool keyed;
} ciphers;

struct vfl_extension {
    bool holds;
    vfl_scalar scalar; /* the chooser's, for the base transfers */
    vfl_curve_point offer;
    vfl_u128 delta; /* the leaves that the holder lacks: the opposite of its base choices */
    vfl_base_seed seeds[2 * VFL_BLOCK];     /* the holder has only the first half */
    vfl_u128 leaves[VFL_TREES][VFL_LEAVES]; /* the holder numbers them from the one that it lacks */
    vfl_u128 hash_key;
    EVP_CIPHER *aes;
    const vfl_vaes_ops *vaes; /* if the processor has it, it takes OpenSSL's place */
    vfl_round_keys leaf_keys[VFL_TREES][VFL_LEAVES];
    size_t threads;
    ciphers by_thread[];
};

static vfl_extension *new_extension(bool holds)
{
    const size_t threads = (size_t)omp_get_max_threads();
    vfl_extension *extension = calloc(1, sizeof *extension + threads * sizeof(ciphers));

    if (extension == NULL)
        return NULL;
    extension->holds = holds;
    extension->threads = threads;
    extension->vaes = vfl_vaes();
    extension->aes = EVP_CIPHER_fetch(NULL, "AES-128-ECB", NULL);
    if (extension->aes != NULL)
        return extension;
    free(extension);
    return NULL;
}

void vfl_extension_free(vfl_extension *extension)
{
    if (extension == NULL)
        return;
    for (ciphers *own = extension->by_thread; own < extension->by_thread + extension->threads;
         own++) {
        for (size_t k = 0; k < VFL_TREES * VFL_LEAVES; k++)
            EVP_CIPHER_CTX_free(own->generators[k / VFL_LEAVES][k % VFL_LEAVES]);
        EVP_CIPHER_CTX_free(own->key_maker);
        EVP_CIPHER_CTX_free(own->permutation);
    }
    EVP_CIPHER_free(extension->aes);
    sodium_memzero(extension, sizeof *extension);
    free(extension);
}

static vfl_u128 seed_at(const vfl_extension *extension, size_t at)
{
    vfl_u128 seed = 0;

    memcpy(&seed, &extension->seeds[at], sizeof seed);
    return seed;
}

static vfl_status seal_base(vfl_extension *extension, const vfl_base_reply *reply, bool ok,
                            vfl_error *err)
{
    crypto_generichash((uint8_t *)&extension->hash_key, sizeof extension->hash_key,
                       (const uint8_t *)reply, sizeof *reply, NULL, 0);
    sodium_memzero(&extension->scalar, sizeof extension->scalar);
    return ok ? VFL_OK : vfl_base_refuse(err);
}

vfl_status vfl_extension_offer(vfl_extension **out, vfl_curve_point *offer, vfl_error *err)
{
    if ((*out = new_extension(false)) == NULL)
        return vfl_no_memory(err);
    vfl_base_make_offer(offer, &(*out)->scalar);
    (*out)->offer = *offer;
    return VFL_OK;
}

vfl_status vfl_extension_reply(vfl_extension **out, vfl_base_reply *reply,
                               const vfl_curve_point *offer, vfl_error *err)
{
    vfl_extension *extension = *out = new_extension(true);

    if (extension == NULL)
        return vfl_no_memory(err);
    randombytes_buf(&extension->delta, sizeof extension->delta);
    vfl_u128 choices = ~extension->delta;
    const bool ok = vfl_base_choose(extension->seeds, reply->points, VFL_BLOCK,
                                    (const uint8_t *)&choices, offer);
    sodium_memzero(&choices, sizeof choices);
    return seal_base(extension, reply, ok, err);
}

/* Each node from `first` gets two children, the second at `width` further on. They change places
 * where `swap` is set. The sums are of the first children and of the second. */
static void branch(vfl_u128 *nodes, vfl_u128 sums[2], size_t first, size_t width, vfl_u128 swap)
{
    vfl_u128 children[2];

    for (size_t y = first; y < width; y++) {
        crypto_generichash((uint8_t *)children, sizeof children, NULL, 0,
                           (const uint8_t *)&nodes[y], sizeof *nodes);
        const vfl_u128 change = (children[0] ^ children[1]) & swap;
        sums[0] ^= nodes[y] = children[0] ^ change;
        sums[1] ^= nodes[y + width] = children[1] ^ change;
    }
    sodium_memzero(children, sizeof children);
}

static void expand_leaves(vfl_extension *extension)
{
    for (size_t tree = 0; tree < VFL_TREES && extension->vaes != NULL; tree++)
        for (size_t leaf = 0; leaf < VFL_LEAVES; leaf++)
            extension->vaes->expand(&extension->leaf_keys[tree][leaf],
                                    &extension->leaves[tree][leaf]);
}

vfl_status vfl_extension_grow(vfl_extension *extension, vfl_base_trees *trees,
                              const vfl_base_reply *reply, vfl_error *err)
{
    const bool ok = vfl_base_find_seeds(extension->seeds, reply->points, VFL_BLOCK,
                                        &extension->offer, &extension->scalar);

    for (size_t k = 0; k < VFL_BLOCK; k++) {
        const size_t tree = k / VFL_TREE_DEPTH, level = k % VFL_TREE_DEPTH;
        vfl_u128 *pads = level == 0 ? extension->leaves[tree] : trees->sums[tree][level - 1];
        pads[0] = seed_at(extension, k);
        pads[1] = seed_at(extension, VFL_BLOCK + k);
        if (level > 0)
            branch(extension->leaves[tree], pads, 0, (size_t)1 << level, 0);
    }
    expand_leaves(extension);
    return seal_base(extension, reply, ok, err);
}

void vfl_extension_finish(vfl_extension *extension, const vfl_base_trees *trees)
{
    for (size_t k = 0; k < VFL_BLOCK; k++) {
        const size_t tree = k / VFL_TREE_DEPTH, level = k % VFL_TREE_DEPTH,
                     width = (size_t)1 << level;
        const vfl_u128 swap = -(extension->delta >> k & 1);
        vfl_u128 known[2] = {0, seed_at(extension, k)};
        branch(extension->leaves[tree], known, 1, width, swap);
        if (level > 0)
            known[1] ^= (trees->sums[tree][level - 1][0] & swap) |
                        (trees->sums[tree][level - 1][1] & ~swap);
        extension->leaves[tree][width] = known[1];
        sodium_memzero(known, sizeof known);
    }
    expand_leaves(extension);
}

vfl_extension_secrets vfl_extension_secrets_of(const vfl_extension *extension)
{
    return (vfl_extension_secrets){.holds = extension->holds,
                                   .leaves = extension->leaves[0],
                                   .delta = &extension->delta,
                                   .hash_key = &extension->hash_key};
}

/* AES on each value, with a context that is made on first use. */
static bool encipher(const vfl_extension *extension, EVP_CIPHER_CTX **context, const vfl_u128 *key,
                     vfl_u128 *out, const vfl_u128 *in, size_t count)
{
    int written = 0;

    if (*context == NULL &&
        ((*context = EVP_CIPHER_CTX_new()) == NULL ||
         !EVP_EncryptInit_ex(*context, extension->aes, NULL, (const uint8_t *)key, NULL)))
        return false;
    return EVP_EncryptUpdate(*context, (uint8_t *)out, &written, (const uint8_t *)in,
                             (int)(count * sizeof *in)) > 0;
}

static ciphers *own_ciphers(vfl_extension *extension)
{
    return &extension->by_thread[omp_get_thread_num()];
}

/* Exchange bit j of value i with bit i of value j. */
VFL_WIDEST_VECTORS static void transpose(vfl_u128 block[VFL_BLOCK])
{
    uint64_t halves[VFL_BLOCK][2];
    uint64_t mask = UINT32_MAX;

    for (size_t i = 0; i < 64; i++) {
        halves[i][0] = (uint64_t)block[i];
        halves[i][1] = (uint64_t)block[i + 64];
        halves[i + 64][0] = (uint64_t)(block[i] >> 64);
        halves[i + 64][1] = (uint64_t)(block[i + 64] >> 64);
    }
#pragma GCC unroll 6
    for (size_t width = 32; width > 0; width /= 2, mask ^= mask << width) {
        for (size_t first = 0; first < VFL_BLOCK; first += 2 * width) {
            uint64_t *low = halves[first], *high = halves[first + width];
#pragma omp simd
            for (size_t i = 0; i < 2 * width; i++) {
                const uint64_t swapped = (low[i] >> width ^ high[i]) & mask;
                high[i] ^= swapped;
                low[i] ^= swapped << width;
            }
        }
    }
    memcpy(block, halves, sizeof halves);
}

/* A tree gives VFL_TREE_DEPTH columns of each block: column i is the sum of the streams of the
 * leaves whose number has bit i. The sum of all its streams hides the choices. */
typedef struct {
    _Alignas(64) vfl_u128 counters[VFL_MAX_BLOCKS];
    vfl_u128 columns[VFL_TREE_DEPTH][VFL_MAX_BLOCKS];
    /* By height, the sum under the last left child that is finished. The highest is the root's. */
    vfl_u128 subtrees[VFL_TREE_DEPTH + 1][VFL_MAX_BLOCKS];
    size_t blocks;
} tree_sums;

static void add_stream(vfl_u128 *restrict sum, const vfl_u128 *restrict stream, size_t blocks)
{
    uint8_t *out = (uint8_t *)sum;
    const uint8_t *in = (const uint8_t *)stream;

#pragma omp simd
    for (size_t at = 0; at < blocks * sizeof *sum; at++)
        out[at] ^= in[at];
}

/* The subtree of this height that ends at a leaf has its sum in subtrees[height], but for its left
 * children from height `level` up. */
static void finish_subtree(tree_sums *sums, __typeof__(add_stream) *add, size_t level,
                           size_t height)
{
    for (; level < height; level++) {
        add(sums->columns[level], sums->subtrees[height], sums->blocks);
        add(sums->subtrees[height], sums->subtrees[level], sums->blocks);
    }
}

/* The holder lacks leaf 0, which is in no column. It has no use for the sum of all the streams. */
static bool sum_tree(tree_sums *sums, vfl_extension *extension, size_t tree)
{
    ciphers *own = own_ciphers(extension);
    const vfl_vaes_ops *vaes = extension->vaes;
    const size_t blocks = sums->blocks, step = vaes != NULL ? 4 : 1;

    for (size_t level = 0; level < VFL_TREE_DEPTH; level++)
        memset(sums->columns[level], 0, blocks * sizeof(vfl_u128));
    for (size_t leaf = 0; leaf < VFL_LEAVES; leaf += step) {
        const size_t height = (size_t)__builtin_ctzl(leaf + step); /* of the subtree that ends */
        vfl_u128 *sum = sums->subtrees[height];
        if (vaes != NULL) {
            vaes->sum_streams(sum, sums->columns[0], sums->columns[1],
                              &extension->leaf_keys[tree][leaf], sums->counters, blocks);
            finish_subtree(sums, vaes->add, 2, height);
        } else if (encipher(extension, &own->generators[tree][leaf], &extension->leaves[tree][leaf],
                            sum, sums->counters, blocks)) {
            finish_subtree(sums, add_stream, 0, height);
        } else {
            return false;
        }
    }
    return true;
}

/* One of `sent` and `heard` is NULL. */
static bool extend(vfl_extension *extension, vfl_u128 *keys, vfl_u128 *sent,
                   const vfl_u128 *choices, const vfl_u128 *heard, uint64_t first, size_t blocks)
{
    tree_sums sums;

    sums.blocks = 4 * vfl_ceil_div(blocks, 4); /* the streams of any further blocks are not used */
    for (size_t b = 0; b < sums.blocks; b++)
        sums.counters[b] = first + b;
    for (size_t tree = 0; tree < VFL_TREES; tree++) {
        if (!sum_tree(&sums, extension, tree))
            return false;
        for (size_t level = 0; level < VFL_TREE_DEPTH; level++) {
            const size_t k = tree * VFL_TREE_DEPTH + level;
            const vfl_u128 chosen = -(extension->delta >> k & 1);
            for (size_t b = 0; b < blocks; b++)
                keys[b * VFL_BLOCK + k] =
                    sums.columns[level][b] ^
                    (heard != NULL ? heard[b * VFL_TREES + tree] & chosen : 0);
        }
        for (size_t b = 0; b < blocks && sent != NULL; b++)
            sent[b * VFL_TREES + tree] = sums.subtrees[VFL_TREE_DEPTH][b] ^ choices[b];
    }
    for (size_t b = 0; b < blocks; b++)
        transpose(keys + b * VFL_BLOCK);
    return true;
}

bool vfl_extension_choose(vfl_extension *extension, vfl_u128 *message, vfl_u128 *keys,
                          const vfl_u128 *choices, uint64_t first, size_t blocks)
{
    return !extension->holds && extend(extension, keys, message, choices, NULL, first, blocks);
}

bool vfl_extension_hold(vfl_extension *extension, vfl_u128 *keys, const vfl_u128 *message,
                        uint64_t first, size_t blocks)
{
    return extension->holds && extend(extension, keys, NULL, NULL, message, first, blocks);
}

/* Give the permutation this block's key. Under one key for a whole run, a guess at delta could be
 * tried against billions of pads at once. */
static bool rekey(ciphers *own, const vfl_extension *extension, uint64_t block)
{
    const vfl_u128 number = block / VFL_BLOCKS_A_KEY;

    if (own->keyed && number == own->key_number)
        return true;
    own->key_number = number;
    if (!encipher(extension, &own->key_maker, &extension->hash_key, &own->key, &number, 1))
        return false;
    own->keyed = true;
    if (extension->vaes != NULL)
        extension->vaes->expand(&own->round_keys, &own->key);
    return own->permutation == NULL ||
           EVP_EncryptInit_ex(own->permutation, NULL, NULL, (const uint8_t *)&own->key, NULL);
}

bool vfl_extension_pads(vfl_extension *extension, vfl_u128 *pads, size_t stride, size_t length,
                        const vfl_u128 *keys, uint64_t block, bool bit)
{
    ciphers *own = own_ciphers(extension);
    const vfl_u128 offset = bit ? extension->delta : 0;
    vfl_u128 inner[VFL_BLOCK], outer[VFL_BLOCK];

    if (!rekey(own, extension, block))
        return false;
    if (extension->vaes != NULL) {
        extension->vaes->hash(pads, stride, length, &own->round_keys, keys, VFL_BLOCK, &offset,
                              block);
        return true;
    }
    for (size_t i = 0; i < VFL_BLOCK; i++)
        inner[i] = keys[i] ^ offset;
    bool ok = encipher(extension, &own->permutation, &own->key, inner, inner, VFL_BLOCK);
    for (size_t part = 0; part < length && ok; part++) {
        for (size_t i = 0; i < VFL_BLOCK; i++)
            outer[i] = inner[i] ^ ((vfl_u128)block << 64 | (uint64_t)part << 32 | i);
        ok = encipher(extension, &own->permutation, &own->key, outer, outer, VFL_BLOCK);
        for (size_t i = 0; i < VFL_BLOCK; i++)
            pads[i * stride + part] = outer[i] ^ inner[i];
    }
    return ok;
}
