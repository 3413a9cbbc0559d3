#include "core/match/code.h"

#define DIGIT_BITS 5
#define MODULUS 0x25 /* x^5 + x^2 + 1 */
#define POINTS 28

static unsigned times(unsigned a, unsigned b)
{
    unsigned product = 0;

    for (unsigned bit = DIGIT_BITS; bit-- > 0;) {
        product <<= 1;
        product ^= (product >> DIGIT_BITS) * MODULUS ^ (b >> bit & 1) * a;
    }
    return product;
}

/* The values, at 16 places, of the affine function whose coefficients are a digit's bits. */
static uint64_t spread(unsigned digit)
{
    uint64_t bits = 0;

    for (unsigned place = 0; place < 16; place++)
        bits |= (uint64_t)__builtin_parity(digit & (place | 16)) << place;
    return bits;
}

/* Of the value that has only this bit. */
static vfl_code_row codeword_of_bit(unsigned bit)
{
    vfl_code_row row = {{0}};

    for (unsigned point = 0; point < POINTS; point++) {
        unsigned result = 1U << bit % DIGIT_BITS;
        for (unsigned power = 0; power < bit / DIGIT_BITS; power++)
            result = times(result, point);
        row.word[point / 4] |= spread(result) << 16 * (point % 4);
    }
    return row;
}

void vfl_code_make(vfl_byte_rows *code)
{
    for (unsigned b = 0; b < 8; b++) {
        vfl_code_row *rows = code->by_byte[b];
        rows[0] = (vfl_code_row){{0}};
        for (unsigned bit = 0; bit < 8; bit++) {
            const vfl_code_row more = codeword_of_bit(8 * b + bit);
            for (unsigned lower = 0; lower < 1U << bit; lower++) {
                rows[(1U << bit) + lower] = rows[lower];
                vfl_code_add(&rows[(1U << bit) + lower], &more);
            }
        }
    }
}
