#include "core/cost/cost.h"

#include "core/cost/rates.h"
#include "core/model/glm.h"

#include <math.h>
#include <omp.h>
#include <unistd.h>

/* How long a job takes is known only afterwards. These are typical. */
enum {
    TRAINING_PASSES = 18,
    NEWTON_PASSES = 6,
    CONJUGATE_ITERATIONS = 200,
};

static void add(vfl_work *work, vfl_cost_kind kind, double calls, double units_each)
{
    work->calls[kind] += calls;
    work->units[kind] += calls * units_each;
}

static void add_paillier(vfl_work *work, vfl_cost_kind kind, double calls, double units_each,
                         unsigned key_bits)
{
    add(work, kind, calls, units_each * vfl_cost_key_factor(kind, key_bits));
}

/* A pass encrypts twice a row and multiplies once a cell. Each column's sum is masked by a full
 * encryption, which costs about four decryptions, and decrypted. */
vfl_workload vfl_workload_of_training(size_t rows, size_t columns, unsigned key_bits)
{
    const double n = (double)rows;
    const double d = (double)columns;
    vfl_workload work = {0};

    add_paillier(&work.cpu, VFL_COST_ENCRYPT, 2 * TRAINING_PASSES, n, key_bits);
    add_paillier(&work.cpu, VFL_COST_CIPHER_PRODUCT, 2 * TRAINING_PASSES, n * d / 2, key_bits);
    add_paillier(&work.cpu, VFL_COST_DECRYPT, 5 * TRAINING_PASSES, d, key_bits);
    work.gpu = work.cpu;
    add(&work.gpu, VFL_COST_START, 1, 0);
    add(&work.gpu, VFL_COST_TRANSFER, 4 * TRAINING_PASSES, n * key_bits / 4);
    return work;
}

/* The sparse columns' work in a pass is the CPU's on either device, and so is solving for a step.
 */
static void add_host_work(vfl_work *work, const vfl_matrix *x, double passes, double values)
{
    const double columns = (double)vfl_matrix_columns(x);

    add(work, VFL_COST_MATRIX_VECTOR, 2 * passes, values);
    if (x->sparse_columns > VFL_GLM_DIRECT_COLUMNS) {
        add(work, VFL_COST_DOT, passes / NEWTON_PASSES * CONJUGATE_ITERATIONS * 7, columns);
        return;
    }
    add(work, VFL_COST_MATRIX_PRODUCT, passes, columns * columns * columns / 3);
    add(work, VFL_COST_TRIANGULAR_SOLVES, passes, columns * columns);
}

vfl_workload vfl_workload_of_fit(const vfl_matrix *x, size_t fits)
{
    const double rows = (double)x->rows;
    const double cells = rows * (double)x->dense_columns;
    const double values = x->sparse_columns > 0 ? (double)x->start[x->sparse_columns] : 0;
    const double passes = NEWTON_PASSES * (double)fits;
    const double gram = cells * (double)x->dense_columns;
    /* On many rows the CPU starts from a sample, and needs half the passes. */
    const bool sampled = x->sparse_columns == 0 && rows >= 8000.0 * (double)x->dense_columns;
    vfl_workload work = {0};

    add_host_work(&work.beside_gpu, x, passes, values);
    work.cpu = work.beside_gpu;
    add(&work.cpu, VFL_COST_MATRIX_VECTOR, sampled ? passes : 2 * passes, cells);
    add(&work.cpu, VFL_COST_MATRIX_PRODUCT, (sampled ? passes / 2 : passes) - (double)fits, gram);

    add(&work.gpu, VFL_COST_START, 1, 0);
    add(&work.gpu, VFL_COST_TRANSFER, (double)fits, 8 * (cells + rows));
    add(&work.gpu, VFL_COST_MATRIX_VECTOR, 2 * passes, cells);
    add(&work.gpu, VFL_COST_MATRIX_PRODUCT, passes - (double)fits, gram);
    if (x->sparse_columns > 0)
        add(&work.gpu, VFL_COST_TRANSFER, 3 * passes, 8 * rows);
    if (x->sparse_columns > VFL_GLM_DIRECT_COLUMNS) {
        /* A stored value, with its index and its gather, costs about two dense cells. */
        const double products = 2.0 * CONJUGATE_ITERATIONS * (double)fits;
        add(&work.cpu, VFL_COST_MATRIX_VECTOR, products, cells + 2 * values);
        add(&work.gpu, VFL_COST_MATRIX_VECTOR, products, cells + 2 * values);
        add(&work.gpu, VFL_COST_TRANSFER, (double)fits, 8 * cells + 24 * values);
    }
    return work;
}

static double seconds_for(const vfl_work *work, const vfl_device_rates *rates, double threads)
{
    double seconds = 0;

    for (size_t kind = 0; kind < VFL_COST_KINDS; kind++) {
        const bool serial = kind == VFL_COST_DOT || kind == VFL_COST_TRIANGULAR_SOLVES;
        seconds += work->calls[kind] * rates->call[kind] +
                   work->units[kind] * rates->unit[kind] / (serial ? 1 : threads);
    }
    return seconds;
}

vfl_seconds vfl_cost_estimate(const vfl_workload *work)
{
    const vfl_rates rates = vfl_rates_load();
    const double threads = omp_get_max_threads();

    return (vfl_seconds){
        .cpu = seconds_for(&work->cpu, &rates.cpu, threads),
        .gpu = seconds_for(&work->gpu, &rates.gpu, 1) +
               seconds_for(&work->beside_gpu, &rates.cpu, threads),
    };
}

vfl_status vfl_cost_open_device(vfl_device *out, vfl_device_kind wanted, unsigned ordinal,
                                const vfl_workload *work, vfl_notes *notes, vfl_error *err)
{
    if (wanted != VFL_DEVICE_AUTO)
        return vfl_device_open(out, wanted, ordinal, err);

    const vfl_seconds estimate = vfl_cost_estimate(work);
    const bool faster = estimate.gpu < estimate.cpu;
    VFL_TRY(vfl_device_open(out, faster ? VFL_DEVICE_AUTO : VFL_DEVICE_CPU, ordinal, err));
    /* The driver's file shows that there was a choice, without the cost of starting CUDA. */
    if (faster ? out->kind == VFL_DEVICE_GPU : access("/dev/nvidiactl", F_OK) == 0)
        vfl_note(notes, "chose the %s: its arithmetic should take %.2g s, against %.2g s on the %s",
                 faster ? "GPU" : "CPU", fmin(estimate.cpu, estimate.gpu),
                 fmax(estimate.cpu, estimate.gpu), faster ? "CPU" : "GPU");
    return VFL_OK;
}
