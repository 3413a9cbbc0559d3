#include "fl/mpc/keys.h"

#include "core/cipher/held.h"
#include "core/cipher/product.h"
#include "core/paillier/fixed_point.h"
#include "core/paillier/number.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define FEW 64     /* ciphertexts, for which the CPU is quicker than a GPU's latency */
#define MANY 32768 /* ciphertexts: the most that one call of a cipher takes */
#define MOST_SCALARS ((size_t)1 << 23) /* that vfl_crypt_combine holds at once */
#define MASK_SPARE_BITS 128            /* reducing this much more than n leaves a bias of 2^-128 */

/* A cipher, and two vectors for its operands, each with room for `capacity` ciphertexts. */
typedef struct {
    vfl_cipher *cipher;
    vfl_vector *a, *b;
    size_t capacity;
} engine;

struct vfl_crypt {
    vfl_party *party;
    size_t owner, encryptions;
    vfl_public_key *key;
    const vfl_private_key *secret; /* NULL unless we are the owner */
    engine on_device, on_cpu;
};

/* Our own key, which a thread makes in the background, and every key that we have been given. */
struct vfl_keys {
    unsigned bits;
    pthread_t maker;
    bool making;
    vfl_status status;
    vfl_error error;
    vfl_private_key *secret;
    vfl_crypt by_owner[VFL_MAX_PARTIES];
};

static void *make_key(void *argument)
{
    struct vfl_keys *keys = argument;

    keys->status = vfl_private_key_generate(&keys->secret, keys->bits, &keys->error);
    return NULL;
}

static vfl_status need_keys(vfl_party *party, vfl_error *err)
{
    if (party->keys == NULL && (party->keys = calloc(1, sizeof *party->keys)) == NULL)
        return vfl_no_memory(err);
    party->keys->bits = party->job->key_bits;
    return VFL_OK;
}

vfl_status vfl_keys_start(vfl_party *party, vfl_error *err)
{
    VFL_TRY(need_keys(party, err));
    party->keys->making =
        party->leader && pthread_create(&party->keys->maker, NULL, make_key, party->keys) == 0;
    return VFL_OK;
}

static void stop_engine(engine *e)
{
    if (e->cipher == NULL)
        return;
    e->cipher->ops->vector_free(e->cipher, e->a);
    e->cipher->ops->vector_free(e->cipher, e->b);
    e->cipher->ops->close(e->cipher);
}

void vfl_keys_free(vfl_party *party)
{
    struct vfl_keys *keys = party->keys;

    if (keys == NULL)
        return;
    if (keys->making)
        pthread_join(keys->maker, NULL);
    for (size_t owner = 0; owner < VFL_MAX_PARTIES; owner++) {
        stop_engine(&keys->by_owner[owner].on_device);
        stop_engine(&keys->by_owner[owner].on_cpu);
        vfl_public_key_free(keys->by_owner[owner].key);
    }
    vfl_private_key_free(keys->secret);
    free(keys);
}

/* The owner gives its public key to the data parties. They check that an arbiter has given them all
 * the same one. */
static vfl_status publish(vfl_crypt *crypt, vfl_error *err)
{
    vfl_party *party = crypt->party;
    struct vfl_keys *keys = party->keys;
    const size_t bytes = 3 * (size_t)keys->bits / 8;
    uint8_t wire[3 * VFL_MAX_KEY_WORDS * 8], guests[sizeof wire];

    if (party->self == crypt->owner) {
        if (keys->making)
            pthread_join(keys->maker, NULL);
        else
            make_key(keys);
        keys->making = false;
        *err = keys->error;
        VFL_TRY(keys->status);
        crypt->secret = keys->secret;
        vfl_public_key_export(&keys->secret->pub, wire);
    }
    VFL_TRY(vfl_broadcast(party, crypt->owner, VFL_GUEST, "public-key", wire, 1, bytes, err));
    if (crypt->owner == VFL_ARBITER) {
        memcpy(guests, wire, bytes);
        VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "public-key", guests, 1, bytes, err));
        if (memcmp(guests, wire, bytes) != 0)
            return vfl_fail(err, VFL_EPROTO, "the arbiter gave the guest a different public key");
    }
    return vfl_public_key_parse(&crypt->key, wire, keys->bits, err);
}

