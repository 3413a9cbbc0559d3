// The rate of each GPU engine's modular products at 2048 bits, with no copies to or from the host:
// runs of products mod n^2 whose factors are gathered from a 2,097,152-entry table, and the powers
// mod p^2 that decryption takes. Results are checked against GMP before they are timed.
#include "gpu/cipher/ring.cuh"

#include <algorithm>
#include <cstdio>
#include <random>

extern "C" {
#include "core/paillier/key.h"
extern const vfl_gpu_runtime_ops vfl_gpu_runtime;
}

using namespace vfl;

namespace
{

constexpr unsigned KEY_BITS = 2048, WORDS = KEY_BITS / 64, WIDE = 2 * WORDS;
constexpr size_t TABLE = 1 << 21, DISTINCT = 4093, CHECKS = 64, REPEATS = 7;

// Fill `count` slots with copies of the values, in turn.
vfl_status fill(Ring &ring, Slots slots, size_t count, const std::vector<mpz_class> &values,
                vfl_error *err)
{
    DeviceArray<uint64_t> words;

    VFL_TRY(upload_integers(words, values, WIDE, err));
    for (size_t first = 0; first < count; first += DISTINCT)
        VFL_TRY(ring.read(slots.from(first), words.get(), vfl_min(DISTINCT, count - first), err));
    return VFL_OK;
}

// Compare a spread of results, the first and last included, with expected(item).
template <class Expected>
vfl_status check(Ring &ring, Slots results, size_t count, unsigned words, Expected expected,
                 vfl_error *err)
{
    DeviceArray<uint64_t> on_device;
    uint64_t on_host[WIDE];
    mpz_class value;

    VFL_TRY(on_device.reserve(words, err));
    for (size_t k = 0; k < CHECKS; k++) {
        const size_t item = k * (count - 1) / (CHECKS - 1);

        VFL_TRY(ring.write(on_device.get(), results.from(item), 1, err));
        VFL_TRY(on_device.download(on_host, words, err));
        vfl_number_read(value.get_mpz_t(), on_host, words);
        if (value != expected(item))
            return vfl_fail(err, VFL_ENUMERIC, "result %zu differs from GMP's", item);
    }
    return VFL_OK;
}

template <class Work> vfl_status report(const char *what, double units, Work work, vfl_error *err)
{
    double rates[REPEATS];

    for (double &rate : rates) {
        const double start = vfl_now();

        VFL_TRY(work());
        VFL_CUDA(cudaDeviceSynchronize());
        rate = 1e-6 * units / (vfl_now() - start);
    }
    std::sort(rates, rates + REPEATS);
    printf("  %-32s %10.3f %10.3f %10.3f\n", what, rates[0], rates[REPEATS / 2],
           rates[REPEATS - 1]);
    return VFL_OK;
}

vfl_status measure_runs(Ring &ring, const mpz_class &modulus, const std::vector<mpz_class> &values,
                        uint32_t products, vfl_error *err)
{
    const uint32_t length = products + 1;
    const size_t count = 60 * ring.wave();
    std::vector<uint32_t> sources(count * length);
    std::vector<Run> runs(count);
    std::minstd_rand random;
    DeviceArray<uint32_t> device_sources;
    DeviceArray<Run> device_runs;
    DeviceArray<uint4> storage;
    Slots slots;

    for (uint32_t &source : sources)
        source = uint32_t(random() % TABLE);
    for (uint32_t i = 0; i < count; i++)
        runs[i] = {i * length, length, uint32_t(TABLE + i)};
    VFL_TRY(device_sources.upload(sources.data(), sources.size(), err));
    VFL_TRY(device_runs.upload(runs.data(), count, err));
    VFL_TRY(ring.reserve(slots, storage, TABLE + count, err));
    VFL_TRY(fill(ring, slots, TABLE, values, err));

    const auto work = [&] {
        return ring.gather(Runs{slots, device_runs.get(), device_sources.get()}, count, err);
    };
    const auto expected = [&](size_t item) {
        mpz_class product = 1;

        for (size_t k = 0; k < length; k++)
            product = product * values[sources[item * length + k] % DISTINCT] % modulus;
        return product;
    };
    char what[64];

    VFL_TRY(work());
    VFL_TRY(check(ring, slots.from(TABLE), count, WIDE, expected, err));
    snprintf(what, sizeof what, "products mod n^2, %u to a run", products);
    return report(what, double(count) * products, work, err);
}

vfl_status measure_powers(Ring &ring, const mpz_class &p, const std::vector<mpz_class> &values,
                          vfl_error *err)
{
    const size_t count = 4 * ring.wave();
    const mpz_class exponent = p - 1, modulus = p * p;
    DeviceArray<uint64_t> words;
    DeviceArray<uint4> storage;
    Slots slots;

    VFL_TRY(upload_integers(words, {exponent}, WORDS / 2, err));
    VFL_TRY(ring.reserve(slots, storage, 2 * count, err));
    VFL_TRY(fill(ring, slots, count, values, err));

    const auto work = [&] {
        return ring.power(slots.from(count), slots, {words.get(), 0, KEY_BITS / 2}, count, err);
    };
    const auto expected = [&](size_t item) {
        mpz_class power;

        mpz_powm(power.get_mpz_t(), values[item % DISTINCT].get_mpz_t(), exponent.get_mpz_t(),
                 modulus.get_mpz_t());
        return power;
    };

    VFL_TRY(work());
    VFL_TRY(check(ring, slots.from(count), count, WORDS, expected, err));
    return report("powers mod p^2", double(count), work, err);
}

vfl_status measure_engine(const char *name, OpenRing *engine, const vfl_private_key *key,
                          vfl_error *err)
{
    const mpz_class n(key->pub.n), p(key->p);
    std::vector<mpz_class> values(DISTINCT);
    gmp_randclass random(gmp_randinit_default);
    std::unique_ptr<Ring> ring;

    for (mpz_class &value : values)
        value = random.get_z_range(n * n);
    printf("%s\n", name);
    VFL_TRY(engine(ring, n, {WORDS, WIDE}, err));
    for (uint32_t products : {64, 16, 4})
        VFL_TRY(measure_runs(*ring, n * n, values, products, err));
    VFL_TRY(engine(ring, p, {WORDS / 2, WIDE}, err));
    return measure_powers(*ring, p, values, err);
}

vfl_status measure(vfl_private_key **key, vfl_error *err)
{
    char hardware[256];

    VFL_TRY(vfl_crypto_start(err));
    VFL_TRY(vfl_gpu_runtime.start(hardware, sizeof hardware, 0, err));
    VFL_TRY(vfl_private_key_generate(key, KEY_BITS, err));
    printf("%s, %u-bit key\n", hardware, KEY_BITS);
    printf("%-34s %10s %10s %10s\n", "millions a second", "least", "median", "most");
    if (tensor_supports(mpz_class((*key)->pub.n)))
        VFL_TRY(measure_engine("tensor", open_tensor_ring, *key, err));
    return measure_engine("cuda", open_limb_ring, *key, err);
}

} // namespace

int main()
{
    vfl_private_key *key = nullptr;
    vfl_error err;
    const vfl_status status = measure(&key, &err);

    vfl_private_key_free(key);
    if (status != VFL_OK)
        fprintf(stderr, "products: %s\n", err.message);
    return status != VFL_OK;
}
