/* The IFMA engine: a point in each lane. The names of constants and variables are RFC 9496's, and
 * the curve's formulas are those of RFC 8032, section 5.1.4. */
#include "core/curve/ristretto8.h"

#ifdef __x86_64__

#include "core/curve/field8.h"

#include <sodium.h>

#define DIGITS 64 /* of a scalar, in base 16 */

static const uint64_t D[LIMBS] = {0x34dca135978a3, 0x1a8283b156ebd, 0x5e7a26001c029,
                                  0x739c663a03cbb, 0x52036cee2b6ff};
static const uint64_t SQRT_M1[LIMBS] = {0x61b274a0ea0b0, 0x0d5a5fc8f189d, 0x7ef5e9cbd0c60,
                                        0x78595a6804c9e, 0x2b8324804fc1d};
static const uint64_t SQRT_AD_MINUS_ONE[LIMBS] = {0x7f6a0497b2e1b, 0x1836f0a97afd2, 0x7d747f6be7638,
                                                  0x456079e7e6498, 0x376931bf2b834};
static const uint64_t INVSQRT_A_MINUS_D[LIMBS] = {0x0fdaa805d40ea, 0x2eb482e57d339, 0x007610274bc58,
                                                  0x6510b613dc8ff, 0x786c8905cfaff};

/* (x / z, y / z) on the curve, with t = x y / z. */
typedef struct {
    field x, y, z, t;
} point;

/* A point made ready for adding. */
typedef struct {
    field y_plus_x, y_minus_x, two_z, two_d_t;
} addend;

/* a^(2^n) b. */
IFMA static field square_then_multiply(field a, int n, field b)
{
    for (int i = 0; i < n; i++)
        a = square(a);
    return multiply(a, b);
}

/* a^((p - 5) / 8), which is a^(2^252 - 3). Each onesN is a^(2^N - 1). */
IFMA static field power_p58(field a)
{
    const field ones2 = square_then_multiply(a, 1, a);
    const field ones5 = square_then_multiply(square_then_multiply(ones2, 2, ones2), 1, a);
    const field ones10 = square_then_multiply(ones5, 5, ones5);
    const field ones25 = square_then_multiply(square_then_multiply(ones10, 10, ones10), 5, ones5);
    const field ones50 = square_then_multiply(ones25, 25, ones25);
    const field ones100 = square_then_multiply(ones50, 50, ones50);
    const field ones200 = square_then_multiply(ones100, 100, ones100);

    return square_then_multiply(square_then_multiply(ones200, 50, ones50), 2, a);
}

/* Whether u / v is a square. *root is its root if so, and that of SQRT_M1 u / v if not. */
IFMA static lanes sqrt_ratio_m1(field *root, field u, field v)
{
    const field v3 = multiply(square(v), v), v7 = multiply(square(v3), v);
    const field r = multiply(multiply(u, v3), power_p58(multiply(u, v7)));
    const field check = multiply(v, square(r));
    const lanes correct_sign = equal(check, u), flipped_sign = equal(check, negate(u));
    const lanes flipped_sign_i = equal(check, multiply(negate(u), constant(SQRT_M1)));

    *root = absolute(choose(flipped_sign | flipped_sign_i, multiply(r, constant(SQRT_M1)), r));
    return correct_sign | flipped_sign;
}

/* Which lanes of `s` stand for a point. */
IFMA static lanes decode(point *out, field s)
{
    const field ss = square(s), u1 = subtract(small(1), ss), u2 = add(small(1), ss);
    const field u2_sqr = square(u2);
    const field v = subtract(negate(multiply(constant(D), square(u1))), u2_sqr);
    field invsqrt;
    const lanes was_square = sqrt_ratio_m1(&invsqrt, small(1), multiply(v, u2_sqr));
    const field den_x = multiply(invsqrt, u2), den_y = multiply(multiply(invsqrt, den_x), v);

    out->x = absolute(multiply(add(s, s), den_x));
    out->y = multiply(u1, den_y);
    out->z = small(1);
    out->t = multiply(out->x, out->y);
    return same_limbs(s, canonical(s)) & ~is_negative(s) & was_square & ~is_negative(out->t) &
           ~equal(out->y, small(0));
}

IFMA static field encode(const point *p)
{
    const field u1 = multiply(add(p->z, p->y), subtract(p->z, p->y)), u2 = multiply(p->x, p->y);
    field invsqrt;

    sqrt_ratio_m1(&invsqrt, small(1), multiply(u1, square(u2)));
    const field den1 = multiply(invsqrt, u1), den2 = multiply(invsqrt, u2);
    const field z_inv = multiply(multiply(den1, den2), p->t);
    const lanes rotate = is_negative(multiply(p->t, z_inv));
    const field x = choose(rotate, multiply(p->y, constant(SQRT_M1)), p->x);
    const field y = choose(rotate, multiply(p->x, constant(SQRT_M1)), p->y);
    const field den_inv = choose(rotate, multiply(den1, constant(INVSQRT_A_MINUS_D)), den2);
    const field signed_y = choose(is_negative(multiply(x, z_inv)), negate(y), y);

    return absolute(multiply(den_inv, subtract(p->z, signed_y)));
}