vfl_status vfl_key_of(vfl_crypt **out, vfl_party *party, size_t owner, size_t encryptions,
                      vfl_error *err)
{
    VFL_TRY(need_keys(party, err));
    *out = &party->keys->by_owner[owner];
    if ((*out)->key != NULL)
        return VFL_OK;
    **out = (vfl_crypt){.party = party, .owner = owner, .encryptions = encryptions};
    return publish(*out, err);
}

vfl_status vfl_key_pass_on(vfl_party *leader, size_t owner, size_t peer, vfl_error *err)
{
    uint8_t wire[3 * VFL_MAX_KEY_WORDS * 8];

    vfl_public_key_export(leader->keys->by_owner[owner].key, wire);
    return vfl_net_send(leader->net, peer, "shard-data", wire, 1,
                        3 * (size_t)leader->keys->bits / 8, err);
}

vfl_status vfl_key_take_over(vfl_party *shard, size_t owner, vfl_error *err)
{
    uint8_t wire[3 * VFL_MAX_KEY_WORDS * 8];

    VFL_TRY(need_keys(shard, err));
    vfl_crypt *crypt = &shard->keys->by_owner[owner];
    VFL_TRY(vfl_net_receive(shard->net, vfl_net_sibling(shard->net, 0), "shard-data", wire, 1,
                            3 * (size_t)shard->keys->bits / 8, err));
    if (crypt->key != NULL)
        return VFL_OK;
    *crypt =
        (vfl_crypt){.party = shard, .owner = owner, .encryptions = owner == shard->self ? MANY : 0};
    return vfl_public_key_parse(&crypt->key, wire, shard->keys->bits, err);
}

const vfl_public_key *vfl_crypt_key(const vfl_crypt *crypt)
{
    return crypt->key;
}

/* An engine with room for `count` ciphertexts, or for MANY. A party with a GPU gets the CPU's for a
 * few, unless it asks for the one `on_device`. */
static vfl_status start_engine(engine **out, vfl_crypt *crypt, size_t count, bool on_device,
                               vfl_error *err)
{
    const vfl_device *device = &crypt->party->device;
    const bool spare = !on_device && count <= FEW && device->kind == VFL_DEVICE_GPU;
    engine *e = *out = spare ? &crypt->on_cpu : &crypt->on_device;

    if (e->cipher == NULL)
        VFL_TRY(vfl_cipher_open(&e->cipher, spare ? VFL_CPU : device, crypt->key, crypt->secret,
                                spare ? 0 : crypt->encryptions, err));
    if (e->capacity >= vfl_min(count, MANY))
        return VFL_OK;
    e->cipher->ops->vector_free(e->cipher, e->a);
    e->cipher->ops->vector_free(e->cipher, e->b);
    *e = (engine){.cipher = e->cipher};
    VFL_TRY(e->cipher->ops->vector_new(e->cipher, &e->a, vfl_min(count, MANY), err));
    VFL_TRY(e->cipher->ops->vector_new(e->cipher, &e->b, vfl_min(count, MANY), err));
    e->capacity = vfl_min(count, MANY);
    return VFL_OK;
}

vfl_status vfl_crypt_cipher(vfl_cipher **out, vfl_crypt *crypt, vfl_error *err)
{
    engine *e = NULL;

    VFL_TRY(start_engine(&e, crypt, 0, true, err));
    *out = e->cipher;
    return VFL_OK;
}

typedef enum {
    ENCRYPT,
    DECRYPT,
    ADD,
    MULTIPLY,
    SEAL
} operation;

