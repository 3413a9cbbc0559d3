#include "core/base/student.h"

#include <math.h>

#define NORMAL_FREEDOM 1e7
#define NORMAL_95 1.959963984540054

/* The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22), which is
 * quick for x under the mean. `rest` is 1 - x. */
static double beta_below(double x, double rest, double a, double b)
{
    int sign = 0;
    double fraction = 1, c = 1, d = 0;

    for (int k = 1; k < 100000; k++) {
        const double m = floor(k / 2.0);
        const double term =
            x * (k % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m)) / ((a + k - 1) * (a + k));
        d = 1 / (1 + term * d);
        c = 1 + term / c;
        fraction *= c * d;
        if (fabs(c * d - 1) < 1e-15)
            break;
    }
    return exp(a * log(x) + b * log(rest) + lgamma_r(a + b, &sign) - lgamma_r(a, &sign) -
               lgamma_r(b, &sign)) /
           a / fraction;
}

double vfl_student_tails(double t, double freedom)
{
    if (freedom > NORMAL_FREEDOM || !isfinite(t * t) || t == 0)
        return erfc(fabs(t) * M_SQRT1_2);
    const double x = freedom / (freedom + t * t), rest = t * t / (freedom + t * t), a = freedom / 2;
    return x < (a + 1) / (a + 2.5) ? beta_below(x, rest, a, 0.5) : 1 - beta_below(rest, x, 0.5, a);
}

double vfl_student_95(double freedom)
{
    double low = NORMAL_95, high = 1e3;

    if (!(freedom <= NORMAL_FREEDOM))
        return NORMAL_95;
    while (high - low > 1e-12 * low) {
        const double middle = sqrt(low * high);
        *(vfl_student_tails(middle, freedom) > 0.05 ? &low : &high) = middle;
    }
    return low;
}
