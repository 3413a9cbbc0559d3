/* One data party's way from its file to the matrices that are fitted and scored. train, fit, check
 * and predict all take it, and differ in how they find the rows that the parties have in common.
 * Nothing here speaks to another party. */
#ifndef VFL_DATA_DATASET_H
#define VFL_DATA_DATASET_H

#include "core/encode/drift.h"
#include "core/match/fingerprint.h"
#include "core/table/dictionary.h"
#include "fl/job/row_groups.h"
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
    bool borrowed;    /* the table and the labels are another dataset's, as in a fold */
    /* With `keeps_tables`, the tables that are dropped stay here: the data file's, and then any
     * validation file's. */
    bool keeps_tables;
    vfl_table *kept[2];
    bool streamed;    /* a host's file is not read until its joined lines are known */
    const char *path; /* of that file */
    vfl_fingerprint as_opened;
    vfl_rows joined;                   /* of the data file */
    size_t by_key[VFL_MAX_MATCH_KEYS]; /* the guest's: how many of those each key joined */
    size_t used_rows;                  /* of those, the trained on and the held out */
    vfl_grouped_rows training_rows, held_out_rows; /* the second may be of the validation file */
    vfl_ids held_out_ids;                          /* the guest's, once the table is dropped */
    vfl_encoder_limits limits;                     /* that privacy sets for the encoder */
    /* The guest's: the most exposed host that it guards, or NULL, and the people that this takes.
     */
    const char *guarded_host;
    double people_a_column;
    vfl_dictionary trained; /* digests of the guest's rows, if it has a validation file */
    vfl_encoder *encoder;
    vfl_labels labels; /* a host's has only the family */
    vfl_encoded training, validation;
} vfl_dataset;

/* The party's own section of the job. */
static inline const vfl_job_party *vfl_dataset_party(const vfl_dataset *data)
{
    return &data->job->parties[data->party];
}

/* Read the party's data file: as it was read in training, if the dataset has an encoder. */
VFL_MUST_USE vfl_status vfl_dataset_read(vfl_dataset *data, vfl_error *err);

/* The same for its ids and groups alone. */
VFL_MUST_USE vfl_status vfl_dataset_read_ids(vfl_dataset *data, vfl_error *err);

/* Read the rows on these lines of a streamed file. They are in rising order. */
VFL_MUST_USE vfl_status vfl_dataset_read_lines(vfl_dataset *data, vfl_rows lines, vfl_error *err);

/* VFL_EINPUT if the file has changed, so that two readings of it may not agree. */
VFL_MUST_USE vfl_status vfl_dataset_check_unchanged(const vfl_dataset *data, vfl_error *err);

/* Keep the counts of a join, unless it is a validation file's. */
void vfl_dataset_count_keys(vfl_dataset *guest, const size_t by_key[VFL_MAX_MATCH_KEYS]);

/* The guest finds the groups of the joined rows of the file that was read last. Those of a
 * validation file that were trained on are left out. */
VFL_MUST_USE vfl_status vfl_dataset_group_rows(vfl_row_groups *out, vfl_dataset *guest,
                                               vfl_rows joined, vfl_error *err);

/* Divide the joined rows into training and held-out ones, alike at every party. */
VFL_MUST_USE vfl_status vfl_dataset_split(vfl_dataset *data, vfl_rows joined,
                                          vfl_row_groups row_groups, vfl_error *err);

#define VFL_AUTO_NEEDS_TWO_CLASSES                                                                 \
    "\"auto\" for bins or monotone needs a label with two classes: set guest.event"

/* VFL_EINPUT if the label has more classes than the job's settings make sense for. */
VFL_MUST_USE vfl_status vfl_check_two_classes(const vfl_job *job, const vfl_labels *labels,
                                              vfl_error *err);

/* Take the table and the labels of a dataset that outlives this one. */
void vfl_dataset_borrow(vfl_dataset *out, const vfl_dataset *whole);

/* The dataset of one fold: its rows are held out, and the other training rows are learned from. It
 * borrows the table and the labels, and starts as any other. */
VFL_MUST_USE vfl_status vfl_dataset_fold(vfl_dataset *out, vfl_dataset *whole, size_t fold,
                                         vfl_error *err);

