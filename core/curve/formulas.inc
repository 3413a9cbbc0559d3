/* ristretto255 times a secret scalar, written once for the AVX2, AVX-512 and CUDA fields. The names
 * of constants and variables are RFC 9496's, and the curve's formulas are those of RFC 8032,
 * section 5.1.4. Nothing branches on a point or on the scalar, or indexes by either.
 *
 * Include a field first: field4.h, field8.h or gpu/curve/field.cuh. Each of its operations accepts
 * whatever another returns, so the ranges stated there hold for every value here. It also defines
 * WINDOW_BITS, the width of the scalar's digits; FORMULA and SUBROUTINE, which begin a function
 * that may be inlined and one that is better called; and ROLLED and UNROLLED, for loops. */

#define DIGITS ((253 + WINDOW_BITS) / WINDOW_BITS) /* they span a scalar and a zero above it */
#define MULTIPLES (1 << (WINDOW_BITS - 1))

#define D number(0x75eb4dca135978a3, 0x00700a4d4141d8ab, 0x8cc740797779e898, 0x52036cee2b6ffe73)
#define SQRT_M1                                                                                    \
    number(0xc4ee1b274a0ea0b0, 0x2f431806ad2fe478, 0x2b4d00993dfbd7a7, 0x2b8324804fc1df0b)
#define SQRT_AD_MINUS_ONE                                                                          \
    number(0x7e97f6a0497b2e1b, 0xaf9d8e0c1b7854bd, 0x0f3cfcc931f5d1fd, 0x376931bf2b8348ac)
#define INVSQRT_A_MINUS_D                                                                          \
    number(0x99c8fdaa805d40ea, 0x9d2f16175a4172be, 0x16c27b91fe01d840, 0x786c8905cfaffca2)

/* (x / z, y / z) on the curve, with t = x y / z. */
typedef struct {
    field x, y, z, t;
} point;

/* A point made ready for adding. */
typedef struct {
    field y_plus_x, y_minus_x, two_z, two_d_t;
} addend;

FORMULA field negate(field a)
{
    return subtract(small(0), a);
}

FORMULA lanes equal(field a, field b)
{
    return same_limbs(canonical(a), canonical(b));
}

/* Odd numbers count as negative. */
FORMULA lanes is_negative(field a)
{
    return -(canonical(a).limb[0] & 1);
}

FORMULA field absolute(field a)
{
    return choose(is_negative(a), negate(a), a);
}

/* a^(2^n) b. */
SUBROUTINE field square_then_multiply(field a, int n, field b)
{
    ROLLED
    for (int i = 0; i < n; i++)
        a = square(a);
    return multiply(a, b);
}

/* a^((p - 5) / 8), which is a^(2^252 - 3). Each onesN is a^(2^N - 1). */
FORMULA field power_p58(field a)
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
SUBROUTINE lanes sqrt_ratio_m1(field *root, field u, field v)
{
    const field v3 = multiply(square(v), v), v7 = multiply(square(v3), v);
    const field r = multiply(multiply(u, v3), power_p58(multiply(u, v7)));
    const field check = multiply(v, square(r));
    const lanes correct_sign = equal(check, u), flipped_sign = equal(check, negate(u));
    const lanes flipped_sign_i = equal(check, multiply(negate(u), SQRT_M1));

    *root = absolute(choose(flipped_sign | flipped_sign_i, multiply(r, SQRT_M1), r));
    return correct_sign | flipped_sign;
}

/* Whether `s` encodes a point other than the identity. */
FORMULA lanes decode(point *out, field s)
{
    const field ss = square(s), u1 = subtract(small(1), ss), u2 = add(small(1), ss);
    const field u2_sqr = square(u2);
    const field v = subtract(negate(multiply(D, square(u1))), u2_sqr);
    field invsqrt;
    const lanes was_square = sqrt_ratio_m1(&invsqrt, small(1), multiply(v, u2_sqr));
    const field den_x = multiply(invsqrt, u2), den_y = multiply(multiply(invsqrt, den_x), v);

    out->x = absolute(multiply(add(s, s), den_x));
    out->y = multiply(u1, den_y);
    out->z = small(1);
    out->t = multiply(out->x, out->y);
    return same_limbs(s, canonical(s)) & ~is_negative(s) & was_square & ~is_negative(out->t) &
           ~equal(out->y, small(0)) & ~equal(s, small(0));
}

FORMULA field encode(const point *p)
{
    const field u1 = multiply(add(p->z, p->y), subtract(p->z, p->y)), u2 = multiply(p->x, p->y);
    field invsqrt;

    sqrt_ratio_m1(&invsqrt, small(1), multiply(u1, square(u2)));
    const field den1 = multiply(invsqrt, u1), den2 = multiply(invsqrt, u2);
    const field z_inv = multiply(multiply(den1, den2), p->t);
    const lanes rotate = is_negative(multiply(p->t, z_inv));
    const field x = choose(rotate, multiply(p->y, SQRT_M1), p->x);
    const field y = choose(rotate, multiply(p->x, SQRT_M1), p->y);
    const field den_inv = choose(rotate, multiply(den1, INVSQRT_A_MINUS_D), den2);
    const field signed_y = choose(is_negative(multiply(x, z_inv)), negate(y), y);

    return absolute(multiply(den_inv, subtract(p->z, signed_y)));
}

