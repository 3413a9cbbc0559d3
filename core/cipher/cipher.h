/* Paillier on batches. Vectors of ciphertexts stay on their device, in a form that the back end
 * chooses; everything else is in the caller's host memory, which may be reused on return.
 *
 * Numbers are little-endian arrays of 64-bit words. On the wire a ciphertext is its least
 * non-negative residue mod n^2, in 2 * key->words words.
 *
 * Operations act on the first `count` elements of their vectors (0 is allowed), and an output may
 * be one of the inputs. One thread uses a cipher at a time. Free its vectors and prepared matrices
 * before closing it. After a failure, outputs are undefined and can still be freed. */
#ifndef VFL_CIPHER_CIPHER_H
#define VFL_CIPHER_CIPHER_H

#include "core/cipher/powers.h"
#include "core/device/device.h"
#include "core/paillier/key.h"

#include <stdbool.h>

typedef struct vfl_cipher_ops vfl_cipher_ops;
typedef struct vfl_vector vfl_vector;     /* never defined: each back end casts to its own */
typedef struct vfl_prepared vfl_prepared; /* likewise */

/* A back end's own state starts with this. */
typedef struct {
    const vfl_cipher_ops *ops;
    const vfl_public_key *key;
} vfl_cipher;

typedef enum {
    VFL_BY_TABLE, /* h^a, for a fresh a of half n's length */
    VFL_FULL,     /* r^n, for a fresh r: it also covers a sum of many ciphertexts */
} vfl_randomiser;

/* A column of a matrix of exponents, each under 2^VFL_EXPONENT_BITS. */
#define VFL_EXPONENT_BITS 48
typedef struct {
    size_t count;
    const uint64_t *values;
    const uint32_t *rows; /* increasing; NULL for a dense column, with a value for every row */
} vfl_exponents;

struct vfl_cipher_ops {
    const char *name; /* "reference", "gmp", "ifma", "cuda" or "tensor" */

    /* Whether this machine can run this back end with this key. */
    bool (*supports)(const vfl_public_key *key);

    /* The keys must outlive the cipher; `secret` is NULL except where it decrypts. The fixed-base
     * table is sized for about `encryptions` uses of VFL_BY_TABLE, though any number is safe. */
    vfl_status (*open)(vfl_cipher **out, const vfl_public_key *key, const vfl_private_key *secret,
                       size_t encryptions, vfl_error *err);
    void (*close)(vfl_cipher *cipher);

    vfl_status (*vector_new)(vfl_cipher *cipher, vfl_vector **out, size_t capacity, vfl_error *err);
    void (*vector_free)(vfl_cipher *cipher, vfl_vector *vector); /* accepts NULL */

    /* Plaintexts are secret two's-complement integers of `words` words each, at most key->words,
     * with magnitudes under n / 2. A negative m stands for n + m. */
    vfl_status (*encrypt)(vfl_cipher *cipher, vfl_vector *out, const uint64_t *plain, size_t words,
                          size_t count, vfl_randomiser randomiser, vfl_error *err);
    vfl_status (*rerandomise)(vfl_cipher *cipher, vfl_vector *vector, size_t count,
                              vfl_randomiser randomiser, vfl_error *err);

    /* Gives residues in [0, n), of key->words words each. */
    vfl_status (*decrypt)(vfl_cipher *cipher, uint64_t *plain, const vfl_vector *in, size_t count,
                          vfl_error *err);

    /* out[i] = a[i] b[i] mod n^2, which adds the plaintexts. */
    vfl_status (*add)(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *a, const vfl_vector *b,
                      size_t count, vfl_error *err);

    /* out[i] = in[i]^scalars[i] mod n^2, which multiplies the plaintext. Scalars are unsigned,
     * under 2^bits, and take ceil(bits / 64) words each; bits is from 1 to 64 * key->words. */
    vfl_status (*multiply)(vfl_cipher *cipher, vfl_vector *out, const vfl_vector *in,
                           const uint64_t *scalars, unsigned bits, size_t count, vfl_error *err);

