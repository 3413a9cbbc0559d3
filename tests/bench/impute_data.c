#include "tests/bench/impute_data.h"

#include <math.h>
#include <stdlib.h>

#define RANK 10
#define NOISE 0.3
#define STRIPE 1024

/* With a variance of 1. */
static double draw(unsigned short state[3])
{
    return (erand48(state) - 0.5) * sqrt(12);
}

void impute_data(vfl_gaps x, double *truth)
{
    const double signal = sqrt((1 - NOISE * NOISE) / RANK);

#pragma omp parallel for
    for (size_t first = 0; first < x.rows; first += STRIPE) {
        const size_t rows = vfl_min(STRIPE, x.rows - first);
        unsigned short column_state[3] = {4, 5, 6};
        unsigned short state[3] = {(unsigned short)(first / STRIPE), 7, 8};
        double u[STRIPE][RANK], v[RANK];
        for (size_t i = 0; i < rows * RANK; i++)
            u[i / RANK][i % RANK] = draw(state);
        for (size_t j = 0; j < x.columns; j++) {
            for (size_t k = 0; k < RANK; k++)
                v[k] = signal * draw(column_state);
            for (size_t i = 0; i < rows; i++) {
                double cell = NOISE * draw(state);
                for (size_t k = 0; k < RANK; k++)
                    cell += u[i][k] * v[k];
                x.cells[j * x.rows + first + i] = erand48(state) < 0.2 ? NAN : cell;
                if (truth != NULL)
                    truth[j * x.rows + first + i] = cell;
            }
        }
    }
}