/* `size` is in words of each item of `in`, or for MULTIPLY in bits. */
static vfl_status operate_once(const engine *e, operation what, uint64_t *out, const uint64_t *in,
                               size_t size, size_t count, vfl_error *err)
{
    vfl_cipher *cipher = e->cipher;
    const vfl_cipher_ops *ops = cipher->ops;

    if (what == ENCRYPT) {
        VFL_TRY(ops->encrypt(cipher, e->a, in, size, count, VFL_BY_TABLE, err));
        return ops->to_wire(cipher, out, e->a, count, err);
    }
    VFL_TRY(ops->from_wire(cipher, e->a, what == DECRYPT ? in : out, count, err));
    if (what == DECRYPT)
        return ops->decrypt(cipher, out, e->a, count, err);
    if (what == MULTIPLY) {
        VFL_TRY(ops->multiply(cipher, e->a, e->a, in, (unsigned)size, count, err));
    } else {
        VFL_TRY(what == ADD ? ops->from_wire(cipher, e->b, in, count, err)
                            : ops->encrypt(cipher, e->b, in, size, count, VFL_FULL, err));
        VFL_TRY(ops->add(cipher, e->a, e->a, e->b, count, err));
    }
    return ops->to_wire(cipher, out, e->a, count, err);
}

static vfl_status operate(vfl_crypt *crypt, operation what, uint64_t *out, const uint64_t *in,
                          size_t size, size_t count, vfl_error *err)
{
    const size_t out_words = crypt->key->words * (what == DECRYPT ? 1 : 2);
    const size_t in_words = what == MULTIPLY ? vfl_ceil_div(size, 64) : size;
    engine *e = NULL;

    VFL_TRY(start_engine(&e, crypt, count, what == ENCRYPT || what == SEAL, err));
    for (size_t at = 0; at < count; at += MANY)
        VFL_TRY(operate_once(e, what, out + at * out_words, in + at * in_words, size,
                             vfl_min(MANY, count - at), err));
    return VFL_OK;
}

vfl_status vfl_crypt_encrypt(vfl_crypt *crypt, uint64_t *out, const uint64_t *plain, size_t words,
                             size_t count, vfl_error *err)
{
    return operate(crypt, ENCRYPT, out, plain, words, count, err);
}

vfl_status vfl_crypt_decrypt(vfl_crypt *crypt, uint64_t *plain, const uint64_t *in, size_t count,
                             vfl_error *err)
{
    return operate(crypt, DECRYPT, plain, in, 2 * crypt->key->words, count, err);
}

vfl_status vfl_crypt_add(vfl_crypt *crypt, uint64_t *sums, const uint64_t *more, size_t count,
                         vfl_error *err)
{
    return operate(crypt, ADD, sums, more, 2 * crypt->key->words, count, err);
}

vfl_status vfl_crypt_multiply(vfl_crypt *crypt, uint64_t *ciphertexts, const uint64_t *scalars,
                              unsigned bits, size_t count, vfl_error *err)
{
    return operate(crypt, MULTIPLY, ciphertexts, scalars, bits, count, err);
}

vfl_status vfl_crypt_seal(vfl_crypt *crypt, uint64_t *ciphertexts, const uint64_t *plain,
                          size_t count, vfl_error *err)
{
    return operate(crypt, SEAL, ciphertexts, plain, crypt->key->words, count, err);
}

/* One call of vfl_crypt_combine.
 *
 * A result with a negative scalar costs the processor an inversion, which would take most of the
 * time of many short products. So those get one more base, the inverse of all the others' product.
 * Raising that to any amount makes up for adding the same amount to all of a set's scalars. */
typedef struct {
    size_t rows, sets;
    bool shifted;
    size_t stride, most; /* scalars in a set, and sets at once */
    vfl_i128 *values;
    vfl_scalars scalars;
    const void *context;
} combination;

static void find_scalars(const combination *c, vfl_i128 *out, size_t set)
{
    vfl_i128 least = 0;

    c->scalars(c->context, out, set);
    if (!c->shifted)
        return;
    for (size_t row = 0; row < c->rows; row++)
        least = out[row] < least ? out[row] : least;
    for (size_t row = 0; row < c->rows; row++)
        out[row] -= least;
    out[c->rows] = -least;
}

