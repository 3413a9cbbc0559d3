/* A host learns sums of its columns times the labels. Over few rows, or with a row that its columns
 * single out, such sums give labels away. These tests are heuristics: see docs/security.md. */
#ifndef VFL_PROTOCOL_PRIVACY_H
#define VFL_PROTOCOL_PRIVACY_H

#include "core/base/notes.h"
#include "core/dense/dense.h"

/* The widest matrix whose Gram block a party factors. */
#define VFL_MAX_GRAM_COLUMNS 5000

/* The fewest rows that a sum shown to a host with this many columns should cover. */
size_t vfl_privacy_min_rows(size_t host_columns);

/* Warn if the whole data set is smaller than that. */
void vfl_privacy_warn_small(vfl_notes *notes, const char *host, size_t rows, size_t host_columns);

/* Count the rows of a host's matrix with a leverage over 0.5. `dense` was opened on x. Past
 * VFL_MAX_GRAM_COLUMNS, it counts only the rows that a single column singles out. */
VFL_MUST_USE vfl_status vfl_privacy_singled_out(size_t *count, vfl_dense *dense,
                                                const vfl_matrix *x, vfl_error *err);

/* Warn if that count is not 0. */
void vfl_privacy_warn_singled_out(vfl_notes *notes, const char *host, size_t count);

#endif
