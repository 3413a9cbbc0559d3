// Which arithmetic suits an exact dot product modulo a prime, on the CPU and on the GPU? Each
// method multiplies every row of one matrix by every row of another, so that operands come from
// cache, and is compared with GMP before its rate is printed. docs/studies.md discusses the table.
#include "tests/bench/dot_products_methods.cuh"

using namespace study;

namespace
{

constexpr int ROWS = 256;
constexpr int PAIRS = ROWS * ROWS;
constexpr int CPU_ROUNDS = 8, GPU_ROUNDS = 512; // the same work again, for a time worth measuring

// A CPU's vectors run along a row. A GPU's threads run across rows of the second matrix.
template <bool ACROSS> ANYWHERE constexpr int position(int plane, int row, int term)
{
    return plane * ROWS * TERMS + (ACROSS ? term * ROWS + row : row * TERMS + term);
}

// A row as the method sees it: stored in its own form, or converted from binary at each use.
template <class Method, bool CONVERTS, bool ACROSS> struct Row {
    using Stored = std::conditional_t<CONVERTS, uint64_t, typename Method::Word>;
    const Stored *matrix;
    int row;

    ANYWHERE typename Method::Word operator()(int term, int plane) const
    {
        const auto stored = [&](int i) { return matrix[position<ACROSS>(i, row, term)]; };

        if constexpr (CONVERTS)
            return Method::convert(stored, plane);
        else
            return stored(plane);
    }
};

template <class Method, bool CONVERTS, class Stored>
__global__ void dot_kernel(vfl_i128 *out, const __grid_constant__ Method method,
                           const Stored *__restrict__ a, const Stored *__restrict__ b)
{
    const int i = int(blockIdx.x), j = int(threadIdx.x);

    out[i * ROWS + j] =
        method.dot(Row<Method, CONVERTS, false>{a, i}, Row<Method, CONVERTS, true>{b, j});
}

// In thousands of millions of terms a second.
double rate(int rounds, double seconds)
{
    return 1e-9 * rounds * PAIRS * TERMS / seconds;
}

template <int LIMBS> class Study
{
  public:
    explicit Study(bool has_gpu) : has_gpu_(has_gpu), a_(random_matrix()), b_(random_matrix())
    {
    }

    void print()
    {
        printf("| %d | GMP | %.1f | | | |\n", Prime<LIMBS>::BITS, gmp_rate());
        print_method<Wide<LIMBS>>("Wide integers");
        print_method<Fp64<LIMBS>>("FP64 with FMA");
        print_method<Rns<LIMBS>>("RNS");
    }

  private:
    using Matrix = std::vector<vfl_u128>;

    // Row 0 is zeros, and row 1 holds the largest residue.
    static Matrix random_matrix()
    {
        static std::mt19937_64 generator;
        Matrix matrix(ROWS * TERMS);

        for (int i = TERMS; i < ROWS * TERMS; i++) {
            const vfl_u128 high = generator(), random = high << 64 | generator();

            matrix[i] = i < 2 * TERMS ? Prime<LIMBS>::VALUE - 1 : random % Prime<LIMBS>::VALUE;
        }
        return matrix;
    }

    static const mp_limb_t *gmp_limbs(const vfl_u128 &number)
    {
        return reinterpret_cast<const mp_limb_t *>(&number);
    }

    vfl_i128 gmp_dot(int i, int j) const
    {
        const vfl_u128 prime = Prime<LIMBS>::VALUE;
        mp_limb_t sum[2 * LIMBS] = {}, product[2 * LIMBS], quotient[LIMBS + 1], remainder[2] = {};

        for (int term = 0; term < TERMS; term++) {
            mpn_mul_n(product, gmp_limbs(a_[i * TERMS + term]), gmp_limbs(b_[j * TERMS + term]),
                      LIMBS);
            mpn_add_n(sum, sum, product, 2 * LIMBS);
        }
        mpn_tdiv_qr(quotient, remainder, 0, sum, 2 * LIMBS, gmp_limbs(prime), LIMBS);
        return vfl_i128(remainder[1]) << 64 | remainder[0];
    }

    template <class Dot> static double cpu_rate(std::vector<vfl_i128> &out, Dot dot)
    {
        const auto all_pairs = [&] {
#pragma omp parallel
            for (int round = 0; round < CPU_ROUNDS; round++)
#pragma omp for nowait schedule(static)
                for (int pair = 0; pair < PAIRS; pair++)
                    out[pair] = dot(pair / ROWS, pair % ROWS);
        };

        return rate(CPU_ROUNDS, cpu_seconds(all_pairs));
    }

    double gmp_rate()
    {
        return cpu_rate(expected_, [&](int i, int j) { return gmp_dot(i, j); });
    }

    template <class Form, bool ACROSS>
    static std::vector<typename Form::Word> lay_out(const Matrix &matrix)
    {
        std::vector<typename Form::Word> words(Form::PLANES * matrix.size());

        for (int i = 0; i < ROWS * TERMS; i++) {
            const uint64_t limbs[] = {uint64_t(matrix[i]) % (1ull << LIMB_BITS),
                                      uint64_t(matrix[i] >> LIMB_BITS)};

            for (int plane = 0; plane < Form::PLANES; plane++)
                words[position<ACROSS>(plane, i / TERMS, i % TERMS)] =
                    Form::convert(Binary{limbs}, plane);
        }
        return words;
    }

    struct Binary {
        const uint64_t *limbs;

        ANYWHERE uint64_t operator()(int i) const
        {
            return limbs[i];
        }
    };

    template <class Method, bool CONVERTS> void print_cpu(const char *name) const
    {
        using Form = std::conditional_t<CONVERTS, Wide<LIMBS>, Method>;
        using Along = Row<Method, CONVERTS, false>;
        const auto a = lay_out<Form, false>(a_), b = lay_out<Form, false>(b_);
        const Method method{};
        std::vector<vfl_i128> found(PAIRS);
        const double measured = cpu_rate(found, [&](int i, int j) {
            return method.dot(Along{a.data(), i}, Along{b.data(), j});
        });

        if (found != expected_) {
            fprintf(stderr, "\n%s differs from GMP on the CPU\n", name);
            exit(1);
        }
        printf(" %.1f |", measured);
    }

    template <class Method, bool CONVERTS> void print_gpu(const char *name) const
    {
        using Form = std::conditional_t<CONVERTS, Wide<LIMBS>, Method>;
        vfl::DeviceArray<typename Form::Word> a, b;
        vfl::DeviceArray<vfl_i128> out;
        const Method method{};

        if (!has_gpu_) {
            printf(" |");
            return;
        }
        upload(a, lay_out<Form, false>(a_));
        upload(b, lay_out<Form, true>(b_));
        must(out.reserve(PAIRS, &error));
        const double seconds = gpu_seconds([&] {
            dot_kernel<Method, CONVERTS>
                <<<dim3(ROWS, GPU_ROUNDS), ROWS>>>(out.get(), method, a.get(), b.get());
        });
        check(out, expected_, name);
        printf(" %.0f |", rate(GPU_ROUNDS, seconds));
    }

    template <class Method> void print_method(const char *name) const
    {
        printf("| %d | %s |", Prime<LIMBS>::BITS, name);
        print_cpu<Method, false>(name);
        print_cpu<Method, true>(name);
        print_gpu<Method, false>(name);
        print_gpu<Method, true>(name);
        printf("\n");
    }

    bool has_gpu_;
    Matrix a_, b_;
    std::vector<vfl_i128> expected_ = std::vector<vfl_i128>(PAIRS);
};

} // namespace

int main()
{
    const bool has_gpu = start();

    printf("\nThousands of millions of terms a second, in dot products of %d\n\n"
           "| Prime's bits | Method | CPU | CPU, converting | GPU | GPU, converting |\n"
           "|---|---|---|---|---|---|\n",
           TERMS);
    Study<1>(has_gpu).print();
    Study<2>(has_gpu).print();
    return 0;
}