/* `result_words` is the size of one set's results. */
static vfl_status combine_held(uint64_t *out, size_t result_words, vfl_held *held,
                               const uint64_t *bases, const combination *c, vfl_error *err)
{
    VFL_TRY(vfl_held_store(held, bases, 0, c->rows, err));
    if (c->shifted) {
        for (size_t row = 0; row < c->rows; row++)
            c->values[row] = -1;
        VFL_TRY(vfl_held_product(held, out, c->values, 1, c->stride, 0, c->rows, err));
        VFL_TRY(vfl_held_store(held, out, c->rows, 1, err));
    }
    for (size_t first = 0; first < c->sets; first += c->most) {
        const size_t count = vfl_min(c->most, c->sets - first);
#pragma omp parallel for
        for (size_t set = 0; set < count; set++)
            find_scalars(c, c->values + set * c->stride, first + set);
        VFL_TRY(vfl_held_product(held, out + first * result_words, c->values, count, c->stride, 0,
                                 c->stride, err));
    }
    return VFL_OK;
}

vfl_status vfl_crypt_combine(vfl_crypt *crypt, uint64_t *out, const uint64_t *bases, size_t rows,
                             size_t width, size_t sets, vfl_scalars scalars, const void *context,
                             vfl_error *err)
{
    combination c = {.rows = rows,
                     .sets = sets,
                     .shifted = sets > (width > 1 ? rows / 2 : rows),
                     .most = vfl_min(sets, vfl_max(1, MOST_SCALARS / rows)),
                     .scalars = scalars,
                     .context = context};
    vfl_arena arena = {0};
    vfl_cipher *cipher = NULL;
    vfl_held *held = NULL;

    VFL_TRY(vfl_crypt_cipher(&cipher, crypt, err));
    c.stride = rows + c.shifted;
    c.values = VFL_NEW(&arena, vfl_i128, (c.most * c.stride));
    vfl_status status = vfl_arena_check(&arena, err);
    if (status == VFL_OK)
        status = vfl_held_new(&held, cipher, c.stride, width, crypt->party->job->output, err);
    if (status == VFL_OK)
        status = combine_held(out, width * 2 * crypt->key->words, held, bases, &c, err);
    vfl_held_free(held);
    vfl_arena_free(&arena);
    return status;
}

/* What vfl_crypt_product must free. */
typedef struct {
    vfl_product *prepared;
    vfl_vector *vector;
} product_room;

static vfl_status find_product(vfl_cipher *cipher, product_room *room, uint64_t *out,
                               const uint64_t *bases, const vfl_matrix *x, vfl_error *err)
{
    const size_t columns = vfl_matrix_columns(x);

    VFL_TRY(vfl_product_new(&room->prepared, cipher, x, 0, x->rows, err));
    VFL_TRY(cipher->ops->vector_new(cipher, &room->vector, vfl_max(x->rows, columns), err));
    VFL_TRY(cipher->ops->from_wire(cipher, room->vector, bases, x->rows, err));
    VFL_TRY(vfl_product_feed(room->prepared, room->vector, 0, x->rows, err));
    VFL_TRY(vfl_product_finish(room->prepared, room->vector, err));
    return cipher->ops->to_wire(cipher, out, room->vector, columns, err);
}

vfl_status vfl_crypt_product(vfl_crypt *crypt, uint64_t *out, const uint64_t *bases,
                             const vfl_matrix *x, vfl_error *err)
{
    vfl_cipher *cipher = NULL;
    product_room room = {0};

    VFL_TRY(vfl_crypt_cipher(&cipher, crypt, err));
    const vfl_status status = find_product(cipher, &room, out, bases, x, err);
    cipher->ops->vector_free(cipher, room.vector);
    vfl_product_free(room.prepared);
    return status;
}

