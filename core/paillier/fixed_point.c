#include "core/paillier/fixed_point.h"

void vfl_plain_add(uint64_t *plain, size_t words, vfl_i128 value, size_t shift)
{
    const unsigned bits = shift % 64;
    const vfl_i128 upper = value >> (64 - bits); /* what lies above the first word */
    const uint64_t parts[3] = {(uint64_t)value << bits, (uint64_t)upper, (uint64_t)(upper >> 64)};
    const uint64_t sign = (uint64_t)(value >> 127);
    vfl_u128 carry = 0;

    for (size_t at = shift / 64, part = 0; at < words; at++, part++) {
        carry += (vfl_u128)plain[at] + (part < 3 ? parts[part] : sign);
        plain[at] = (uint64_t)carry;
        carry >>= 64;
    }
}

vfl_u128 vfl_plain_bits(const uint64_t *plain, size_t words, size_t shift)
{
    uint64_t parts[3] = {0};

    for (size_t at = shift / 64; at < vfl_min(words, shift / 64 + 3); at++)
        parts[at - shift / 64] = plain[at];
    const vfl_u128 upper = (vfl_u128)parts[2] << 64 | parts[1];
    return upper << (64 - shift % 64) | parts[0] >> shift % 64;
}

static void centre(mpz_t value, const vfl_public_key *key)
{
    mpz_mod(value, value, key->n);
    mpz_mul_2exp(value, value, 1);
    const bool upper_half = mpz_cmp(value, key->n) > 0;
    mpz_tdiv_q_2exp(value, value, 1);
    if (upper_half)
        mpz_sub(value, value, key->n);
}

void vfl_plain_from_residue(uint64_t *plain, mpz_t value, const vfl_public_key *key)
{
    centre(value, key);
    mpz_fdiv_r_2exp(value, value, 64 * key->words);
    vfl_number_write(plain, key->words, value);
}
