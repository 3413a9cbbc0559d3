#include "core/transfer/vaes.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>

#define KERNEL __attribute__((target("avx512f,vaes,aes,ssse3")))

/* The last round of AES gives the S-box of a word that fills every column. */
KERNEL static void expand(vfl_round_keys *out, const vfl_u128 *key)
{
    const __m128i turned_last_word = _mm_set1_epi32(0x0c0f0e0d);
    __m128i words = _mm_loadu_si128((const __m128i *)key);

    out->of_round[0] = *key;
    for (int round = 1, constant = 1; round <= 10; round++) {
        const __m128i change = _mm_aesenclast_si128(_mm_shuffle_epi8(words, turned_last_word),
                                                    _mm_set1_epi32(constant));
        words = _mm_xor_si128(words, _mm_slli_si128(words, 4));
        words = _mm_xor_si128(_mm_xor_si128(words, _mm_slli_si128(words, 8)), change);
        _mm_storeu_si128((__m128i *)&out->of_round[round], words);
        constant = constant << 1 ^ (constant >> 7) * 0x11b;
    }
}

KERNEL static void encipher(vfl_u128 *out, const vfl_round_keys *keys, const vfl_u128 *in,
                            size_t count)
{
    __m512i wide[11];

#pragma GCC unroll 11
    for (size_t round = 0; round <= 10; round++)
        wide[round] =
            _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)&keys->of_round[round]));
    for (size_t at = 0; at < count; at += 4) {
        __m512i state = _mm512_xor_si512(_mm512_loadu_si512(in + at), wide[0]);
#pragma GCC unroll 9
        for (size_t round = 1; round < 10; round++)
            state = _mm512_aesenc_epi128(state, wide[round]);
        _mm512_storeu_si512(out + at, _mm512_aesenclast_epi128(state, wide[10]));
    }
}

KERNEL static void add(vfl_u128 *restrict sum, const vfl_u128 *restrict more, size_t count)
{
    for (size_t at = 0; at < count; at += 4)
        _mm512_storeu_si512(sum + at, _mm512_xor_si512(_mm512_loadu_si512(sum + at),
                                                       _mm512_loadu_si512(more + at)));
}

const vfl_vaes_ops *vfl_vaes(void)
{
    static const vfl_vaes_ops ops = {expand, encipher, add};
    unsigned unused = 0, features = 0;

    if (!__builtin_cpu_supports("avx512f") ||
        !__get_cpuid_count(7, 0, &unused, &unused, &features, &unused))
        return NULL;
    return features & bit_VAES ? &ops : NULL;
}

#else

const vfl_vaes_ops *vfl_vaes(void)
{
    return NULL;
}

#endif
