/* A data party's rows: read, matched with the other parties', and encoded. */
#ifndef VFL_TRAIN_DATA_H
#define VFL_TRAIN_DATA_H

#include "core/dense/dense.h"
#include "fl/protocol/party.h"

typedef struct {
    vfl_matrix x;      /* the guest's starts with a column of ones */
    vfl_target target; /* the guest's */
} vfl_sample;

typedef struct {
    vfl_table *table; /* until it has been encoded */
    vfl_rows joined;
    vfl_encoder *encoder;
    vfl_labels labels;
    vfl_sample training;   /* quantised */
    vfl_sample validation; /* the leader's; it may have no rows */
    vfl_dense *dense; /* on the training rows: on the CPU, until the party has chosen its device */
} vfl_data;

/* The steps, in order. The data parties take each together. */
VFL_MUST_USE vfl_status vfl_data_read(vfl_data *data, vfl_party *party, vfl_error *err);
VFL_MUST_USE vfl_status vfl_data_align(vfl_data *data, vfl_party *party, vfl_error *err);
VFL_MUST_USE vfl_status vfl_data_encode(vfl_data *data, vfl_party *party, vfl_error *err);

/* The same three steps for the job's validation files. Only leaders call it. */
VFL_MUST_USE vfl_status vfl_data_add_validation(vfl_data *data, vfl_party *party, vfl_error *err);

/* The name of a column of the matrix. */
const char *vfl_data_column_name(const vfl_data *data, size_t column);

void vfl_data_free(vfl_data *data);

#endif
