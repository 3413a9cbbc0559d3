/* One party's part of a fitted model, and its file, OUTPUT/NAME/model.json. */
#ifndef VFL_OUTPUT_MODEL_H
#define VFL_OUTPUT_MODEL_H

#include "core/encode/encoder.h"
#include "core/encode/target.h"
#include "core/link/link.h"

#define VFL_MODEL_FORMAT 3
#define VFL_RUN_ID_BYTES 33 /* 32 hexadecimal digits and a NUL */

#define VFL_BLUR_KEY_BYTES 32
#define VFL_BLUR_STEP (1.0 / 32)

/* The noise in the scores of a host that has no coefficients (fl/predict/shares.h). */
typedef struct {
    uint8_t key[VFL_BLUR_KEY_BYTES]; /* secret */
    double step;    /* the width of the noise in a score; for gaussian, in deviations of it */
    double *widths; /* and of that in each feature */
} vfl_blur;

/* What the guest has of one host's part of the model. */
typedef struct {
    const char *name;
    /* Unless the model is shared: the coefficients of the columns that the host serves, for one
     * outcome after another. Those are its standardised columns, times its basis if it has one. */
    vfl_numbers coefficients;
    struct vfl_model *disclosed; /* under "disclose": "model". It is written, but not read */
} vfl_host_part;

typedef struct vfl_model {
    const char *party;
    bool guest;
    char run[VFL_RUN_ID_BYTES]; /* the same in every party's file from one run */
    size_t hosts;
    vfl_labels labels; /* hosts have the classes only under one-vs-rest */
    bool exposure;     /* the guest's scores include the logarithm of an exposure */
    bool offset;       /* and an offset column */
    double l2, l1;
    bool converged;
    bool
        settled; /* a mini-batch fit ended as the job asked, and may be used though not converged */
    double event_rate; /* the guest's: of the rows as they were weighted; NaN if it is not known */
    double rounding;   /* a host's scores are multiples of this, unless it is 0 */
    struct vfl_model *alone; /* the guest's model of its own columns, or NULL */
    vfl_encoder *encoder;
    /* For each outcome, a coefficient for each column of the standardised matrix: at the guest the
     * intercept and then the features, at a host the features. */
    double *w;
    /* NULL, or standard errors laid out as w. The intercept's is that of the pooled intercept on
     * the raw scale. NaN marks one that does not exist. */
    double *standard_errors;
    /* Whether the hosts have their own coefficients. If not, a host's `w` is zeros, and its
     * `rounding` is the width of more noise. */
    bool shared;
    vfl_host_part host_parts[VFL_MAX_HOSTS]; /* the guest's */
    const double *basis;                     /* a closed host's: square, row after row */
    vfl_blur blur;
    double dispersion;     /* with them, or NaN */
    double freedom, reach; /* of the t distribution of a z, and its 95% point */
} vfl_model;

/* Draw the id of a new run. */
void vfl_run_id(char out[VFL_RUN_ID_BYTES]);

/* Say what the standard errors rest on. `clusters` is 0 unless they are robust. */
void vfl_model_set_dispersion(vfl_model *model, double dispersion, double freedom, double clusters);

static inline bool vfl_model_has_coefficients(const vfl_model *model)
{
    return model->guest || model->shared;
}

/* The length of one outcome's part of w. */
size_t vfl_model_columns(const vfl_model *model);

/* The coefficients that the guest keeps for the host of this name. VFL_EINPUT if it has none. */
VFL_MUST_USE vfl_status vfl_model_host_coefficients(vfl_numbers *out, const vfl_model *model,
                                                    const char *name, vfl_error *err);

/* A coefficient on the raw scale of the file. Without a standard error, all from `error` on are
 * NaN. The p-value is two-sided and the interval covers 95%. */
typedef struct {
    const char *name;
    double scale; /* the column's standard deviation: 0 for a constant */
    double value, error, z, p, low, high;
} vfl_estimate;

/* Estimates are numbered from 0: the features, then the columns dropped as constant. */
size_t vfl_model_estimates(const vfl_model *model);
vfl_estimate vfl_model_estimate(const vfl_model *model, size_t outcome, size_t index);

/* The party's term of the pooled raw-scale intercept: the guest's "intercept", a host's "offset".
 */
double vfl_model_offset(const vfl_model *model, size_t outcome);

/* The pooled intercept's standard error. NaN at a host, and if there is none. */
double vfl_model_intercept_error(const vfl_model *model, size_t outcome);

/* Tell the owner of a fitted model which columns its "monotone" trends have left flat. */
void vfl_model_warn_of_trends(const vfl_model *model, vfl_notes *notes);

/* The file's contents, which the caller deletes. NULL when memory runs out. */
cJSON *vfl_model_to_json(const vfl_model *model);

/* Read FOLDER/PARTY/model.json. The caller frees its encoders, and the rest lives in `arena`.
 * A missing, damaged or newer file is VFL_EINPUT, and leaves nothing to free. `w` comes back bit
 * for bit; the standard errors are not read. */
VFL_MUST_USE vfl_status vfl_model_read(vfl_model *out, vfl_arena *arena, const char *folder,
                                       const char *party, vfl_error *err);

void vfl_model_free_encoders(vfl_model *model);

#endif
