/* BLAS on the CPU. OpenBLAS gains little from its own threads on tall, skinny shapes, and they spin
 * against OpenMP's. So each call runs on one thread, and OpenMP deals out tiles of rows.
 *
 * Include this header, never cblas.h or lapacke.h. A call that works on matrices takes a buffer of
 * 128 MB from OpenBLAS, which has a fixed number of them and retries for ever when it cannot map
 * one. So the macros below make such calls wait their turn; list any new one among them. */
#ifndef VFL_DENSE_BLAS_H
#define VFL_DENSE_BLAS_H

#include "core/base/error.h"

#include <cblas.h>
#include <lapacke.h>
#include <stddef.h>

#undef I /* from complex.h, by way of lapacke.h */

/* Keep OpenBLAS on its caller's thread, from now on. Any thread may call it, any number of times.
 */
void vfl_blas_start(void);

/* The same, and VFL_ENOMEM if a limit on the address space leaves OpenBLAS no buffer. A command
 * that uses BLAS calls this first, while it has one thread. */
VFL_MUST_USE vfl_status vfl_blas_reserve(vfl_error *err);

void vfl_blas_enter(void);
int vfl_blas_leave(int result); /* gives it back */

#define VFL_BLAS_TURN(call) (vfl_blas_enter(), (call), (void)vfl_blas_leave(0))
#define VFL_LAPACK_TURN(call) (vfl_blas_enter(), vfl_blas_leave(call))

#define cblas_dgemm(...) VFL_BLAS_TURN(cblas_dgemm(__VA_ARGS__))
#define cblas_dgemv(...) VFL_BLAS_TURN(cblas_dgemv(__VA_ARGS__))
#define cblas_dger(...) VFL_BLAS_TURN(cblas_dger(__VA_ARGS__))
#define cblas_dsymv(...) VFL_BLAS_TURN(cblas_dsymv(__VA_ARGS__))
#define cblas_dsyr(...) VFL_BLAS_TURN(cblas_dsyr(__VA_ARGS__))
#define cblas_dsyr2(...) VFL_BLAS_TURN(cblas_dsyr2(__VA_ARGS__))
#define cblas_dsyrk(...) VFL_BLAS_TURN(cblas_dsyrk(__VA_ARGS__))
#define cblas_dtrmm(...) VFL_BLAS_TURN(cblas_dtrmm(__VA_ARGS__))
#define cblas_dtrmv(...) VFL_BLAS_TURN(cblas_dtrmv(__VA_ARGS__))
#define cblas_dtrsm(...) VFL_BLAS_TURN(cblas_dtrsm(__VA_ARGS__))
#define cblas_dtrsv(...) VFL_BLAS_TURN(cblas_dtrsv(__VA_ARGS__))
#define LAPACKE_dgeqrf(...) VFL_LAPACK_TURN(LAPACKE_dgeqrf(__VA_ARGS__))
#define LAPACKE_dorgqr(...) VFL_LAPACK_TURN(LAPACKE_dorgqr(__VA_ARGS__))
#define LAPACKE_dpotrf(...) VFL_LAPACK_TURN(LAPACKE_dpotrf(__VA_ARGS__))
#define LAPACKE_dpotri_work(...) VFL_LAPACK_TURN(LAPACKE_dpotri_work(__VA_ARGS__))
#define LAPACKE_dpotrs(...) VFL_LAPACK_TURN(LAPACKE_dpotrs(__VA_ARGS__))
#define LAPACKE_dsyev(...) VFL_LAPACK_TURN(LAPACKE_dsyev(__VA_ARGS__))
#define LAPACKE_dsyevd(...) VFL_LAPACK_TURN(LAPACKE_dsyevd(__VA_ARGS__))
#define LAPACKE_dsyevr(...) VFL_LAPACK_TURN(LAPACKE_dsyevr(__VA_ARGS__))
#define LAPACKE_dsygv(...) VFL_LAPACK_TURN(LAPACKE_dsygv(__VA_ARGS__))

/* Copy a row-major matrix's lower triangle to its upper one. */
void vfl_mirror_lower(double *a, size_t n);

#endif
