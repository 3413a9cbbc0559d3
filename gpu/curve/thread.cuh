// What one GPU thread does with one id or one point. Like field.cuh, it is also C.
// Include core/curve/blind.h first.
#pragma once

#include "gpu/curve/hash.cuh"

#include "core/curve/formulas.inc"

// A field's limbs, once canonical, lie in memory as the 32 bytes of an encoded point.
FORMULA field blind_id(const vfl_scalar *scalar, const char *id)
{
    uint64_t h[8];

    hash_id(h, id);
    const point p = hash_to_point(number(h[0], h[1], h[2], h[3]), number(h[4], h[5], h[6], h[7]));
    return canonical(multiply_and_encode(scalar, p));
}

// Multiply an encoded point in place. False if it was no point, or the identity. A set top bit
// makes it at least p, which decoding refuses.
FORMULA bool blind_point(const vfl_scalar *scalar, field *encoded)
{
    point p;
    const lanes valid = decode(&p, *encoded);

    *encoded = canonical(multiply_and_encode(scalar, p));
    return valid != 0;
}
