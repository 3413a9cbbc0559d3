/* What a party can test alone of the sums that training would show: those over all its training
 * rows, over each fold and over each batch. docs/security.md explains the guards. */
#ifndef VFL_PRIVACY_GUARDS_H
#define VFL_PRIVACY_GUARDS_H

#include "fl/data/dataset.h"

/* Batches differ in size by a row at most, and none is shorter than train.batch_size. */
size_t vfl_batch_count(const vfl_job *job, size_t rows);

typedef struct {
    double singled_out; /* rows or people, by our columns */
    double sums;        /* that we would get of each part */
    double row_bits;    /* a host's: what it takes to tell its rows apart */
    double people;      /* the guest's: effective ones, in the smallest part */
    double label_bits;  /* the guest's: their labels' uncertainty, in the poorest part and class */
} vfl_exposure;

/* Learn, encode and test. With `tame`, learn again with ever more clipping and pooling,
 * for as long as that is needed and may help. */
VFL_MUST_USE vfl_status vfl_dataset_guard(vfl_exposure *out, vfl_dataset *data,
                                          const vfl_device *device, bool tame, vfl_error *err);

/* The uncertainty in one label, in the class that has least. */
double vfl_label_entropy(const vfl_dataset *guest, vfl_span rows);

/* The guards between the guest and one host. Each gives VFL_EINPUT and a remedy if it trips. */
VFL_MUST_USE vfl_status vfl_guard_labels(const vfl_job *job, vfl_exposure guest, vfl_exposure host,
                                         const char *name, vfl_error *err);
VFL_MUST_USE vfl_status vfl_guard_host(const vfl_job *job, vfl_exposure guest, vfl_exposure host,
                                       vfl_error *err);

/* Under the policy "warn", a guard's refusal becomes a warning. */
VFL_MUST_USE vfl_status vfl_guard_apply(vfl_status verdict, const vfl_job *job, vfl_notes *notes,
                                        vfl_error *err);

#endif
