/* libvfl: Paillier encryption in batches, on every core of the CPU or on an NVIDIA GPU.
 * Include it as <vfl/paillier.h>, and build with `pkg-config --cflags --libs vfl`.
 *
 * Numbers are arrays of 64-bit words, least significant first. A batch is `count` of them, one
 * after another, in the caller's memory. With W = vfl_paillier_words():
 *
 *   a ciphertext            2 W words: its least non-negative residue mod n^2, with g = n + 1
 *   a plaintext or scalar   `words` words, from 1 to W, in two's complement. With 1, a batch is an
 *                           array of int64_t
 *
 * Plaintexts lie between -n/2 and n/2, and a sum or product beyond that wraps unnoticed.
 *
 * A function that gives an int gives 0 on success. After a failure its output is undefined, and
 * vfl_paillier_error() says why. An output may be the very array of an input ciphertext, but must
 * not overlap an input otherwise. One thread uses a handle at a time. */
#ifndef VFL_PAILLIER_H
#define VFL_PAILLIER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
    VFL_PAILLIER_FAILED = 1,    /* for want of memory or of the GPU */
    VFL_PAILLIER_BAD_INPUT = 2, /* a key, a number or another argument is at fault */
};

/* A key, public or private, on a device. */
typedef struct vfl_paillier vfl_paillier;

/* Make a private key of 2048, 3072 or 4096 bits; 1024 is for tests. `device` is "cpu", "gpu", or
 * "auto" for the GPU if there is one. On failure *out is NULL. */
int vfl_paillier_generate(vfl_paillier **out, unsigned bits, const char *device);

/* The same from a public or private key in the JSON of python-paillier's pheutil. */
int vfl_paillier_open(vfl_paillier **out, const char *key, const char *device);

/* Wipe the key and free the handle. Accepts NULL. */
void vfl_paillier_close(vfl_paillier *paillier);

/* The keys in that JSON, valid until the handle closes. A public handle's private key is NULL. */
const char *vfl_paillier_public_key(const vfl_paillier *paillier);
const char *vfl_paillier_private_key(const vfl_paillier *paillier);

/* W, and the W words of n. */
size_t vfl_paillier_words(const vfl_paillier *paillier);
const uint64_t *vfl_paillier_modulus(const vfl_paillier *paillier);

/* What computes: today "gmp" or "ifma" on the CPU, and "cuda" or "tensor" on the GPU. */
const char *vfl_paillier_back_end(const vfl_paillier *paillier);

/* Why this thread's last failed call failed. It never holds a secret. */
const char *vfl_paillier_error(void);

/* Each ciphertext gets fresh randomness. Under keys that vfl made it comes from a table of powers,
 * which is many times faster than r^n, but whose addresses depend on the randomness. */
int vfl_paillier_encrypt(vfl_paillier *paillier, uint64_t *out, const void *plaintexts,
                         size_t words, size_t count);

/* Needs the private key. It fails if a plaintext does not fit in `words` words, and that failure
 * tells whoever chose the ciphertext something about its plaintext. */
int vfl_paillier_decrypt(vfl_paillier *paillier, void *plaintexts, size_t words, const uint64_t *in,
                         size_t count);

/* Multiply each ciphertext by a fresh r^n. The three functions after this one add no randomness,
 * so their results betray their inputs: call this before a result leaves your hands. */
int vfl_paillier_rerandomise(vfl_paillier *paillier, uint64_t *out, const uint64_t *in,
                             size_t count);

/* Under encryption, out[i] = a[i] + b[i]. */
int vfl_paillier_add(vfl_paillier *paillier, uint64_t *out, const uint64_t *a, const uint64_t *b,
                     size_t count);

/* Under encryption, out[i] = scalars[i] in[i]. The time shows the scalars' signs and lengths. */
int vfl_paillier_multiply(vfl_paillier *paillier, uint64_t *out, const uint64_t *in,
                          const void *scalars, size_t words, size_t count);

/* Under encryption, out[j] = the sum over i of matrix[j * count + i] in[i], for j under `outputs`.
 * It is far faster than multiplying and adding. The time depends on the matrix. */
int vfl_paillier_dot(vfl_paillier *paillier, uint64_t *out, size_t outputs, const int32_t *matrix,
                     const uint64_t *in, size_t count);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
