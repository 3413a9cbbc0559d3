/* The matrix that both imputation benchmarks use: rank 10 with noise, and a fifth of it hidden. */
#ifndef VFL_BENCH_IMPUTE_DATA_H
#define VFL_BENCH_IMPUTE_DATA_H

#include "core/impute/impute.h"

/* Fill x->cells, and `truth` beside them unless it is NULL. */
void impute_data(vfl_gaps x, double *truth);

#endif
