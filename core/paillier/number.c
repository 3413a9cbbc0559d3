#include "core/paillier/number.h"

#include "core/base/basics.h"

#include <sodium.h>
#include <stdbool.h>
#include <string.h>

_Static_assert(GMP_NUMB_BITS == 64, "vfl needs GMP with 64-bit limbs");

void vfl_number_read(mpz_t out, const uint64_t *words, size_t count)
{
    memcpy(mpz_limbs_write(out, (mp_size_t)count), words, count * sizeof *words);
    mpz_limbs_finish(out, (mp_size_t)count);
}

void vfl_number_read_signed(mpz_t out, const uint64_t *words, size_t count)
{
    if (words[count - 1] >> 63 == 0) {
        vfl_number_read(out, words, count);
        return;
    }
    mpn_neg(mpz_limbs_write(out, (mp_size_t)count), words, (mp_size_t)count);
    mpz_limbs_finish(out, -(mp_size_t)count);
}

void vfl_number_write(uint64_t *words, size_t count, const mpz_t value)
{
    const size_t used = vfl_min(mpz_size(value), count);

    memcpy(words, mpz_limbs_read(value), used * sizeof *words);
    memset(words + used, 0, (count - used) * sizeof *words);
}

void vfl_number_random(mpz_t out, size_t bits)
{
    const size_t count = vfl_ceil_div(bits, 64);

    randombytes_buf(mpz_limbs_write(out, (mp_size_t)count), count * sizeof(mp_limb_t));
    mpz_limbs_finish(out, (mp_size_t)count);
    mpz_tdiv_r_2exp(out, out, bits);
}

void vfl_number_random_unit(mpz_t out, const mpz_t n)
{
    /* A gcd's timing would depend on the secret, and only a toy n has a factor to be met by chance.
     */
    const bool toy = mpz_sizeinbase(n, 2) < 1024;
    mpz_t common;

    mpz_init_set_ui(common, 1);
    do {
        vfl_number_random(out, mpz_sizeinbase(n, 2));
        if (toy)
            mpz_gcd(common, out, n);
    } while (mpz_cmp(out, n) >= 0 || mpz_cmp_ui(common, 1) != 0);
    mpz_clear(common);
}
