/* The holder's choices for the table link: the sizes, and the cells' series.
 *
 * Both come from the shapes' spectra. sigmoid(z) - 1/2 is the integral of sin(w z) / sinh(pi w)
 * over w > 0. On a cell of length 2 a, a wave has the Legendre coefficients (2 k + 1) j_k(w a),
 * where j_k is a spherical Bessel function. A series that is cut short keeps, on average over the
 * place in the cell, the sum of its (2 k + 1) j_k^2 of the wave. Dividing by that takes away the
 * bias. */
#include "core/transfer/table_link.h"

#define WAVES 107
#define SPACING (2 * M_PI / 96) /* of their frequencies, up to 7, where the spectrum is 1e-9 */
#define WIDTHS 4
#define DEGREES (VFL_TABLE_TERMS + 2)

#define TYPICAL 0.7        /* a coefficient's root mean square near its peak, over that peak */
#define UNBIASING 1.25     /* by which taking away the bias raises the missing terms' variance */
#define MOST_CUT_OFF 0.7   /* the share of the variance that the missing terms may take */
#define INTEGRAL_NOISE 4.0 /* times the values', in the integral's entries */

/* A shape is the sum over the waves of amplitude cos(w z + quarters pi / 2), and a constant. */
typedef struct {
    double amplitudes[WAVES], constant;
    unsigned quarters;
} spectrum;

static double frequency(size_t wave)
{
    return ((double)wave + 0.5) * SPACING;
}

static spectrum spectrum_of(vfl_shape shape, bool integral)
{
    spectrum out = {.quarters = shape == VFL_SHAPE_SLOPE ? 0 : 3};

    if (integral)
        out.quarters = 2;
    for (size_t wave = 0; wave < WAVES; wave++) {
        const double w = frequency(wave);
        out.amplitudes[wave] = SPACING / sinh(M_PI * w) * (shape == VFL_SHAPE_SLOPE ? w : 1);
        if (integral)
            out.constant += out.amplitudes[wave] /= w;
    }
    return out;
}

/* (2 k + 1) j_k(x), by its power series. */
static double legendre_coefficient(unsigned k, double x)
{
    double term = 2 * k + 1, sum = 0;

    for (unsigned i = 1; i <= k; i++)
        term *= x / (2 * i + 1);
    for (unsigned i = 1; i < x || fabs(term) > 1e-17; i++) {
        sum += term;
        term *= -x * x / (2 * i * (2 * (k + i) + 1));
    }
    return sum;
}

static double half_length(unsigned width)
{
    return (1U << width) / 4.0;
}

/* The bits that bring a variance that falls fourfold with each, from `first`, under `allowed`. */
static uint8_t bits_for(double first, double allowed)
{
    return (uint8_t)fmax(1, ceil(log2(first / allowed) / 2));
}

/* Share what variance the missing terms leave among the roundings. False if they leave too little.
 * A random rounding to steps of 1 has a variance of 1/6, and one to the nearest 1/12. */
static bool size_plan(vfl_table_link_plan *plan, const double *sizes,
                      vfl_table_link_request request)
{
    const double variance = ldexp(1, -2 * (int)request.noise_bits);
    double cut_off = 0;
    vfl_table_link link;

    for (unsigned k = plan->terms; k < plan->terms + 2U; k++)
        cut_off += UNBIASING * sizes[k] * sizes[k] / (2 * k + 1);
    if (cut_off > MOST_CUT_OFF * variance)
        return false;
    const double each = (variance - cut_off) / (2 * plan->terms - 1);
    for (unsigned k = 0; k < plan->terms; k++) {
        if (k > 0)
            plan->basis_bits[k] = bits_for(4 * sizes[k] * sizes[k] / (k > 1 ? 6 : 12), each);
        plan->entry_bits[0][k] = plan->entry_bits[1][k] = VFL_TABLE_MOST_BITS;
    }
    if (!vfl_table_link_lay_out(&link, *plan, request))
        return false;
    for (unsigned f = 0; f < VFL_TABLE_FUNCTIONS; f++) {
        const double ring = ldexp(1, (int)link.rows.whole_bits[f]) / (f > 0 ? INTEGRAL_NOISE : 1);
        for (unsigned k = 0; k < plan->terms; k++) {
            const double lever = k > 0 ? ldexp(1, 2 * plan->basis_bits[k] - 2) / (2 * k + 1) : 1;
            plan->entry_bits[f][k] = bits_for(ring * ring * lever / 6, each);
        }
    }
    return true;
}

