/* The ChaCha20 block function, for C and for CUDA device code. Block `counter` of stream `nonce` is
 * what libsodium's crypto_stream_chacha20 gives at byte 64 * counter, with the key, the nonce and
 * the output read as little-endian words. Its time does not depend on any value. */
#ifndef VFL_LINK_CHACHA_H
#define VFL_LINK_CHACHA_H

#include <stdint.h>

/* Marks a function that both compilers build. */
#ifdef __CUDACC__
#define VFL_ANY_DEVICE static __host__ __device__ __forceinline__
#else
#define VFL_ANY_DEVICE static inline __attribute__((always_inline, unused))
#endif

#define VFL_CHACHA_WORDS 16

/* A struct, so that a kernel can take it by value. */
typedef struct {
    uint32_t words[8];
} vfl_chacha_key;

VFL_ANY_DEVICE uint32_t vfl_chacha_rotate(uint32_t word, unsigned bits)
{
    return word << bits | word >> (32 - bits);
}

VFL_ANY_DEVICE void vfl_chacha_quarter(uint32_t *x, int a, int b, int c, int d)
{
    x[a] += x[b];
    x[d] = vfl_chacha_rotate(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = vfl_chacha_rotate(x[b] ^ x[c], 12);
    x[a] += x[b];
    x[d] = vfl_chacha_rotate(x[d] ^ x[a], 8);
    x[c] += x[d];
    x[b] = vfl_chacha_rotate(x[b] ^ x[c], 7);
}

VFL_ANY_DEVICE void vfl_chacha_block(uint32_t out[VFL_CHACHA_WORDS], const vfl_chacha_key *key,
                                     uint64_t nonce, uint64_t counter)
{
    uint32_t start[VFL_CHACHA_WORDS] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
    uint32_t x[VFL_CHACHA_WORDS];

    for (int i = 0; i < 8; i++)
        start[4 + i] = key->words[i];
    start[12] = (uint32_t)counter;
    start[13] = (uint32_t)(counter >> 32);
    start[14] = (uint32_t)nonce;
    start[15] = (uint32_t)(nonce >> 32);
    for (int i = 0; i < VFL_CHACHA_WORDS; i++)
        x[i] = start[i];
    for (int round = 0; round < 20; round += 2) {
        vfl_chacha_quarter(x, 0, 4, 8, 12);
        vfl_chacha_quarter(x, 1, 5, 9, 13);
        vfl_chacha_quarter(x, 2, 6, 10, 14);
        vfl_chacha_quarter(x, 3, 7, 11, 15);
        vfl_chacha_quarter(x, 0, 5, 10, 15);
        vfl_chacha_quarter(x, 1, 6, 11, 12);
        vfl_chacha_quarter(x, 2, 7, 8, 13);
        vfl_chacha_quarter(x, 3, 4, 9, 14);
    }
    for (int i = 0; i < VFL_CHACHA_WORDS; i++)
        out[i] = x[i] + start[i];
}

#endif