    /* Reading gives VFL_EPROTO, naming the element, for a value that is 0 or not under n^2. */
    vfl_status (*from_wire)(vfl_cipher *cipher, vfl_vector *out, const uint64_t *wire, size_t count,
                            vfl_error *err);
    vfl_status (*to_wire)(vfl_cipher *cipher, uint64_t *wire, const vfl_vector *in, size_t count,
                          vfl_error *err);

    /* Do once whatever can be reused by every product with this matrix. It keeps no pointer to
     * `columns`. A job may hold thousands of small prepared matrices. */
    vfl_status (*prepare)(vfl_cipher *cipher, vfl_prepared **out, const vfl_exponents *columns,
                          size_t column_count, size_t rows, vfl_error *err);
    void (*prepared_free)(vfl_cipher *cipher, vfl_prepared *matrix); /* accepts NULL */

    /* out[j] = the product over rows i of d[i]^matrix[i][j] mod n^2. Feed every row of d once, in
     * order, in chunks of any sizes; then finish, after which the next product can start. A cipher
     * has one product under way at a time, and its other operations may run between the feeds. */
    vfl_status (*product_feed)(vfl_cipher *cipher, const vfl_prepared *matrix,
                               const vfl_vector *chunk, size_t first_row, size_t count,
                               vfl_error *err);
    vfl_status (*product_finish)(vfl_cipher *cipher, vfl_vector *out, const vfl_prepared *matrix,
                                 vfl_error *err);

    /* The rest of the arithmetic of held.h, which is their only caller. `place` is from_wire with
     * no check, into the elements from `first`. A product of powers is started, fed rows of
     * powers->width bases with scalars[set * stride + i] for the i-th, and finished, with no other
     * such product between. It gives the results of powers.h in wire form. */
    vfl_powers_room (*powers_room)(const vfl_cipher *cipher);
    vfl_status (*place)(vfl_cipher *cipher, vfl_vector *out, size_t first, const uint64_t *wire,
                        size_t count, vfl_error *err);
    vfl_status (*powers_start)(vfl_cipher *cipher, const vfl_powers *powers, vfl_error *err);
    vfl_status (*powers_feed)(vfl_cipher *cipher, const vfl_powers *powers, const vfl_vector *bases,
                              size_t first_row, const vfl_i128 *scalars, size_t stride,
                              size_t count, vfl_error *err);
    vfl_status (*powers_finish)(vfl_cipher *cipher, const vfl_powers *powers, uint64_t *wire,
                                vfl_error *err);

    /* The arithmetic of comb.h, or NULL where that does not pay. The first makes tables of some
     * bases in wire form, for about `uses` products with exponents of `bits` bits. It sets the bits
     * that an exponent is to take, or 0 if no tables fit. The second gives products in wire form,
     * each from its exponents, which lie end to end in whole words. */
    vfl_status (*comb_start)(vfl_cipher *cipher, unsigned *field_bits, const uint64_t *bases,
                             size_t count, unsigned bits, size_t uses, vfl_error *err);
    vfl_status (*comb_product)(vfl_cipher *cipher, uint64_t *wire, const uint64_t *exponents,
                               size_t count, vfl_error *err);

    /* Begin to make about `count` full randomisers ahead, unless some are left. It is NULL where
     * that would keep the caller waiting. */
    vfl_status (*stock)(vfl_cipher *cipher, size_t count, vfl_error *err);

    /* Operations may return before the device has done them. Only benchmarks need to wait. */
    vfl_status (*wait)(vfl_cipher *cipher, vfl_error *err);
};

/* A device's back ends, fastest first, ending in NULL. The module's list is "vfl_gpu_ciphers". */
const vfl_cipher_ops *const *vfl_cipher_back_ends(const vfl_device *device);

/* The first of those that supports the key, or NULL. */
const vfl_cipher_ops *vfl_cipher_fastest(const vfl_device *device, const vfl_public_key *key);

/* Open the fastest back end that supports the key. */
VFL_MUST_USE vfl_status vfl_cipher_open(vfl_cipher **out, const vfl_device *device,
                                        const vfl_public_key *key, const vfl_private_key *secret,
                                        size_t encryptions, vfl_error *err);

#endif
