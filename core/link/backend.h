/* What link.c asks of a device, once it has derived the keys and the masks. */
#ifndef VFL_LINK_BACKEND_H
#define VFL_LINK_BACKEND_H

#include "core/link/chacha.h"
#include "core/link/link.h"

/* Consecutive rows of one lane. A host's parts for a row begin at block
 * row * vfl_row_blocks(terms) of the stream with its key and a nonce of zero. */
typedef struct {
    uint64_t first_row;
    uint32_t rows; /* at least one */
    uint32_t terms;
    int part_bits;
    int64_t loss_constant; /* zero except at the guest */
    uint32_t key_count;    /* every host's at the arbiter, its own at a host, none at the guest */
    vfl_chacha_key keys[VFL_MAX_HOSTS];
} vfl_link_batch;

/* All buffers are in host memory. The GPU's table, "vfl_gpu_link", takes the mean series only. */
typedef struct {
    vfl_status (*open)(void **state, vfl_error *err);
    void (*close)(void *state);
    vfl_status (*split)(void *state, uint8_t *remainders, const vfl_series *series,
                        const vfl_link_batch *batch, const uint32_t *summed_angles, vfl_error *err);
    /* `remainders` is NULL at a host, and `losses` where they are not wanted. */
    vfl_status (*combine)(void *state, vfl_i128 *values, vfl_i128 *losses, const vfl_series *series,
                          const vfl_link_batch *batch, const uint32_t *summed_masks,
                          const uint8_t *remainders, vfl_error *err);
} vfl_link_ops;

/* It keeps no state, and never fails. */
extern const vfl_link_ops vfl_cpu_link;

/* Half the series' period, in units of the score. */
double vfl_series_half_period(const vfl_series *series);

#endif
