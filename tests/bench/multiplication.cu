// Which way of multiplying big integers suits a GPU, at which size? Every result is compared with
// GMP's before its time is printed. docs/studies.md discusses the tables.
#include "tests/bench/multiplication_fast.cuh"

using namespace study;

namespace
{

using Limbs = std::vector<Limb>;

constexpr unsigned BATCH_LIMBS = 1 << 24; // of each operand, whatever the numbers' length
constexpr unsigned MOST_BITS = 262144, MOST_BITS_A_THREAD = 32768;

Limbs random_limbs(size_t count)
{
    static std::mt19937 generator;
    Limbs limbs(count);

    std::generate(limbs.begin(), limbs.end(), std::ref(generator));
    return limbs;
}

mp_limb_t *gmp_limbs(Limbs &limbs, size_t at)
{
    return reinterpret_cast<mp_limb_t *>(&limbs[at]);
}

struct Operands {
    Limbs a = random_limbs(BATCH_LIMBS), b = random_limbs(BATCH_LIMBS);
    Limbs expected = Limbs(2 * BATCH_LIMBS);
    vfl::DeviceArray<Limb> gpu_a, gpu_b, gpu_out;

    // The first numbers pair off zero, the longest carries and the FFT's largest digits.
    void add_edge_cases(unsigned limbs)
    {
        constexpr Limb patterns[] = {0, 0xffffffff, 0x7fff7fff, 0x80008000};

        for (unsigned i = 0; i < 16; i++) {
            std::fill_n(&a[i * limbs], limbs, patterns[i / 4]);
            std::fill_n(&b[i * limbs], limbs, patterns[i % 4]);
        }
        upload(gpu_a, a);
        upload(gpu_b, b);
    }

    void multiply_with_gmp(unsigned limbs)
    {
#pragma omp parallel for
        for (size_t at = 0; at < BATCH_LIMBS; at += limbs)
            mpn_mul_n(gmp_limbs(expected, 2 * at), gmp_limbs(a, at), gmp_limbs(b, at),
                      limbs * LIMB_BITS / GMP_LIMB_BITS);
    }
};

void print_products(Operands &operands, Karatsuba &karatsuba, unsigned bits)
{
    const unsigned limbs = bits / LIMB_BITS, count = BATCH_LIMBS / limbs;

    operands.add_edge_cases(limbs);
    const Products job = {operands.gpu_out.get(), operands.gpu_a.get(), operands.gpu_b.get(), limbs,
                          count};
    const auto nanoseconds = [&](const char *method, auto launch) {
        const double seconds = gpu_seconds(launch);

        check(operands.gpu_out, operands.expected, method);
        return 1e9 * seconds / count;
    };

    printf("| %u | %.1f |", bits,
           1e9 * cpu_seconds([&] { operands.multiply_with_gmp(limbs); }) / count);
    if (bits <= MOST_BITS_A_THREAD)
        printf(" %.2f", nanoseconds("A thread a number", [&] { thread_a_number(job); }));
    printf(" | %.2f |", nanoseconds("Cooperative schoolbook", [&] { cooperative(job); }));

    std::pair<double, unsigned> best = {INFINITY, 0};
    for (unsigned depth = 1; depth <= Karatsuba::MAX_DEPTH && limbs >> depth >= WARP; depth++)
        best = std::min(best,
                        {nanoseconds("Karatsuba", [&] { karatsuba.multiply(job, depth); }), depth});
    if (best.second > 0)
        printf(" %.2f (%u)", best.first, best.second);

    Fft fft(limbs, count);
    require(fft.error_bound() < 0.5, "the FFT's digits are too wide for this length");
    printf(" | %.2f |", nanoseconds("The FFT", [&] { fft.multiply(job); }));
    printf(" %.1e | %.1e |\n", fft.error_bound(), double(fft.error_seen()));
    require(fft.error_seen() <= fft.error_bound(), "cuFFT rounds worse than the bound");
}

void study_products()
{
    Operands operands;
    Karatsuba karatsuba;

    must(operands.gpu_out.reserve(2 * BATCH_LIMBS, &error));
    printf("\nNanoseconds a product\n\n"
           "| Bits | GMP | A thread a number | Cooperative | Karatsuba (levels) | cuFFT "
           "| Its error bound | Error seen |\n|---|---|---|---|---|---|---|---|\n");
    for (unsigned bits = 1024; bits <= MOST_BITS; bits *= 2)
        print_products(operands, karatsuba, bits);
}

// A view of limbs as a GMP integer.
struct Integer {
    mpz_t value;