/* From any number to a point. */
SUBROUTINE point map(field t)
{
    const field one = small(1), minus_one = negate(one), d = D;
    const field r = multiply(SQRT_M1, square(t));
    const field u = multiply(add(r, one), subtract(one, square(d)));
    const field v = multiply(subtract(minus_one, multiply(r, d)), add(r, d));
    field s;
    const lanes was_square = sqrt_ratio_m1(&s, u, v);

    s = choose(was_square, s, negate(absolute(multiply(s, t))));
    const field c = choose(was_square, minus_one, r);
    const field n = subtract(multiply(multiply(c, subtract(r, one)), square(subtract(d, one))), v);
    const field w0 = multiply(add(s, s), v), w1 = multiply(n, SQRT_AD_MINUS_ONE);
    const field w2 = subtract(one, square(s)), w3 = add(one, square(s));

    return (point){multiply(w0, w3), multiply(w2, w1), multiply(w1, w3), multiply(w0, w2)};
}

FORMULA addend addend_of(const point *p)
{
    return (addend){add(p->y, p->x), subtract(p->y, p->x), add(p->z, p->z),
                    multiply(add(p->t, p->t), D)};
}

FORMULA void add_point(point *p, const addend *q)
{
    const field a = multiply(subtract(p->y, p->x), q->y_minus_x);
    const field b = multiply(add(p->y, p->x), q->y_plus_x);
    const field c = multiply(p->t, q->two_d_t), d = multiply(p->z, q->two_z);
    const field e = subtract(b, a), f = subtract(d, c), g = add(d, c), h = add(b, a);

    *p = (point){multiply(e, f), multiply(g, h), multiply(f, g), multiply(e, h)};
}

/* The point for a hash whose halves, without their top bits, are `low` and `high`. */
FORMULA point hash_to_point(field low, field high)
{
    point sum = map(low);
    const point second = map(high);
    const addend term = addend_of(&second);

    add_point(&sum, &term);
    return sum;
}

/* Double a point WINDOW_BITS times. Doubling does not read t, so that is computed once. */
FORMULA void shift_point(point *p)
{
    field e = p->t, h = p->t;

    ROLLED
    for (int i = 0; i < WINDOW_BITS; i++) {
        const field a = square(p->x), b = square(p->y), zz = square(p->z);
        const field g = subtract(a, b), f = add(add(zz, zz), g);

        h = add(a, b);
        e = subtract(h, square(add(p->x, p->y)));
        p->x = multiply(e, f);
        p->y = multiply(g, h);
        p->z = multiply(f, g);
    }
    p->t = multiply(e, h);
}

FORMULA uint32_t bit_of(const vfl_scalar *scalar, int place)
{
    return place < 0 ? 0 : (uint32_t)scalar->bytes[place / 8] >> place % 8 & 1;
}

/* A digit of the scalar in Booth's recoding, from -MULTIPLES to MULTIPLES, as two's complement. Its
 * top bit counts as negative, and the digit above makes up for that. */
FORMULA uint32_t digit_of(const vfl_scalar *scalar, int digit)
{
    const int first = digit * WINDOW_BITS;
    uint32_t value =
        bit_of(scalar, first - 1) - MULTIPLES * bit_of(scalar, first + WINDOW_BITS - 1);

    for (int i = 0; i < WINDOW_BITS - 1; i++)
        value += bit_of(scalar, first + i) << i;
    return value;
}

/* A digit times the point whose first multiples these are. Every entry is read. */
FORMULA addend look_up(const addend multiples[MULTIPLES], uint32_t digit)
{
    const uint32_t sign = digit >> 31, magnitude = (digit ^ -sign) + sign;
    const lanes negative = condition_of(sign);
    addend found = {small(1), small(1), small(2), small(0)};

    ROLLED
    for (uint32_t i = 0; i < MULTIPLES; i++) {
        const lanes wanted = condition_of(((magnitude ^ (i + 1)) - 1) >> 31);
        found.y_plus_x = choose(wanted, multiples[i].y_plus_x, found.y_plus_x);
        found.y_minus_x = choose(wanted, multiples[i].y_minus_x, found.y_minus_x);
        found.two_z = choose(wanted, multiples[i].two_z, found.two_z);
        found.two_d_t = choose(wanted, multiples[i].two_d_t, found.two_d_t);
    }
    return (addend){choose(negative, found.y_minus_x, found.y_plus_x),
                    choose(negative, found.y_plus_x, found.y_minus_x), found.two_z,
                    choose(negative, negate(found.two_d_t), found.two_d_t)};
}

/* The encoding of a scalar, which is below 2^253, times a point. */
FORMULA field multiply_and_encode(const vfl_scalar *scalar, point p)
{
    addend multiples[MULTIPLES];

    multiples[0] = addend_of(&p);
    ROLLED
    for (int i = 1; i < MULTIPLES; i++) {
        add_point(&p, &multiples[0]);
        multiples[i] = addend_of(&p);
    }
    p = (point){small(0), small(1), small(1), small(0)};
    ROLLED
    for (int i = DIGITS - 1; i >= 0; i--) {
        if (i < DIGITS - 1)
            shift_point(&p);
        const addend term = look_up(multiples, digit_of(scalar, i));
        add_point(&p, &term);
    }
    return encode(&p);
}