vfl_table_link_plan vfl_table_link_choose_plan(vfl_table_link_request request)
{
    const spectrum waves = spectrum_of(request.shape, false);
    vfl_table_link_plan best = {0};
    size_t fewest = SIZE_MAX;

    for (uint8_t width = 0; width < WIDTHS; width++) {
        double sizes[DEGREES] = {0};
        for (unsigned k = 1; k < DEGREES; k++)
            for (size_t wave = 0; wave < WAVES; wave++)
                sizes[k] += TYPICAL * waves.amplitudes[wave] *
                            fabs(legendre_coefficient(k, frequency(wave) * half_length(width)));
        for (uint8_t terms = 2; terms <= VFL_TABLE_TERMS; terms++) {
            vfl_table_link_plan plan = {.width = width, .terms = terms};
            vfl_table_link link;
            if (!size_plan(&plan, sizes, request) || !vfl_table_link_lay_out(&link, plan, request))
                continue;
            const size_t bytes = link.steps.packed_bytes + VFL_TRANSFER_BYTES * link.steps.count;
            if (bytes < fewest) {
                fewest = bytes;
                best = plan;
            }
        }
    }
    return best;
}

/* Add one wave to a function's coefficients, which lie `stride` apart from point to point. */
static void add_wave(double *grid, size_t stride, const vfl_table_link_plan *plan,
                     const spectrum *waves, size_t wave)
{
    const double w = frequency(wave), step = w / VFL_TABLE_DENSITY;
    const double turn[2] = {cos(step), sin(step)};
    double cosine = cos(w * VFL_TABLE_REACH), sine = -sin(w * VFL_TABLE_REACH);
    double gains[VFL_TABLE_TERMS], kept = 0;

    for (unsigned k = 0; k < plan->terms; k++) {
        gains[k] = legendre_coefficient(k, w * half_length(plan->width));
        kept += gains[k] * gains[k] / (2 * k + 1);
    }
    kept *= pow(sin(step / 2) / (step / 2), 2); /* by the lines between the grid's points */
    for (unsigned k = 0; k < plan->terms; k++)
        gains[k] *= waves->amplitudes[wave] / kept;
    for (size_t point = 0; point < VFL_TABLE_POINTS; point++, grid += stride) {
        const double by_quarters[4] = {cosine, -sine, -cosine, sine};
        for (unsigned k = 0; k < plan->terms; k++)
            grid[k] += gains[k] * by_quarters[(k + waves->quarters) % 4];
        cosine = by_quarters[0] * turn[0] - sine * turn[1];
        sine = by_quarters[0] * turn[1] + sine * turn[0];
    }
}

void vfl_table_link_find_grid(double *grid, const vfl_table_link_plan *plan,
                              vfl_table_link_request request)
{
    const size_t functions = request.integral ? 2 : 1, stride = functions * plan->terms;

    memset(grid, 0, VFL_TABLE_POINTS * stride * sizeof *grid);
    for (size_t f = 0; f < functions; f++, grid += plan->terms) {
        const spectrum waves = spectrum_of(request.shape, f > 0);
        for (size_t point = 0; point < VFL_TABLE_POINTS; point++)
            grid[point * stride] = waves.constant;
        for (size_t wave = 0; wave < WAVES; wave++)
            add_wave(grid, stride, plan, &waves, wave);
    }
}