    Integer(Limbs &from, size_t at, unsigned limbs)
    {
        mpz_roinit_n(value, gmp_limbs(from, at), limbs * LIMB_BITS / GMP_LIMB_BITS);
    }
};

// out = base^exponent mod modulus, where `out` starts as zeros.
void gmp_power(Limb *out, mpz_srcptr base, mpz_srcptr exponent, mpz_srcptr modulus)
{
    mpz_t power;

    mpz_init(power);
    mpz_powm(power, base, exponent, modulus);
    mpz_export(out, nullptr, -1, sizeof(Limb), 0, 0, power);
    mpz_clear(power);
}

// Windows of four bits, from the top. The exponent's top window is not zero.
std::vector<PowerStep> power_steps(const Limbs &exponent)
{
    const auto window = [&](size_t i) { return uint8_t(exponent[i / 8] >> 4 * (i % 8) & 15); };
    const size_t top = 8 * exponent.size() - 1;
    std::vector<PowerStep> steps = {{SLOT_R_SQUARED, 1}};

    for (uint8_t power = 2; power < 16; power++)
        steps.push_back({1, power});
    require(window(top) == 15, "the exponent must begin with the table's last power");
    for (size_t i = top; i-- > 0;) {
        for (int square = 0; square < 4; square++)
            steps.push_back({steps.back().target, SLOT_LATEST});
        if (window(i) != 0)
            steps.push_back({window(i), SLOT_LATEST});
    }
    steps.push_back({SLOT_ONE, SLOT_LATEST});
    return steps;
}

class PowerStudy
{
  public:
    explicit PowerStudy(unsigned limbs)
        : limbs_(limbs), modulus_(random_limbs(limbs)), exponent_(random_limbs(limbs)),
          bases_(random_limbs((1 << 21) / limbs)), expected_(bases_.size())
    {
        modulus_.front() |= 1;
        modulus_.back() = modulus_.back() >> 2 | 1 << 29;
        exponent_.back() |= 0xf0000000;
        for (size_t top = limbs - 1; top < bases_.size(); top += limbs)
            bases_[top] >>= 3;
    }

    double gmp_rate()
    {
        const Integer modulus(modulus_, 0, limbs_), exponent(exponent_, 0, limbs_);

        return double(bases_.size() / limbs_) / cpu_seconds([&] {
#pragma omp parallel for
                   for (size_t at = 0; at < bases_.size(); at += limbs_)
                       gmp_power(&expected_[at], Integer(bases_, at, limbs_).value, exponent.value,
                                 modulus.value);
               });
    }

    // The GPU needs more bases than GMP has time for, so it gets the same ones over and over.
    template <unsigned LIMBS, unsigned LANES> double gpu_rate()
    {
        const unsigned blocks = unsigned(vfl::card().multiProcessorCount) * (LANES == 1 ? 2 : 4);
        const size_t count = blocks * BLOCK / LANES;
        const std::vector<PowerStep> steps = power_steps(exponent_);
        vfl::DeviceArray<Limb> out, bases, modulus, r_squared;
        vfl::DeviceArray<PowerStep> gpu_steps;

        must(out.reserve(count * limbs_, &error));
        upload(bases, repeated(bases_, count));
        upload(modulus, modulus_);
        upload(r_squared, montgomery_square());
        upload(gpu_steps, steps);
        const Powers job = {out.get(),        bases.get(),     modulus.get(),
                            r_squared.get(),  gpu_steps.get(), unsigned(steps.size()),
                            negated_inverse()};
        const double seconds = gpu_seconds([&] { powers<LIMBS, LANES><<<blocks, BLOCK>>>(job); });
        check(out, repeated(expected_, count), "A power");
        return double(count) / seconds;
    }

  private:
    Limbs repeated(const Limbs &numbers, size_t count) const
    {
        Limbs all(count * limbs_);

        for (size_t i = 0; i < all.size(); i++)
            all[i] = numbers[i % numbers.size()];
        return all;
    }

    Limbs montgomery_square()
    {
        Limbs square(limbs_), two = {2, 0}, exponent = {2 * limbs_ * LIMB_BITS, 0};

        gmp_power(square.data(), Integer(two, 0, 2).value, Integer(exponent, 0, 2).value,
                  Integer(modulus_, 0, limbs_).value);
        return square;
    }

    // Newton's iteration doubles the correct bits, from three.
    Limb negated_inverse() const
    {
        Limb inverse = modulus_[0];

        for (int i = 0; i < 4; i++)
            inverse *= 2 - modulus_[0] * inverse;
        return -inverse;
    }

    unsigned limbs_;
    Limbs modulus_, exponent_, bases_, expected_;
};

template <unsigned BITS> void print_powers()
{
    constexpr unsigned LIMBS = BITS / LIMB_BITS;
    PowerStudy study(LIMBS);
    const double gmp = study.gmp_rate(), shared = study.gpu_rate<16, LIMBS / 16>();

    printf("| %u | %.1f |", BITS, gmp / 1e3);
    if constexpr (3 * LIMBS < 255) // a thread's registers hold the value, the modulus and the sum
        printf(" %.1f", study.gpu_rate<LIMBS, 1>() / 1e3);
    printf(" | %.1f | %.0f |\n", shared / 1e3, shared / gmp);
}

} // namespace

int main()
{
    require(start(), "This study needs a GPU.");
    study_products();
    printf("\nThousands of modular powers a second\n\n"
           "| Bits | GMP | A thread a number | Cooperative | Cooperative over GMP |\n"
           "|---|---|---|---|---|\n");
    print_powers<1024>();
    print_powers<2048>();
    print_powers<4096>();
    return 0;
}
