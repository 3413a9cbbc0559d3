/* One data party's way from its file to the matrices that are fitted and scored. train, fit, check
 * and predict all take it, and differ in how they find the rows that the parties have in common.
 * Nothing here speaks to another party. */
#ifndef VFL_FIT_DATASET_H
#define VFL_FIT_DATASET_H

#include "fl/job/job.h"
#include "fl/output/model.h"

/* The most columns whose Gram matrix a party forms in training. */
#define VFL_MAX_PARTY_COLUMNS 5000

/* Some rows, encoded. It may have none. */
typedef struct {
    vfl_matrix x;      /* the guest's starts with a column of ones */
    vfl_target target; /* the guest's */
} vfl_encoded;

/* Start it as {.job = ..., .party = ..., .notes = ...}, and free it even after a failure. */
typedef struct {
    const vfl_job *job;
    size_t party; /* VFL_GUEST, or a host's number */
    vfl_notes *notes;
    vfl_arena arena;
    vfl_table *table; /* the file that was read last, until it is dropped */
    bool borrowed;
    vfl_rows training_rows, held_out_rows; /* of the data file */
    vfl_encoder *encoder;
    vfl_labels labels; /* a host's has only the family */
    vfl_encoded training, validation;
} vfl_dataset;

/* Read the party's data file: as it was read in training, if the dataset has an encoder. */
VFL_MUST_USE vfl_status vfl_dataset_read(vfl_dataset *data, vfl_error *err);

/* Divide the joined rows into training and held-out ones, alike at every party. */
VFL_MUST_USE vfl_status vfl_dataset_split(vfl_dataset *data, vfl_rows joined, vfl_error *err);

/* The dataset of one fold: its rows are held out, and the other training rows are learned from. It
 * borrows the table and the labels, and starts as any other. */
VFL_MUST_USE vfl_status vfl_dataset_fold(vfl_dataset *out, vfl_dataset *whole, size_t fold,
                                         vfl_error *err);

/* Learn the labels and the encoder from the training rows. An encoder that the caller has put in
 * the dataset is kept. `device` serves low-rank imputation. */
VFL_MUST_USE vfl_status vfl_dataset_learn(vfl_dataset *data, const vfl_device *device,
                                          vfl_error *err);

/* VFL_EINPUT if the encoder gives more columns than the job's solver can train on. */
VFL_MUST_USE vfl_status vfl_dataset_check_width(const vfl_dataset *data, vfl_error *err);

/* Encode the training and the held-out rows. */
VFL_MUST_USE vfl_status vfl_dataset_encode(vfl_dataset *data, vfl_error *err);

void vfl_dataset_drop_table(vfl_dataset *data);

/* The same for the party's validation file, or if it has none its data file again: read it, join
 * it, and encode the joined rows. */
VFL_MUST_USE vfl_status vfl_dataset_read_validation(vfl_dataset *data, vfl_error *err);
VFL_MUST_USE vfl_status vfl_dataset_encode_validation(vfl_dataset *data, vfl_rows joined,
                                                      vfl_error *err);

/* Encode rows to be predicted, which need no labels, into `validation`. The table is kept. */
VFL_MUST_USE vfl_status vfl_dataset_encode_new(vfl_dataset *data, vfl_rows joined, vfl_error *err);

void vfl_dataset_free(vfl_dataset *data);

/* The matrix's columns, and the feature in one of them: NULL for the intercept. */
size_t vfl_dataset_columns(const vfl_dataset *data);
const vfl_feature *vfl_dataset_feature(const vfl_dataset *data, size_t column);

/* Warn "`what`: "a", "b" and 3 more" of the features that `marked` picks out, if there are any. */
void vfl_dataset_warn_of_columns(const vfl_dataset *data, const bool *marked, const char *what);

/* The party's model, in the dataset's arena. The caller fills in `w`, and `standard_errors` if the
 * job asks for them. */
VFL_MUST_USE vfl_status vfl_dataset_model(vfl_model *out, vfl_dataset *data, const char *run,
                                          double l2, double l1, vfl_error *err);

#endif
