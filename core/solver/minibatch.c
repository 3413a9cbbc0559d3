#include "core/solver/minibatch.h"

#include <math.h>

#define MEAN_DECAY 0.9
#define RMSPROP_DECAY 0.99
#define ADAM_DECAY 0.999
#define EPSILON 1e-8

double vfl_minibatch_step(vfl_minibatch_rule rule, vfl_moments *moments, size_t step, double rate,
                          double w, double gradient, double l1)
{
    const double square = gradient * gradient;
    double push = gradient;

    switch (rule) {
    case VFL_SGD:
        break;
    case VFL_MOMENTUM: /* as an average, so that the threshold below is on the same scale */
        push = moments->mean += (1 - MEAN_DECAY) * (gradient - moments->mean);
        rate /= 1 - MEAN_DECAY;
        break;
    case VFL_ADAGRAD:
        moments->square += square;
        rate /= sqrt(moments->square) + EPSILON;
        break;
    case VFL_RMSPROP:
        moments->square += (1 - RMSPROP_DECAY) * (square - moments->square);
        rate /= sqrt(moments->square) + EPSILON;
        break;
    case VFL_ADAM:
        moments->mean += (1 - MEAN_DECAY) * (gradient - moments->mean);
        moments->square += (1 - ADAM_DECAY) * (square - moments->square);
        push = moments->mean / (1 - pow(MEAN_DECAY, (double)step));
        rate /= sqrt(moments->square / (1 - pow(ADAM_DECAY, (double)step))) + EPSILON;
        break;
    }
    w -= rate * push;
    return fabs(w) > rate * l1 ? w - copysign(rate * l1, w) : 0;
}
