/* The columns of a dataset's matrix, and the model that has a coefficient for each. */
#include "core/base/student.h"
#include "core/base/utf8.h"
#include "core/encode/bins.h"
#include "fl/data/dataset.h"

#include <math.h>
#include <stdio.h>

#define NAMES_SHOWN 8
#define NAME_BYTES 72

size_t vfl_dataset_columns(const vfl_dataset *data)
{
    return vfl_encoder_features(data->encoder, NULL) + (data->party == VFL_GUEST);
}

const vfl_feature *vfl_dataset_feature(const vfl_dataset *data, size_t column)
{
    const size_t intercepts = data->party == VFL_GUEST;
    const vfl_feature *features = NULL;

    vfl_encoder_features(data->encoder, &features);
    return column < intercepts ? NULL : &features[column - intercepts];
}

vfl_sign *vfl_dataset_signs(vfl_dataset *data)
{
    const size_t columns = data->encoder != NULL ? vfl_dataset_columns(data) : 0;
    vfl_sign *signs = VFL_NEW(&data->arena, vfl_sign, columns);

    for (size_t j = 0; j < columns && signs != NULL; j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        if (feature != NULL)
            signs[j] = feature->sign;
    }
    return signs;
}

double *vfl_dataset_centring(vfl_dataset *data)
{
    double *centring = VFL_NEW(&data->arena, double, vfl_dataset_columns(data));

    for (size_t j = 0; j < vfl_dataset_columns(data) && centring != NULL; j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        centring[j] = feature != NULL ? -feature->mean / feature->scale : 1;
    }
    return centring;
}

void vfl_dataset_warn_of_columns(const vfl_dataset *data, const bool *marked, const char *what)
{
    char list[NAMES_SHOWN * (NAME_BYTES + sizeof ", \"\"")];
    size_t used = 0, count = 0;

    for (size_t j = 0; j < vfl_dataset_columns(data); j++) {
        const vfl_feature *feature = vfl_dataset_feature(data, j);
        if (feature != NULL && feature->sign != VFL_SIGN_ZERO && marked[j] &&
            ++count <= NAMES_SHOWN)
            used += (size_t)snprintf(list + used, sizeof list - used, "%s\"%.*s\"",
                                     count > 1 ? ", " : "", vfl_utf8_cut(feature->name, NAME_BYTES),
                                     feature->name);
    }
    if (count > NAMES_SHOWN)
        vfl_warn(data->notes, "%s: %s and %zu more", what, list, count - NAMES_SHOWN);
    else if (count > 0)
        vfl_warn(data->notes, "%s: %s", what, list);
}

void vfl_dataset_warn_of_collinear(const vfl_dataset *data, const bool *marked)
{
    vfl_dataset_warn_of_columns(
        data, marked, "collinear with this party's earlier columns, and so left out of the fit");
}

void vfl_dataset_warn_of_missing_errors(const vfl_dataset *data, const bool *marked)
{
    vfl_dataset_warn_of_columns(data, marked,
                                "no standard error exists for columns that are collinear with "
                                "another party's, or separate the labels");
}

/* The share of events that the model was fitted to; NaN if the party knows of none. */
static double event_rate(const vfl_dataset *data)
{
    if (data->job->model.balanced)
        return 0.5;
    if (data->party == VFL_GUEST && data->labels.classes.count == 2)
        return vfl_target_mean(&data->training.target);
    return NAN;
}

vfl_status vfl_dataset_model(vfl_model *out, vfl_dataset *data, const char *run, double l2,
                             double l1, vfl_error *err)
{
    const size_t size = vfl_labels_outcomes(&data->labels) * vfl_dataset_columns(data);

    *out = (vfl_model){.party = vfl_dataset_party(data)->name,
                       .guest = data->party == VFL_GUEST,
                       .hosts = data->job->party_count - VFL_FIRST_HOST,
                       .labels = data->labels,
                       .exposure = vfl_dataset_party(data)->table.exposure != NULL,
                       .offset = vfl_dataset_party(data)->table.offset != NULL,
                       .event_rate = event_rate(data),
                       .shared = true,
                       .dispersion = NAN,
                       .freedom = INFINITY,
                       .reach = vfl_student_95(INFINITY),
                       .l2 = l2,
                       .l1 = l1,
                       .encoder = data->encoder,
                       .w = VFL_NEW(&data->arena, double, size)};
    if (data->job->model.standard_errors)
        out->standard_errors = VFL_NEW(&data->arena, double, size);
    snprintf(out->run, sizeof out->run, "%s", run);
    return vfl_arena_check(&data->arena, err);
}

vfl_names vfl_dataset_disclosure(vfl_dataset *data, const vfl_model *model)
{
    const double *w = model->w + model->guest;
    vfl_names names = {0, VFL_NEW(&data->arena, const char *, vfl_encoder_columns(data->encoder))};

    for (size_t c = 0; c < vfl_encoder_columns(data->encoder) && names.items != NULL; c++) {
        const vfl_column_summary column = vfl_column_about(data->encoder, c);
        const int trend =
            vfl_labels_outcomes(&model->labels) == 1 ? vfl_column_trend(data->encoder, c, w) : 0;
        if (column.dropped == NULL)
            names.items[names.count++] =
                vfl_arena_printf(&data->arena, "%c %s", "-~+"[trend + 1], column.name);
    }
    return names;
}
