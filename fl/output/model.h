/* One party's part of a fitted model, and its file, OUTPUT/NAME/model.json. */
#ifndef VFL_OUTPUT_MODEL_H
#define VFL_OUTPUT_MODEL_H

#include "core/encode/encoder.h"
#include "core/encode/target.h"

#define VFL_RUN_ID_BYTES 33 /* 32 hexadecimal digits and a NUL */

typedef struct {
    const char *party;
    bool guest;
    char run[VFL_RUN_ID_BYTES]; /* the same in every party's file from one run */
    size_t hosts;
    vfl_labels labels; /* hosts have the classes only under one-vs-rest */
    bool exposure;     /* the guest's scores include the logarithm of an exposure */
    double l2, l1;
    vfl_encoder *encoder;
    /* For each outcome, a coefficient for each column of the standardised matrix: at the guest the
     * intercept and then the features, at a host the features. */
    double *w;
    /* NULL, or standard errors laid out as w. The intercept's is that of the pooled intercept on
     * the raw scale. NaN marks one that does not exist. */
    double *standard_errors;
} vfl_model;

/* The length of one outcome's part of w. */
size_t vfl_model_columns(const vfl_model *model);

/* Read FOLDER/PARTY/model.json. The caller frees out->encoder, and the rest lives in `arena`.
 * A missing, damaged or newer file is VFL_EINPUT. */
VFL_MUST_USE vfl_status vfl_model_read(vfl_model *out, vfl_arena *arena, const char *folder,
                                       const char *party, vfl_error *err);

#endif
