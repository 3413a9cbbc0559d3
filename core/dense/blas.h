/* BLAS on the CPU. OpenBLAS gains little from its own threads on tall, skinny shapes, and they spin
 * against OpenMP's. So each call runs on one thread, and OpenMP deals out tiles of rows. */
#ifndef VFL_DENSE_BLAS_H
#define VFL_DENSE_BLAS_H

#include <cblas.h>
#include <stddef.h>

/* Keep OpenBLAS on its caller's thread, from now on. */
void vfl_blas_start(void);

/* Copy a row-major matrix's lower triangle to its upper one. */
void vfl_mirror_lower(double *a, size_t n);

#endif
