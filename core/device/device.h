/* Where the arithmetic runs. Each subject (cipher, link, dense...) has a table of operations for
 * the CPU, and finds the GPU's by name in a module that is loaded only when it is wanted. So one
 * binary runs with or without CUDA. */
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
    /* Start CUDA on card number `ordinal` modulo the number of cards, and give its name. */
    vfl_status (*start)(char *name, size_t capacity, unsigned ordinal, vfl_error *err);
    void *(*pinned_new)(size_t bytes);
    void (*pinned_free)(void *buffer);
} vfl_gpu_runtime_ops;

/* A plain value, with nothing to close: the module stays loaded until the process ends. */
typedef struct {
    vfl_device_kind kind; /* never VFL_DEVICE_AUTO */
    char hardware[256];   /* the GPU's name; empty on the CPU */
    void *module;
    const vfl_gpu_runtime_ops *runtime;
} vfl_device;

/* The CPU, which needs no opening. */
#define VFL_CPU (&(const vfl_device){.kind = VFL_DEVICE_CPU})

/* VFL_EDEVICE if `wanted` is the GPU and there is none. Ranks on one machine pass different
 * ordinals to spread over its cards. Use the device from the thread that opened it. */
VFL_MUST_USE vfl_status vfl_device_open(vfl_device *out, vfl_device_kind wanted, unsigned ordinal,
                                        vfl_error *err);

/* "cpu", "gpu" or "reference". */
const char *vfl_device_name(const vfl_device *device);

/* The kind with one of those names, or "auto". False if there is none. */
bool vfl_device_kind_named(vfl_device_kind *out, const char *name);

/* The module's table called `symbol` on a GPU, and `cpu_table` elsewhere. */
const void *vfl_device_table(const vfl_device *device, const char *symbol, const void *cpu_table);

/* Host memory that the device copies at full speed. NULL on failure; freeing accepts NULL. */
void *vfl_device_buffer_new(const vfl_device *device, size_t bytes);
void vfl_device_buffer_free(const vfl_device *device, void *buffer);

#endif
