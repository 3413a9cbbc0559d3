/* The transforms on a vector unit. The including engine defines the types `lanes`, `factor` and
 * `modulus`, and these steps:
 *
 *     enter, leave     between residues and its working form, which is not fully reduced
 *     repeat           some consecutive twiddles, repeated to fill the lanes
 *     times            by a factor
 *     split, merge     the forward and the inverse butterfly; they may put off a reduction when
 *                      `tidy` is false, which it never is more than twice in a row
 *     zip, unzip       interleave the lanes of two vectors, and undo that
 *
 * Two stages share each trip through memory. The stages within a pair of vectors interleave them,
 * which brings the next stage's partners into the same lane. */

#define N VFL_LATTICE_DEGREE
#define VECTORS (N / LANES)
#define PAIRS (VECTORS / 2)
#define ODD_STAGE (LANES == 8) /* whether the stages across pairs are odd in number */

INLINE void split_twice(lanes *x, const vfl_lattice_twiddles *table, size_t blocks, modulus m,
                        bool entering)
{
    const size_t gap = VECTORS / 4 / blocks;

    for (size_t k = blocks; k < 2 * blocks; k++, x += 4 * gap) {
        const factor outer = repeat(table, k, 1);
        const factor left = repeat(table, 2 * k, 1), right = repeat(table, 2 * k + 1, 1);
        for (size_t i = 0; i < gap; i++) {
            lanes a = x[i], b = x[i + gap], c = x[i + 2 * gap], d = x[i + 3 * gap];
            if (entering)
                a = enter(a), b = enter(b), c = enter(c), d = enter(d);
            split(&a, &c, outer, m, true);
            split(&b, &d, outer, m, true);
            split(&a, &b, left, m, false);
            split(&c, &d, right, m, false);
            x[i] = a, x[i + gap] = b, x[i + 2 * gap] = c, x[i + 3 * gap] = d;
        }
    }
}

INLINE void merge_twice(lanes *x, const vfl_lattice_twiddles *table, size_t blocks, modulus m)
{
    const size_t gap = VECTORS / 4 / blocks;

    for (size_t k = blocks; k < 2 * blocks; k++, x += 4 * gap) {
        const factor outer = repeat(table, k, 1);
        const factor left = repeat(table, 2 * k, 1), right = repeat(table, 2 * k + 1, 1);
        for (size_t i = 0; i < gap; i++) {
            lanes a = x[i], b = x[i + gap], c = x[i + 2 * gap], d = x[i + 3 * gap];
            merge(&a, &b, left, m, false);
            merge(&c, &d, right, m, false);
            merge(&a, &c, outer, m, true);
            merge(&b, &d, outer, m, true);
            x[i] = a, x[i + gap] = b, x[i + 2 * gap] = c, x[i + 3 * gap] = d;
        }
    }
}

/* The last stages work on two pairs at once, whose chains of products overlap. */
KERNEL void forward(const vfl_lattice_prime *prime, uint64_t *residues)
{
    const vfl_lattice_twiddles *table = &prime->forward;
    const modulus m = modulus_of(prime);
    lanes *x = (lanes *)residues;

    split_twice(x, table, 1, m, true);
    for (size_t blocks = 4; 4 * blocks <= PAIRS; blocks *= 4)
        split_twice(x, table, blocks, m, false);
    for (size_t k = PAIRS; k < 2 * PAIRS; k += 2, x += 4) {
        lanes a = x[0], b = x[1], c = x[2], d = x[3];
        if (ODD_STAGE) {
            split(&a, &c, repeat(table, k / 2, 1), m, true);
            split(&b, &d, repeat(table, k / 2, 1), m, true);
        }
#pragma GCC unroll 4
        for (size_t count = 1; count <= LANES; count *= 2) {
            split(&a, &b, repeat(table, k * count, count), m, count == 1);
            split(&c, &d, repeat(table, (k + 1) * count, count), m, count == 1);
            zip(&a, &b);
            zip(&c, &d);
        }
        x[0] = leave(a, m), x[1] = leave(b, m), x[2] = leave(c, m), x[3] = leave(d, m);
    }
}

KERNEL void inverse(const vfl_lattice_prime *prime, uint64_t *residues)
{
    const vfl_lattice_twiddles *table = &prime->inverse;
    const modulus m = modulus_of(prime);
    const factor scale = spread(prepare(prime->inverse_degree, prime->p));
    lanes *x = (lanes *)residues;

    for (size_t k = PAIRS; k < 2 * PAIRS; k += 2, x += 4) {
        lanes a = enter(x[0]), b = enter(x[1]), c = enter(x[2]), d = enter(x[3]);
#pragma GCC unroll 4
        for (size_t count = LANES; count > 0; count /= 2) {
            unzip(&a, &b);
            unzip(&c, &d);
            merge(&a, &b, repeat(table, k * count, count), m, count != 2);
            merge(&c, &d, repeat(table, (k + 1) * count, count), m, count != 2);
        }
        if (ODD_STAGE) {
            merge(&a, &c, repeat(table, k / 2, 1), m, true);
            merge(&b, &d, repeat(table, k / 2, 1), m, true);
        }
        x[0] = a, x[1] = b, x[2] = c, x[3] = d;
    }
    x = (lanes *)residues;
    for (size_t blocks = PAIRS / (ODD_STAGE ? 8 : 4); blocks > 0; blocks /= 4)
        merge_twice(x, table, blocks, m);
    for (size_t i = 0; i < VECTORS; i++)
        x[i] = leave(times(x[i], scale, m), m);
}

KERNEL void scale_add(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                      uint64_t multiplier)
{
    const modulus m = modulus_of(prime);
    const factor w = spread(prepare(multiplier, prime->p));
    lanes *out = (lanes *)sum;

    for (size_t i = 0; i < VECTORS; i++)
        out[i] = leave(enter(out[i]) + times(enter(((const lanes *)a)[i]), w, m), m);
}

KERNEL void multiply_add(const vfl_lattice_prime *prime, uint64_t *sum, const uint64_t *a,
                         const uint64_t *b)
{
    const modulus m = modulus_of(prime);
    lanes *out = (lanes *)sum;

    for (size_t i = 0; i < VECTORS; i++) {
        const lanes more = product(enter(((const lanes *)a)[i]), enter(((const lanes *)b)[i]), m);
        out[i] = leave(enter(out[i]) + more, m);
    }
}

KERNEL void lift(const vfl_lattice_prime *prime, uint64_t *out, const double *numbers, double scale)
{
    typedef double reals __attribute__((vector_size(8 * LANES), may_alias));
    typedef int64_t integers __attribute__((vector_size(8 * LANES), may_alias));
    const int64_t p = (int64_t)prime->p;

    for (size_t i = 0; i < VECTORS; i++) {
        const reals rounded = ((const reals *)numbers)[i] * scale + VFL_LATTICE_ROUNDER;
        const integers whole = (integers)rounded - (int64_t)VFL_LATTICE_ROUNDER_BITS;
        ((integers *)out)[i] = whole + ((whole < 0) & p);
    }
}

static const vfl_lattice_engine engine = {.name = ENGINE_NAME,
                                          .prepare = prepare,
                                          .forward = forward,
                                          .inverse = inverse,
                                          .multiply_add = multiply_add,
                                          .scale_add = scale_add,
                                          .lift = lift};
