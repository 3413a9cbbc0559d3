// For a ciphertext c of m, c^(p - 1) = 1 + p l mod p^2, where l = -m q mod p. So m is the sum, over
// both primes, of l times a weight that is -1 / q mod p and 0 mod q.
#include "gpu/cipher/decryptor.cuh"

namespace vfl
{
namespace
{

// A half's constants, each as long as n.
enum Constant {
    EXPONENT,
    INVERSE,
    MINUS_INVERSE,
    WEIGHT
};

struct HalfResult {
    const uint64_t *powers, *constants;
};

// sum += l * weight. The division by p is exact, so it is a product with 1 / p mod a power of two.
__device__ void add_half(uint64_t *sum, unsigned sum_words, HalfResult half, size_t item,
                         unsigned words)
{
    const uint64_t *power = half.powers + item * words;
    const unsigned half_words = words / 2;
    uint64_t l[VFL_MAX_KEY_WORDS / 2];

    for (unsigned i = 0; i < half_words; i++)
        l[i] = half.constants[MINUS_INVERSE * words + i];
    for (unsigned i = 0; i < half_words; i++) {
        add_multiple(l + i, half_words - i, half.constants + INVERSE * words, half_words - i,
                     power[i]);
        add_multiple(sum + i, sum_words - i, half.constants + WEIGHT * words, words, l[i]);
    }
}

// The weights carry the factor that this many steps of reduction remove.
__host__ __device__ unsigned reduction_steps(unsigned words)
{
    return words / 2 + 1;
}

__global__ void combine_kernel(uint64_t *plain, HalfResult p, HalfResult q, Modulus n, size_t count)
{
    const size_t item = own_item();
    const unsigned steps = reduction_steps(n.words), sum_words = n.words + steps + 1;
    uint64_t sum[VFL_MAX_KEY_WORDS * 3 / 2 + 2];

    if (item >= count)
        return;
    clear_words(sum, sum_words);
    add_half(sum, sum_words, p, item, n.words);
    add_half(sum, sum_words, q, item, n.words);
    reduce(plain + item * n.words, sum, steps, n);
}

} // namespace

vfl_status Decryptor::open(OpenRing *engine, const vfl_private_key *secret, vfl_error *err)
{
    const mpz_class p(secret->p), q(secret->q), n(secret->pub.n);

    words_ = unsigned(secret->pub.words);
    VFL_TRY(upload_integers(n_, {n}, words_, err));
    modulus_ = modulus_at(n_.get(), n, words_);
    VFL_TRY(open_half(halves_[0], engine, p, q, err));
    return open_half(halves_[1], engine, q, p, err);
}

vfl_status Decryptor::open_half(Half &half, OpenRing *engine, const mpz_class &prime,
                                const mpz_class &other, vfl_error *err) const
{
    const mpz_class wrap = two_to(32 * words_);
    const mpz_class weight = other * inverse(-other * other, prime);
    const mpz_class scaled = (weight << 64 * reduction_steps(words_)) % (prime * other);

    half.bits = unsigned(mpz_sizeinbase(prime.get_mpz_t(), 2));
    VFL_TRY(engine(half.ring, prime, RingSize{words_ / 2, 2 * words_}, err));
    return upload_integers(half.constants,
                           {prime - 1, inverse(prime, wrap), inverse(-prime, wrap), scaled}, words_,
                           err);
}

vfl_status Decryptor::raise(Half &half, const uint64_t *ciphertexts, size_t count, vfl_error *err)
{
    const Exponents exponent{half.constants.get() + EXPONENT * words_, 0, half.bits};
    Slots slots;

    VFL_TRY(half.ring->reserve(slots, slots_, count, err));
    VFL_TRY(half.powers.reserve(count * words_, err));
    VFL_TRY(half.ring->read(slots, ciphertexts, count, err));
    VFL_TRY(half.ring->power(slots, slots, exponent, count, err));
    return half.ring->write(half.powers.get(), slots, count, err);
}

vfl_status Decryptor::decrypt(uint64_t *plain, const uint64_t *ciphertexts, size_t count,
                              vfl_error *err)
{
    const auto result = [](const Half &half) {
        return HalfResult{half.powers.get(), half.constants.get()};
    };

    for (Half &half : halves_)
        VFL_TRY(raise(half, ciphertexts, count, err));
    combine_kernel<<<item_blocks(count), ITEM_THREADS>>>(plain, result(halves_[0]),
                                                         result(halves_[1]), modulus_, count);
    VFL_CUDA(cudaGetLastError());
    return VFL_OK;
}

} // namespace vfl
