#include "core/dense/blas.h"

#include "core/base/basics.h"
#include "core/dense/ops.h"
#include "core/dense/tile.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define BUFFER_BYTES                                                                               \
    ((size_t)129 << 20) /* OpenBLAS's on x86-64, its largest, with the guard page */

enum {
    MOST_CALLERS = 48, /* every build of OpenBLAS has at least 50 buffers */
    LIMIT_SHARE = 8,   /* buffers after the first take at most this fraction of a limit */
};

/* OpenBLAS exports these, though no header declares them. It keeps a freed buffer mapped. */
void *blas_memory_alloc(int unused);
void blas_memory_free(void *buffer);

static sem_t turns;
static bool has_buffer;
static _Thread_local int team_size;

static bool can_map_buffer(void)
{
    void *trial =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return trial != MAP_FAILED && munmap(trial, BUFFER_BYTES) == 0;
}

/* Under ulimit -v or -d, map now every buffer that will ever be in use, and give their number. */
static size_t count_callers(void)
{
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY}, data = space;
    void *buffers[MOST_CALLERS];
    size_t count = 0;

    getrlimit(RLIMIT_AS, &space);
    getrlimit(RLIMIT_DATA, &data);
    const rlim_t limit = vfl_min(space.rlim_cur, data.rlim_cur);
    if (limit == RLIM_INFINITY)
        return MOST_CALLERS;
    const size_t wanted = vfl_min(MOST_CALLERS, vfl_max(1, limit / LIMIT_SHARE / BUFFER_BYTES));
    while (count < wanted && can_map_buffer())
        buffers[count++] = blas_memory_alloc(0);
    for (size_t i = 0; i < count; i++)
        blas_memory_free(buffers[i]);
    return count;
}

static void start_once(void)
{
    const int threads = omp_get_max_threads();
    const size_t callers = count_callers();

    has_buffer = callers > 0;
    sem_init(&turns, 0, (unsigned)vfl_max(callers, 1));
    if (openblas_get_num_threads() != 1)
        openblas_set_num_threads(1);
    omp_set_num_threads(threads); /* the OpenMP build of OpenBLAS has just set that too */
}

void vfl_blas_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, start_once);
}

vfl_status vfl_blas_reserve(vfl_error *err)
{
    vfl_blas_start();
    return has_buffer ? VFL_OK : vfl_fail(err, VFL_ENOMEM, "out of memory: OpenBLAS needs 128 MB");
}

/* The OpenMP build of OpenBLAS uses as many threads as its caller's next team would have. */
void vfl_blas_enter(void)
{
    vfl_blas_start();
    while (sem_wait(&turns) != 0)
        continue; /* a signal came */
    if (openblas_get_parallel() == OPENBLAS_OPENMP) {
        team_size = omp_get_max_threads();
        omp_set_num_threads(1);
    }
}

int vfl_blas_leave(int result)
{
    if (team_size > 0)
        omp_set_num_threads(team_size);
    sem_post(&turns);
    return result;
}

void vfl_mirror_lower(double *a, size_t n)
{
    for (size_t i = 0; i < n; i++)
        for (size_t j = 0; j < i; j++)
            a[j * n + i] = a[i * n + j];
}

static vfl_status blas_open(void **state, const vfl_matrix *x, size_t memory, vfl_error *err)
{
    (void)memory;
    (void)err;
    vfl_blas_start();
    *state = (void *)x;
    return VFL_OK;
}

static void blas_close(void *state)
{
    (void)state;
}

/* Not BLAS's, which rounds a vector's last rows differently: equal rows must have equal scores. */
static void add_column(double *out, double factor, const double *column, size_t rows)
{
#pragma omp simd
    for (size_t i = 0; i < rows; i++)
        out[i] += factor * column[i];
}

static vfl_status blas_scores(void *state, double *z, const double *w, size_t stride, size_t lanes,
                              size_t first, size_t count, vfl_error *err)
{
    const vfl_matrix *x = state;
    const size_t step = 4 * vfl_tile_rows(x);

    (void)err;
#pragma omp parallel for num_threads(vfl_tile_threads(x, count *lanes))
    for (size_t at = 0; at < count; at += step) {
        const size_t rows = vfl_min(step, count - at);
        for (size_t lane = 0; lane < lanes; lane++) {
            double *out = z + lane * count + at;
            memset(out, 0, rows * sizeof *out);
            for (size_t j = 0; j < x->dense_columns; j++)
                add_column(out, w[lane * stride + j], x->dense + j * x->rows + first + at, rows);
        }
    }
    return VFL_OK;
}

static vfl_status blas_gram(void *state, double *gram, size_t stride, const double *weights,
                            vfl_error *err)
{
    const vfl_matrix *x = state;
    const size_t columns = x->dense_columns;
    const size_t step = vfl_tile_rows(x);
    const size_t each = columns * (columns + 2 * step);
    const int threads = vfl_tile_threads(x, x->rows);
    double *work = calloc((size_t)threads * each, sizeof *work);

    if (work == NULL)
        return vfl_no_memory(err);
#pragma omp parallel for schedule(static) num_threads(threads)
    for (size_t first = 0; first < x->rows; first += step) {
        const size_t count = vfl_min(step, x->rows - first);
        double *sum = work + (size_t)omp_get_thread_num() * each;
        double *tile = sum + columns * columns;

        vfl_tile_load(x, tile, NULL, NULL, first, count);
        vfl_tile_gram(sum, tile + columns * step, tile, weights != NULL ? weights + first : NULL,
                      count, columns);
    }
    for (size_t t = 1; t < (size_t)threads; t++)
        cblas_daxpy((int)(columns * columns), 1, work + t * each, 1, work, 1);
    for (size_t j = 0; j < columns; j++)
        memcpy(gram + j * stride, work + j * columns, (j + 1) * sizeof *gram);
    free(work);
    return VFL_OK;
}

const vfl_dense_ops vfl_cpu_dense = {blas_open, blas_close, blas_scores, blas_gram};
