// The hash of an id in one GPU thread: BLAKE2b (RFC 7693) with 64 bytes of output, no key, and
// VFL_ID_PURPOSE as its personalisation. Like field.cuh, it is also C.
#pragma once

#include "gpu/curve/field.cuh"

#include <stddef.h>

FORMULA uint64_t rotate_right(uint64_t word, int places)
{
    return word >> places | word << (64 - places);
}

// RFC 7693's function G.
FORMULA void mix(uint64_t *v, int a, int b, int c, int d, uint64_t x, uint64_t y)
{
    v[a] += v[b] + x;
    v[d] = rotate_right(v[d] ^ v[a], 32);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 24);
    v[a] += v[b] + y;
    v[d] = rotate_right(v[d] ^ v[a], 16);
    v[c] += v[d];
    v[b] = rotate_right(v[b] ^ v[c], 63);
}

FORMULA uint64_t initial_word(int i)
{
    const uint64_t words[8] = {0x6a09e667f3bcc908, 0xbb67ae8584caa73b, 0x3c6ef372fe94f82b,
                               0xa54ff53a5f1d36f1, 0x510e527fade682d1, 0x9b05688c2b3e6c1f,
                               0x1f83d9abfb41bd6b, 0x5be0cd19137e2179};

    return words[i];
}

// Take in a block, which ends `total` bytes into the text.
FORMULA void compress(uint64_t state[8], const uint64_t block[16], size_t total, bool last)
{
    // RFC 7693's SIGMA, a row to a word, to be read from its highest digit.
    const uint64_t orders[10] = {0x0123456789abcdef, 0xea489fd61c02b753, 0xb8c052fdae367194,
                                 0x7931dcbe265a40f8, 0x905724afe1bc683d, 0x2c6a0b834d75fe19,
                                 0xc51fed4a0763928b, 0xdb7ec13950f4862a, 0x6fe9b308c2d714a5,
                                 0xa2847615fb9e3cd0};
    uint64_t v[16];

    UNROLLED
    for (int i = 0; i < 8; i++) {
        v[i] = state[i];
        v[i + 8] = initial_word(i);
    }
    v[12] ^= total;
    v[14] ^= last ? UINT64_MAX : 0;
    UNROLLED
    for (int round = 0; round < 12; round++) {
        UNROLLED
        for (int i = 0; i < 8; i++) { // four columns, then four diagonals
            const uint64_t pair = orders[round % 10] >> (56 - 8 * i);
            const int slant = i / 4;
            mix(v, i % 4, 4 + (i + slant) % 4, 8 + (i + 2 * slant) % 4, 12 + (i + 3 * slant) % 4,
                block[pair >> 4 & 15], block[pair & 15]);
        }
    }
    UNROLLED
    for (int i = 0; i < 8; i++)
        state[i] ^= v[i] ^ v[i + 8];
}

// The next eight bytes of a text, with zeros past its end. *at moves on, but not past the end.
FORMULA uint64_t next_word(const char *text, size_t *at)
{
    uint64_t word = 0;

    ROLLED
    for (int i = 0; i < 8 && text[*at] != '\0'; i++)
        word |= (uint64_t)(uint8_t)text[(*at)++] << 8 * i;
    return word;
}

SUBROUTINE void hash_id(uint64_t hash[8], const char *id)
{
    size_t at = 0, purpose_at = 0;
    bool last = false;

    UNROLLED
    for (int i = 0; i < 8; i++)
        hash[i] = initial_word(i);
    hash[0] ^= 0x01010040; // one leaf, and 64 bytes of output
    hash[6] ^= next_word(VFL_ID_PURPOSE, &purpose_at);
    hash[7] ^= next_word(VFL_ID_PURPOSE, &purpose_at);
    while (!last) {
        uint64_t block[16];
        UNROLLED
        for (int i = 0; i < 16; i++)
            block[i] = next_word(id, &at);
        last = id[at] == '\0';
        compress(hash, block, at, last);
    }
}