/* From any number to a point. */
IFMA static point map(field t)
{
    const field one = small(1), minus_one = negate(one), d = constant(D);
    const field r = multiply(constant(SQRT_M1), square(t));
    const field u = multiply(add(r, one), subtract(one, square(d)));
    const field v = multiply(subtract(minus_one, multiply(r, d)), add(r, d));
    field s;
    const lanes was_square = sqrt_ratio_m1(&s, u, v);

    s = choose(was_square, s, negate(absolute(multiply(s, t))));
    const field c = choose(was_square, minus_one, r);
    const field n = subtract(multiply(multiply(c, subtract(r, one)), square(subtract(d, one))), v);
    const field w0 = multiply(add(s, s), v), w1 = multiply(n, constant(SQRT_AD_MINUS_ONE));
    const field w2 = subtract(one, square(s)), w3 = add(one, square(s));

    return (point){multiply(w0, w3), multiply(w2, w1), multiply(w1, w3), multiply(w0, w2)};
}

IFMA static addend addend_of(const point *p)
{
    return (addend){add(p->y, p->x), subtract(p->y, p->x), add(p->z, p->z),
                    multiply(add(p->t, p->t), constant(D))};
}

IFMA static void add_point(point *p, const addend *q)
{
    const field a = multiply(subtract(p->y, p->x), q->y_minus_x);
    const field b = multiply(add(p->y, p->x), q->y_plus_x);
    const field c = multiply(p->t, q->two_d_t), d = multiply(p->z, q->two_z);
    const field e = subtract(b, a), f = subtract(d, c), g = add(d, c), h = add(b, a);

    *p = (point){multiply(e, f), multiply(g, h), multiply(f, g), multiply(e, h)};
}

IFMA static void times_sixteen(point *p)
{
    for (int i = 0; i < 4; i++) {
        const field a = square(p->x), b = square(p->y), zz = square(p->z);
        const field h = add(a, b), e = subtract(h, square(add(p->x, p->y)));
        const field g = subtract(a, b), f = add(add(zz, zz), g);

        p->x = multiply(e, f);
        p->y = multiply(g, h);
        p->z = multiply(f, g);
        if (i == 3) /* doubling does not read t */
            p->t = multiply(e, h);
    }
}

/* digit times the point whose first eight multiples these are. Every entry is read. */
IFMA static addend look_up(const addend multiples[8], int64_t digit)
{
    const lanes digits = in_all_lanes((uint64_t)digit), negative = -(digits >> 63);
    const lanes magnitude = (digits ^ negative) - negative;
    addend found = {small(1), small(1), small(2), small(0)};

    for (uint64_t i = 0; i < 8; i++) {
        const lanes wanted = -(((magnitude ^ (i + 1)) - 1) >> 63);
        found.y_plus_x = choose(wanted, multiples[i].y_plus_x, found.y_plus_x);
        found.y_minus_x = choose(wanted, multiples[i].y_minus_x, found.y_minus_x);
        found.two_z = choose(wanted, multiples[i].two_z, found.two_z);
        found.two_d_t = choose(wanted, multiples[i].two_d_t, found.two_d_t);
    }
    return (addend){choose(negative, found.y_minus_x, found.y_plus_x),
                    choose(negative, found.y_plus_x, found.y_minus_x), found.two_z,
                    choose(negative, negate(found.two_d_t), found.two_d_t)};
}

/* Digits from -8 to 7. A scalar is below 2^253, so nothing is carried out of the last. */
static void signed_digits(int64_t digits[DIGITS], const vfl_scalar *scalar)
{
    int64_t carried = 0;

    for (int i = 0; i < DIGITS; i++) {
        const int64_t digit = (scalar->bytes[i / 2] >> 4 * (i % 2) & 15) + carried;
        carried = (digit + 8) >> 4;
        digits[i] = digit - 16 * carried;
    }
}

IFMA static void multiply_and_encode(vfl_curve_point *out, const vfl_scalar *scalar, point p)
{
    addend multiples[8];
    int64_t digits[DIGITS];

    multiples[0] = addend_of(&p);
    for (int i = 1; i < 8; i++) {
        add_point(&p, &multiples[0]);
        multiples[i] = addend_of(&p);
    }
    signed_digits(digits, scalar);
    p = (point){small(0), small(1), small(1), small(0)};
    for (int i = DIGITS - 1; i >= 0; i--) {
        const addend term = look_up(multiples, digits[i]);
        times_sixteen(&p);
        add_point(&p, &term);
    }
    sodium_memzero(digits, sizeof digits);
    to_bytes((uint8_t *)out, encode(&p));
}

IFMA static void multiply_hashes(vfl_curve_point *out, const vfl_scalar *scalar,
                                 const uint8_t *hashes)
{
    point sum = map(from_bytes(hashes, VFL_POINT_HASH_BYTES));
    const point second = map(from_bytes(hashes + VFL_POINT_HASH_BYTES / 2, VFL_POINT_HASH_BYTES));
    const addend term = addend_of(&second);

    add_point(&sum, &term);
    multiply_and_encode(out, scalar, sum);
}

IFMA static bool multiply_points(vfl_curve_point *points, const vfl_scalar *scalar)
{
    const field s = from_bytes((const uint8_t *)points, sizeof *points);
    point p;
    const lanes valid = decode(&p, s) & ~equal(s, small(0));

    for (int i = 0; i < VFL_POINTS_AT_ONCE; i++)
        if (valid[i] == 0 || points[i].bytes[31] >= 128)
            return false;
    multiply_and_encode(points, scalar, p);
    return true;
}

#endif

const vfl_ristretto8 *vfl_ristretto8_ifma(void)
{
#ifdef __x86_64__
    static const vfl_ristretto8 engine = {multiply_hashes, multiply_points};

    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512ifma"))
        return &engine;
#endif
    return NULL;
}
