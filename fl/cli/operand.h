/* python-paillier's numbers: an integer mantissa, under n/3 in size, times 16^exponent. Encrypted,
 * one is {"v": "the ciphertext in decimal", "e": exponent}. */
#ifndef VFL_CLI_OPERAND_H
#define VFL_CLI_OPERAND_H

#include "core/base/arena.h"
#include "core/library/vfl/paillier.h"

/* pheutil's. One exponent for all but the tiniest numbers tells nothing of their sizes. */
#define VFL_USUAL_EXPONENT (-32)

typedef struct {
    const char *name; /* where they came from */
    bool encrypted;
    size_t count, words; /* words in each: W of two's complement, or 2 W */
    uint64_t *values;
    int *exponents;
} vfl_operand;

/* Room for `count` numbers. It may leave the arena failed. */
vfl_operand vfl_operand_new(vfl_arena *arena, const vfl_paillier *key, const char *name,
                            bool encrypted, size_t count);

/* An operand is a number, or else a file of numbers or of ciphertexts, with "-" for standard input.
 * A plain number is encoded exactly, with an exponent of at most `largest_exponent`. */
VFL_MUST_USE vfl_status vfl_operand_read(vfl_operand *out, vfl_arena *arena,
                                         const vfl_paillier *key, const char *operand,
                                         int largest_exponent, vfl_error *err);

/* Print one a line on standard output; or nothing, if a plain one has overflowed. */
VFL_MUST_USE vfl_status vfl_operand_print(const vfl_operand *numbers, const vfl_paillier *key,
                                          vfl_error *err);

#endif
