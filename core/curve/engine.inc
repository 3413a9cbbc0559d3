/* The two operations of ristretto8.h, for the vector field that was included before this. */
#include <string.h>

FIELD_INLINE field number(uint64_t w0, uint64_t w1, uint64_t w2, uint64_t w3)
{
    return from_words(in_all_lanes(w0), in_all_lanes(w1), in_all_lanes(w2), in_all_lanes(w3));
}

FIELD_INLINE field small(uint32_t value)
{
    return number(value, 0, 0, 0);
}

#include "core/curve/formulas.inc"

/* Little-endian numbers of 32 bytes, `stride` bytes apart, each without its top bit. */
FORMULA field from_bytes(const uint8_t *bytes, size_t stride)
{
    lanes word[4] = {0};

    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t i = 0; i < 4; i++) {
            uint64_t value = 0;
            memcpy(&value, bytes + lane * stride + 8 * i, sizeof value);
            word[i][lane] = value;
        }
    return from_words(word[0], word[1], word[2], word[3]);
}

SUBROUTINE void write_products(vfl_curve_point *out, const vfl_scalar *scalar, point p)
{
    lanes word[4];

    to_words(word, canonical(multiply_and_encode(scalar, p)));
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t i = 0; i < 4; i++) {
            const uint64_t value = word[i][lane];
            memcpy(out[lane].bytes + 8 * i, &value, sizeof value);
        }
}

SUBROUTINE void multiply_hashes(vfl_curve_point *out, const vfl_scalar *scalar,
                                const uint8_t *hashes)
{
    const size_t width = VFL_POINT_HASH_BYTES;

    for (size_t first = 0; first < VFL_POINTS_AT_ONCE; first += LANES)
        write_products(out + first, scalar,
                       hash_to_point(from_bytes(hashes + first * width, width),
                                     from_bytes(hashes + first * width + width / 2, width)));
}

SUBROUTINE bool multiply_points(vfl_curve_point *points, const vfl_scalar *scalar)
{
    for (size_t first = 0; first < VFL_POINTS_AT_ONCE; first += LANES) {
        point p;
        const lanes valid =
            decode(&p, from_bytes((const uint8_t *)(points + first), sizeof *points));

        for (size_t lane = 0; lane < LANES; lane++)
            if (valid[lane] == 0 || points[first + lane].bytes[31] >= 128)
                return false;
        write_products(points + first, scalar, p);
    }
    return true;
}
