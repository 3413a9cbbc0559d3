/* A linear code that spreads a value of 64 bits over 448, so that any two values' codewords differ
 * in at least 128 places.
 *
 * The value's 13 digits of five bits are a polynomial over GF(32). That is 0 at no more than 12 of
 * the 28 points where it is evaluated (Reed and Solomon). Each of the other 16 results then becomes
 * 16 bits, of which at least 8 are set (Reed and Muller). */
#ifndef VFL_MATCH_CODE_H
#define VFL_MATCH_CODE_H

#include <stddef.h>
#include <stdint.h>

#define VFL_CODE_BITS 448
#define VFL_CODE_WORDS (VFL_CODE_BITS / 64)

/* It fills a cache line, so it has a last word to spare. */
typedef struct {
    uint64_t word[VFL_CODE_WORDS + 1];
} vfl_code_row;

static inline void vfl_code_add(vfl_code_row *restrict sum, const vfl_code_row *restrict more)
{
    for (size_t w = 0; w <= VFL_CODE_WORDS; w++)
        sum->word[w] ^= more->word[w];
}

/* A row for each value of each of a number's bytes. */
typedef struct {
    vfl_code_row by_byte[8][256];
} vfl_byte_rows;

void vfl_code_make(vfl_byte_rows *code);

/* Its spare word is 0. */
static inline vfl_code_row vfl_codeword(const vfl_byte_rows *code, uint64_t value)
{
    vfl_code_row sum = {{0}};

    for (size_t b = 0; b < 8; b++)
        vfl_code_add(&sum, &code->by_byte[b][value >> 8 * b & 255]);
    return sum;
}

#endif