vfl_status vfl_crypt_mask(vfl_crypt *crypt, uint64_t *ciphertexts, uint64_t *masks, size_t count,
                          vfl_error *err)
{
    const vfl_public_key *key = crypt->key;
    vfl_arena arena = {0};
    uint64_t *plain = VFL_NEW(&arena, uint64_t, (count * key->words));

    VFL_TRY(vfl_arena_check(&arena, err));
#pragma omp parallel for if (count > FEW)
    for (size_t i = 0; i < count; i++) {
        mpz_t mask;
        mpz_init(mask);
        vfl_number_random(mask, key->bits + MASK_SPARE_BITS);
        mpz_mod(mask, mask, key->n);
        vfl_number_write(masks + i * key->words, key->words, mask);
        vfl_plain_from_residue(plain + i * key->words, mask, key);
        mpz_clear(mask);
    }
    const vfl_status status = vfl_crypt_seal(crypt, ciphertexts, plain, count, err);
    vfl_arena_free(&arena);
    return status;
}

static void change_residues(const vfl_public_key *key, uint64_t *residues, const uint64_t *by,
                            size_t count, bool unmask)
{
    mpz_t value;
    mpz_t change;

    mpz_inits(value, change, NULL);
    for (size_t at = 0; at < count * key->words; at += key->words) {
        vfl_number_read(value, residues + at, key->words);
        (unmask ? vfl_number_read : vfl_number_read_signed)(change, by + at, key->words);
        (unmask ? mpz_sub : mpz_add)(value, value, change);
        mpz_mod(value, value, key->n);
        vfl_number_write(residues + at, key->words, value);
    }
    mpz_clears(value, change, NULL);
}

void vfl_crypt_unmask(const vfl_crypt *crypt, uint64_t *residues, const uint64_t *masks,
                      size_t count)
{
    change_residues(crypt->key, residues, masks, count, true);
}

void vfl_crypt_add_plain(const vfl_crypt *crypt, uint64_t *residues, const uint64_t *plain,
                         size_t count)
{
    change_residues(crypt->key, residues, plain, count, false);
}

static vfl_status reveal(vfl_crypt *crypt, vfl_arena *arena, size_t asker, uint64_t *plain,
                         uint64_t *ciphertexts, size_t count, vfl_error *err)
{
    vfl_party *party = crypt->party;
    const size_t words = crypt->key->words;
    const bool asks = party->self == asker;
    uint64_t *masks = VFL_NEW(arena, uint64_t, (count * words));

    if (!asks) {
        ciphertexts = VFL_NEW(arena, uint64_t, (2 * count * words));
        plain = masks;
    }
    VFL_TRY(vfl_arena_check(arena, err));
    if (asks)
        VFL_TRY(vfl_crypt_mask(crypt, ciphertexts, masks, count, err));
    VFL_TRY(vfl_hand_over(party, asker, crypt->owner, "masked-sums", ciphertexts, count,
                          2 * words * sizeof *plain, err));
    if (!asks)
        VFL_TRY(vfl_crypt_decrypt(crypt, plain, ciphertexts, count, err));
    VFL_TRY(vfl_hand_over(party, crypt->owner, asker, "decrypted-sums", plain, count,
                          words * sizeof *plain, err));
    if (asks)
        vfl_crypt_unmask(crypt, plain, masks, count);
    return VFL_OK;
}

vfl_status vfl_crypt_reveal(vfl_crypt *crypt, size_t asker, uint64_t *plain, uint64_t *ciphertexts,
                            size_t count, vfl_error *err)
{
    const vfl_party *party = crypt->party;
    vfl_arena arena = {0};

    if (party->self != asker && party->self != crypt->owner)
        return VFL_OK;
    const vfl_status status = reveal(crypt, &arena, asker, plain, ciphertexts, count, err);
    vfl_arena_free(&arena);
    return status;
}

double vfl_crypt_number(const vfl_crypt *crypt, const uint64_t *plain, int fraction_bits)
{
    uint64_t least[VFL_MAX_KEY_WORDS];
    mpz_t value;

    mpz_init(value);
    vfl_number_read(value, plain, crypt->key->words);
    vfl_plain_from_residue(least, value, crypt->key);
    vfl_number_read_signed(value, least, crypt->key->words);
    const double number =
        mpz_sizeinbase(value, 2) < 1000 ? ldexp(mpz_get_d(value), -fraction_bits) : NAN;
    mpz_clear(value);
    return number;
}
