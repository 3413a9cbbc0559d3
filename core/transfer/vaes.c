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

KERNEL static inline __m512i in_each_lane(const vfl_u128 *value)
{
    return _mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)value));
}

KERNEL static inline __m512i encipher(const vfl_round_keys *keys, __m512i state)
{
    state ^= in_each_lane(&keys->of_round[0]);
#pragma GCC unroll 9
    for (size_t round = 1; round < 10; round++)
        state = _mm512_aesenc_epi128(state, in_each_lane(&keys->of_round[round]));
    return _mm512_aesenclast_epi128(state, in_each_lane(&keys->of_round[10]));
}

KERNEL static void sum_streams(vfl_u128 *total, vfl_u128 *odd, vfl_u128 *upper,
                               const vfl_round_keys keys[4], const vfl_u128 *in, size_t count)
{
    for (size_t at = 0; at < count; at += 4) {
        const __m512i text = _mm512_loadu_si512(in + at);
        const __m512i first = encipher(&keys[0], text), second = encipher(&keys[1], text);
        const __m512i third = encipher(&keys[2], text), fourth = encipher(&keys[3], text);
        _mm512_storeu_si512(total + at, first ^ second ^ third ^ fourth);
        _mm512_storeu_si512(odd + at, _mm512_loadu_si512(odd + at) ^ second ^ fourth);
        _mm512_storeu_si512(upper + at, _mm512_loadu_si512(upper + at) ^ third ^ fourth);
    }
}

KERNEL static void hash(vfl_u128 *out, size_t stride, size_t length, const vfl_round_keys *keys,
                        const vfl_u128 *in, size_t count, const vfl_u128 *offset, uint64_t block)
{
    const vfl_round_keys own = *keys; /* which no store can change, so it stays in registers */
    const vfl_u128 tweak = (vfl_u128)block << 64;
    __m512i inner[VFL_MOST_HASHED / 4];

    for (size_t i = 0; i < count; i += 4)
        inner[i / 4] = encipher(&own, _mm512_loadu_si512(in + i) ^ in_each_lane(offset));
    for (size_t part = 0; part < length; part++) {
        const vfl_u128 of_part = tweak | part << 32;
        __m512i tweaks = in_each_lane(&of_part) + _mm512_set_epi64(0, 3, 0, 2, 0, 1, 0, 0);
        for (size_t i = 0; i < count; i += 4, tweaks += _mm512_set4_epi64(0, 4, 0, 4)) {
            const __m512i pads = encipher(&own, inner[i / 4] ^ tweaks) ^ inner[i / 4];
            __m128i *to = (__m128i *)(out + i * stride + part);
            _mm_storeu_si128(to, _mm512_castsi512_si128(pads));
            _mm_storeu_si128(to + stride, _mm512_extracti32x4_epi32(pads, 1));
            _mm_storeu_si128(to + 2 * stride, _mm512_extracti32x4_epi32(pads, 2));
            _mm_storeu_si128(to + 3 * stride, _mm512_extracti32x4_epi32(pads, 3));
        }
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
    static const vfl_vaes_ops ops = {expand, sum_streams, hash, add};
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