/* Learn the labels and the encoder from the training rows. An encoder that the caller has put in
 * the dataset is kept. `device` serves low-rank imputation. */
VFL_MUST_USE vfl_status vfl_dataset_learn(vfl_dataset *data, const vfl_device *device,
                                          vfl_error *err);

/* The guest's encoder has learnt from the weights. Where one user holds all the files, a host's
 * learns again with them, if that could change it. Between companies they are secret, and a host
 * whose quantiles would have used them is told so. */
VFL_MUST_USE vfl_status vfl_dataset_learn_weighted(vfl_dataset *host, const double *weights,
                                                   vfl_error *err);
void vfl_dataset_warn_of_unweighted(const vfl_dataset *host);

/* VFL_EINPUT if the encoder gives more columns than the job's solver can train on. One whose
 * bins may yet be merged or dropped passes for now. */
VFL_MUST_USE vfl_status vfl_dataset_check_width(const vfl_dataset *data, vfl_error *err);

/* A column that one huge cell flattens is lost to the model. Under a penalty, that is the optimum,
 * and is worth a warning; with none, there is no reaching it. */
VFL_MUST_USE vfl_status vfl_dataset_check_extremes(const vfl_dataset *data, vfl_error *err);

/* Encode the training and the held-out rows, in the place of any earlier ones. With `quietly`, it
 * says nothing of them. */
VFL_MUST_USE vfl_status vfl_dataset_encode(vfl_dataset *data, bool quietly, vfl_error *err);

void vfl_dataset_drop_table(vfl_dataset *data);
void vfl_dataset_free_kept_tables(vfl_dataset *data);

/* The same for the party's validation file, or if it has none its data file again: read it, join
 * it, and encode the joined rows. */
VFL_MUST_USE vfl_status vfl_dataset_read_validation(vfl_dataset *data, vfl_error *err);
VFL_MUST_USE vfl_status vfl_dataset_encode_validation(vfl_dataset *data, vfl_rows joined,
                                                      vfl_row_groups row_groups, vfl_error *err);

/* The last step of that, once `held_out_rows` are set. It drops the table. */
VFL_MUST_USE vfl_status vfl_dataset_encode_held_out(vfl_dataset *data, vfl_error *err);

/* Encode rows to be predicted, which need no labels, into `validation`, and add them to `drift`.
 * The table is kept. */
VFL_MUST_USE vfl_status vfl_dataset_encode_new(vfl_dataset *data, vfl_rows joined, vfl_drift *drift,
                                               vfl_error *err);

void vfl_dataset_free(vfl_dataset *data);

/* The matrix's columns, and the feature in one of them: NULL for the intercept. */
size_t vfl_dataset_columns(const vfl_dataset *data);
const vfl_feature *vfl_dataset_feature(const vfl_dataset *data, size_t column);

/* What each column's coefficient may be, in the dataset's arena. NULL when memory runs out. */
vfl_sign *vfl_dataset_signs(vfl_dataset *data);

/* Centring the columns moves the intercept. The party's part of the intercept on the raw scale is
 * the product of this vector and its coefficients. It too lives in the arena, or is NULL. */
double *vfl_dataset_centring(vfl_dataset *data);

/* Warn "`what`: "a", "b" and 3 more" of the features that `marked` picks out, if there are any. */
void vfl_dataset_warn_of_columns(const vfl_dataset *data, const bool *marked, const char *what);

void vfl_dataset_warn_of_collinear(const vfl_dataset *data, const bool *marked);
void vfl_dataset_warn_of_missing_errors(const vfl_dataset *data, const bool *marked);

/* The party's model, in the dataset's arena. The caller fills in `w`, and `standard_errors` if the
 * job asks for them. */
VFL_MUST_USE vfl_status vfl_dataset_model(vfl_model *out, vfl_dataset *data, const char *run,
                                          double l2, double l1, vfl_error *err);

/* Each column's name, after "+ " if a larger value raises the score, "- " if it lowers it, and "~ "
 * otherwise. They live in the dataset's arena, which the caller checks. */
vfl_names vfl_dataset_disclosure(vfl_dataset *data, const vfl_model *model);

#endif
