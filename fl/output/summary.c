#include "fl/output/summary.h"

#include "core/base/json.h"
#include "core/encode/bins.h"
#include "core/table/dates.h"
#include "fl/output/validation.h"

#include <math.h>

#define SUMMARY_FORMAT 1

/* If memory runs out, each put_ function clears *ok, and later calls do no harm. */

static void put_text(bool *ok, cJSON *parent, const char *key, const char *text)
{
    vfl_json_put(ok, parent, key, text != NULL ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void put_bins(bool *ok, cJSON *parent, const vfl_outcome_metrics *metrics,
                     vfl_family_kind family)
{
    cJSON *bins = vfl_json_put(ok, parent, "bins", cJSON_CreateArray());

    for (const vfl_bin *bin = metrics->bins; bin < metrics->bins + metrics->bin_count; bin++) {
        cJSON *json = vfl_json_put(ok, bins, NULL, cJSON_CreateObject());
        vfl_json_put_number(ok, json, "share", bin->share);
        vfl_json_put_number(ok, json, "predicted", bin->predicted);
        vfl_json_put_number(ok, json, "observed", bin->observed);
        if (family != VFL_GAUSSIAN)
            vfl_json_put_number(ok, json, "lift", bin->lift);
    }
}

static void put_confusion(bool *ok, cJSON *parent, const double *confusion, vfl_names classes)
{
    cJSON *by_truth = vfl_json_put(ok, parent, "confusion", cJSON_CreateObject());

    for (size_t t = 0; t < classes.count; t++) {
        cJSON *row = vfl_json_put(ok, by_truth, classes.items[t], cJSON_CreateObject());
        for (size_t p = 0; p < classes.count; p++)
            vfl_json_put_number(ok, row, classes.items[p], confusion[t * classes.count + p]);
    }
}

static void put_classes(bool *ok, cJSON *parent, const vfl_outcome_metrics *by_class,
                        vfl_names classes)
{
    cJSON *by_label = vfl_json_put(ok, parent, "classes", cJSON_CreateObject());

    for (size_t k = 0; k < classes.count; k++) {
        cJSON *json = vfl_json_put(ok, by_label, classes.items[k], cJSON_CreateObject());
        vfl_json_put_number(ok, json, "auc", by_class[k].auc);
        vfl_json_put_number(ok, json, "gini", by_class[k].gini);
        vfl_json_put_number(ok, json, "ks", by_class[k].ks);
        vfl_json_put_number(ok, json, "log_loss", by_class[k].log_loss);
        vfl_json_put_number(ok, json, "brier", by_class[k].brier);
        put_bins(ok, json, &by_class[k], VFL_BINOMIAL);
    }
}

static void put_metrics(bool *ok, cJSON *parent, const char *key, const vfl_metrics *metrics,
                        const vfl_labels *labels)
{
    if (metrics == NULL)
        return;

    cJSON *json = vfl_json_put(ok, parent, key, cJSON_CreateObject());
    for (const vfl_figure *figure = vfl_figures; figure < vfl_figures + VFL_FIGURES; figure++) {
        const double value = vfl_figure_value(figure, metrics);
        if (vfl_figure_applies(figure, labels->family))
            vfl_json_put_number(ok, json, figure->key, value);
    }
    vfl_json_put_number(ok, json, "rows", (double)metrics->rows);
    if (metrics->confusion != NULL)
        put_confusion(ok, json, metrics->confusion, labels->classes);
    if (metrics->by_class != NULL)
        put_classes(ok, json, metrics->by_class, labels->classes);
    else
        put_bins(ok, json, &metrics->overall, labels->family);
}

static void put_cross_validation(bool *ok, cJSON *parent, const vfl_run_record *record)
{
    if (record->candidate_count == 0)
        return;

    cJSON *list = vfl_json_put(ok, parent, "cross_validation", cJSON_CreateArray());
    for (size_t i = 0; i < record->candidate_count; i++) {
        const vfl_candidate *candidate = &record->candidates[i];
        cJSON *json = vfl_json_put(ok, list, NULL, cJSON_CreateObject());
        vfl_json_put_number(ok, json, "l2", candidate->l2);
        vfl_json_put_number(ok, json, "l1", candidate->l1);
        vfl_json_put_number(ok, json, "loss", candidate->loss);
        vfl_json_put_number(ok, json, "standard_error", candidate->loss_error);
        vfl_json_put(ok, json, "chosen", cJSON_CreateBool(candidate->chosen));
    }
}

static cJSON *put_gain(bool *ok, cJSON *parent, const char *key, const vfl_results *results,
                       vfl_gain gain)
{
    cJSON *json = vfl_json_put(ok, parent, key, cJSON_CreateObject());

    put_text(ok, json, "figure", vfl_main_figure(results->model->labels.family)->key);
    vfl_json_put_number(ok, json, "with", gain.with);
    vfl_json_put_number(ok, json, "without", gain.alone);
    vfl_json_put_number(ok, json, "gain", gain.gain);
    if (!isnan(gain.low)) {
        vfl_json_put_number(ok, json, "low", gain.low);
        vfl_json_put_number(ok, json, "high", gain.high);
    }
    return json;
}

static void put_worth(bool *ok, cJSON *parent, const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_job *job = results->job;
    cJSON *coverage = vfl_json_put(ok, parent, "coverage", cJSON_CreateObject()), *hosts = NULL,
          *disclosed = NULL;

    vfl_json_put_number(ok, coverage, "match_rate",
                        (double)record->coverage.matched / (double)record->coverage.rows);
    vfl_json_put_number(ok, coverage, "matched", record->coverage.matched_mean);
    vfl_json_put_number(ok, coverage, "unmatched", record->coverage.unmatched_mean);
    vfl_json_put_number(ok, coverage, "rows", (double)record->coverage.rows);
    vfl_json_put_number(ok, coverage, "matched_rows", (double)record->coverage.matched);
    cJSON *by_key = vfl_json_put(ok, coverage, "by_key", cJSON_CreateArray());
    const size_t keys = job->parties[VFL_GUEST].table.match.count;
    for (size_t k = 0; k < vfl_max(keys, 1); k++)
        vfl_json_put_number(
            ok, by_key, NULL,
            (double)(keys > 0 ? record->coverage.by_key[k] : record->coverage.matched));
    put_gain(ok, parent, "uplift", results, results->uplift);
    put_gain(ok, parent, "book_uplift", results, results->all_guest_rows);
    put_metrics(ok, parent, "unmatched_metrics", results->unmatched, &results->model->labels);
    for (size_t host = 0; host < results->model->hosts; host++) {
        const char *name = job->parties[VFL_FIRST_HOST + host].name;
        const vfl_names columns = record->disclosed[host];
        if (record->without[host] != NULL) {
            if (hosts == NULL)
                hosts = vfl_json_put(ok, parent, "host_uplift", cJSON_CreateObject());
            put_gain(ok, hosts, name, results, results->hosts[host]);
        }
        if (columns.count == 0)
            continue;
        if (disclosed == NULL)
            disclosed = vfl_json_put(ok, parent, "disclosed", cJSON_CreateObject());
        cJSON *signs = vfl_json_put(ok, disclosed, name, cJSON_CreateObject());
        for (size_t c = 0; c < columns.count; c++)
            put_text(ok, signs, columns.items[c] + 2, (char[]){columns.items[c][0], '\0'});
    }
}

/* The object of that key, which is added if there is none yet. */
static cJSON *object_at(bool *ok, cJSON *parent, const char *key)
{
    cJSON *json = cJSON_GetObjectItemCaseSensitive(parent, key);

    return json != NULL ? json : vfl_json_put(ok, parent, key, cJSON_CreateObject());
}

static void put_challengers(bool *ok, cJSON *parent, const vfl_evaluation *found,
                            const vfl_labels *labels)
{
    for (size_t c = 0; c < VFL_CHALLENGERS; c++)
        if (found->challengers[c] != NULL)
            put_metrics(ok, object_at(ok, parent, "challengers"), vfl_challengers_named[c].key,
                        found->challengers[c], labels);
}

static void put_slices(bool *ok, cJSON *parent, const vfl_results *results)
{
    const vfl_labels *labels = &results->model->labels;

    for (size_t p = 0; p < results->record->slice_count; p++) {
        const vfl_slice *slice = &results->record->slices[p];
        cJSON *json = NULL;
        if (slice->division == VFL_BLOCKS || slice->withheld)
            continue;
        if (slice->division == VFL_MONTHS)
            json = object_at(ok, object_at(ok, parent, "by_month"),
                             vfl_month_named(slice->month).text);
        else
            json =
                vfl_json_put(ok, object_at(ok, object_at(ok, parent, "by_segment"), slice->column),
                             slice->level, cJSON_CreateObject());
        put_metrics(ok, json, "metrics", results->slices[p].model, labels);
        put_metrics(ok, json, "baseline_metrics", results->slices[p].baseline, labels);
        put_challengers(ok, json, &results->slices[p], labels);
    }
}

static void put_stability(bool *ok, cJSON *parent, const vfl_results *results)
{
    const vfl_encoder *encoder = results->model->encoder;
    cJSON *json = vfl_json_put(ok, parent, "stability", cJSON_CreateObject());

    vfl_json_put_number(ok, json, "score", vfl_results_stability(results));
    cJSON *columns = vfl_json_put(ok, json, "columns", cJSON_CreateObject());
    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++)
        vfl_json_put_number(ok, columns, vfl_column_about(encoder, c).name,
                            results->record->drift[c]);
}

static void put_budget(bool *ok, cJSON *parent, const vfl_results *results)
{
    const vfl_budget *budget = &results->record->budget;
    cJSON *json = vfl_json_put(ok, parent, "label_privacy", cJSON_CreateObject());

    vfl_json_put_number(ok, json, "epsilon", results->job->privacy.epsilon);
    vfl_json_put_number(ok, json, "delta", results->job->privacy.delta);
    vfl_json_put_number(ok, json, "noise", budget->deviation);
    vfl_json_put_number(ok, json, "runs", (double)budget->runs);
    vfl_json_put_number(ok, json, "epsilon_spent", budget->epsilon);
    vfl_json_put_number(ok, json, "delta_spent", budget->delta);

    cJSON *cost = vfl_json_put(ok, json, "cost", cJSON_CreateObject());
    put_text(ok, cost, "figure", vfl_main_figure(results->model->labels.family)->key);
    vfl_json_put_number(ok, cost, "without_noise", results->noise_cost.with);
    vfl_json_put_number(ok, cost, "with_noise", results->noise_cost.alone);
    vfl_json_put_number(ok, cost, "loss", results->noise_cost.gain);
}

static void put_costs(bool *ok, cJSON *parent, const vfl_run_record *record)
{
    put_text(ok, parent, "device", record->device);
    put_text(ok, parent, "back_end", record->back_end);
    put_text(ok, parent, "hardware", record->hardware);

    cJSON *seconds = vfl_json_put(ok, parent, "seconds", cJSON_CreateObject());
    vfl_json_put_number(ok, seconds, "total", record->total_seconds);
    vfl_json_put_number(ok, seconds, "pass", record->pass_seconds);
    for (size_t i = 0; i < record->phase_count; i++)
        vfl_json_put_number(ok, seconds, record->phases[i].name, record->phases[i].seconds);
    vfl_json_put_number(ok, parent, "bytes_sent", (double)record->bytes_sent);
}

static void put_notes(bool *ok, cJSON *parent, const vfl_notes *notes)
{
    cJSON *warnings = vfl_json_put(ok, parent, "warnings", cJSON_CreateArray());
    cJSON *others = vfl_json_put(ok, parent, "notes", cJSON_CreateArray());

    for (const vfl_note_entry *note = notes->first; note != NULL; note = note->next)
        put_text(ok, note->warning ? warnings : others, NULL, note->text);
}

static cJSON *start_summary(bool *ok, const vfl_model *model, size_t rows)
{
    cJSON *json = cJSON_CreateObject();

    vfl_json_put_number(ok, json, "format", SUMMARY_FORMAT);
    put_text(ok, json, "run", model->run);
    put_text(ok, json, "family", vfl_family_of(model->labels.family)->name);
    vfl_json_put_number(ok, json, "rows", (double)rows);
    return json;
}

static cJSON *if_whole(cJSON *json, bool ok)
{
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}

cJSON *vfl_training_summary(const vfl_results *results)
{
    const vfl_run_record *record = results->record;
    const vfl_labels *labels = &results->model->labels;
    bool ok = true;
    cJSON *json = start_summary(&ok, results->model, record->rows);

    vfl_json_put_number(&ok, json, "passes", (double)record->passes);
    vfl_json_put_number(&ok, json, "full_passes", record->full_passes);
    vfl_json_put(&ok, json, "converged", cJSON_CreateBool(record->converged));
    cJSON *loss = vfl_json_put(&ok, json, "loss", cJSON_CreateArray());
    for (size_t i = 0; i < record->loss.count; i++)
        vfl_json_put_number(&ok, loss, NULL, record->loss.items[i]);

    put_metrics(&ok, json, "metrics", results->training.model, labels);
    put_metrics(&ok, json, "baseline_metrics", results->training.baseline, labels);
    put_metrics(&ok, json, "validation_metrics", results->validation.model, labels);
    put_metrics(&ok, json, "baseline_validation_metrics", results->validation.baseline, labels);
    put_cross_validation(&ok, json, record);
    vfl_json_put_number(&ok, json, "l2", results->model->l2);
    if (results->model->dispersion >= 0)
        vfl_json_put_number(&ok, json, "dispersion", results->model->dispersion);
    if (results->model->hosts > 0)
        put_worth(&ok, json, results);
    put_challengers(&ok, json, &results->validation, labels);
    if (isfinite(results->advantage.gain))
        put_text(&ok, put_gain(&ok, json, "advantage", results, results->advantage), "challenger",
                 vfl_challengers_named[results->best_challenger].key);
    put_slices(&ok, json, results);
    if (record->drift != NULL)
        put_stability(&ok, json, results);
    if (record->noisy)
        put_budget(&ok, json, results);
    if (record->federated) {
        put_text(&ok, json, "protocol", results->job->two_party ? "two_party" : "arbiter");
        put_text(&ok, json, "cipher",
                 results->job->cipher == VFL_CIPHER_LATTICE ? "lattice" : "paillier");
        put_text(&ok, json, "layout",
                 record->layout == VFL_LAYOUT_FEATURES ? "features" : "residuals");
    }
    put_costs(&ok, json, record);
    put_notes(&ok, json, record->notes);
    return if_whole(json, ok);
}

cJSON *vfl_prediction_summary(const vfl_model *model, size_t scored, size_t unmatched,
                              const vfl_metrics *metrics, const vfl_metrics *alone,
                              const vfl_notes *notes)
{
    bool ok = true;
    cJSON *json = start_summary(&ok, model, scored);

    vfl_json_put_number(&ok, json, "unmatched", (double)unmatched);
    put_metrics(&ok, json, "metrics", metrics, &model->labels);
    put_metrics(&ok, json, "unmatched_metrics", alone, &model->labels);
    put_notes(&ok, json, notes);
    return if_whole(json, ok);
}
