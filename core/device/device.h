/* Where the arithmetic runs. Each subject (cipher, link, dense...) has a table of operations for
 * the CPU, and finds the GPU's by name in a module that is loaded only when it is wanted. So one
 * binary runs with or without CUDA.
 *
 * Any number of threads may share a card. Each has its own stream of work, so their kernels
 * overlap, and what one thread has made on the card is for that thread until it calls
 * vfl_device_leave. */
#ifndef VFL_DEVICE_DEVICE_H
#define VFL_DEVICE_DEVICE_H

#include "core/base/error.h"

#include <stdbool.h>
#include <stddef.h>

/* Marks what the GPU module exports. */
#define VFL_EXPORT __attribute__((visibility("default")))

typedef enum {
    VFL_DEVICE_AUTO, /* the GPU if there is one */
    VFL_DEVICE_CPU,
    VFL_DEVICE_GPU,
    VFL_DEVICE_REFERENCE, /* the CPU, with textbook Paillier */
} vfl_device_kind;

/* The module's "vfl_gpu_runtime". */
typedef struct {
    const char *version; /* VFL_VERSION */
    /* Give this thread card number `ordinal` modulo the number of cards, and name it. The first
     * call for a card starts CUDA there, and runs a kernel to see that the card accepts ours. */
    vfl_status (*start)(char *name, size_t capacity, unsigned ordinal, vfl_error *err);
    void (*use)(unsigned ordinal); /* a card that has started */
    void (*wait)(void);            /* for this thread's work */
    void *(*pinned_new)(size_t bytes);
    void (*pinned_free)(void *buffer);
} vfl_gpu_runtime_ops;

/* A plain value, with nothing to close: the module stays loaded until the process ends. */
typedef struct {
    vfl_device_kind kind; /* never VFL_DEVICE_AUTO */
    char hardware[256];   /* the GPU's name; empty on the CPU */
    char refusal[256];    /* why "auto" is on the CPU, if the machine has NVIDIA's driver */
    unsigned ordinal;
    void *module;
    const vfl_gpu_runtime_ops *runtime;
} vfl_device;

/* The CPU, which needs no opening. */
#define VFL_CPU (&(const vfl_device){.kind = VFL_DEVICE_CPU})

/* VFL_EDEVICE if `wanted` is the GPU and there is none. Ranks on one machine pass different
 * ordinals to spread over its cards. Each thread opens the device for itself; only the first
 * waits for CUDA to start. */
VFL_MUST_USE vfl_status vfl_device_open(vfl_device *out, vfl_device_kind wanted, unsigned ordinal,
                                        vfl_error *err);

/* Start CUDA on a thread of its own and return at once, so that a later vfl_device_open has less to
 * wait for. A failure is left for that call to report. */
void vfl_device_start_early(unsigned ordinal);

/* Whether some thread has begun to start CUDA, and it has not failed. It never waits. */
bool vfl_device_started(void);

/* For a library, whose caller may use another card, or call next from another thread. Entering
 * gives the CUDA context that the thread had, and points it at the device, which may be all zeros
 * and not yet open. Leaving waits for the thread's work on the device, and puts that context back.
 */
void *vfl_device_enter(const vfl_device *device);
void vfl_device_leave(const vfl_device *device, void *callers_context);

/* Load cuBLAS, which only plaintext algebra needs, if the device is a GPU. VFL_EDEVICE if it is not
 * installed. The first product would load it anyway. */
VFL_MUST_USE vfl_status vfl_device_load_blas(const vfl_device *device, vfl_error *err);

/* The module's "vfl_gpu_blas". */
typedef struct {
    vfl_status (*load)(vfl_error *err);
} vfl_gpu_blas_ops;

/* "cpu", "gpu" or "reference". */
const char *vfl_device_name(const vfl_device *device);

/* The kind with one of those names, or "auto". False if there is none. */
bool vfl_device_kind_named(vfl_device_kind *out, const char *name);

/* The module's table called `symbol` on a GPU, and `cpu_table` elsewhere. */
const void *vfl_device_table(const vfl_device *device, const char *symbol, const void *cpu_table);

/* Host memory that the device copies at full speed. NULL on failure. Freeing wipes it, accepts
 * NULL, and waits for every thread's kernels, so keep a buffer rather than making one a call. */
void *vfl_device_buffer_new(const vfl_device *device, size_t bytes);
void vfl_device_buffer_free(const vfl_device *device, void *buffer);

#endif
