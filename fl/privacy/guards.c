#include "fl/privacy/guards.h"

#include "core/encode/bins.h"
#include "core/encode/limits.h"
#include "core/privacy/exposure.h"
#include "fl/privacy/ledger.h"

#include <math.h>

/* The guest gets a batch's sums again in every pass, and they add up to many rows' worth. */
#define LEAST_BATCH_PEOPLE 100
/* With fewer, the label picks out a row as a level of a column would: by a leverage of a half. */
#define LEAST_EVENTS 3
/* An amount with this share of the variance is nearly all of a sum over the labels. */
#define MOST_LABEL_SHARE 0.9
/* With fewer features than this, the passes of a fit are enough to tell their effects apart. */
#define FEATURES_THAT_HIDE 8
/* A search could name the holders of a flag that fewer people have. */
#define LEAST_HOLDERS 10

/* One row of the host may join several of the guest's, and one person may have several rows. */
static vfl_status count_people(size_t *out, vfl_dataset *host, vfl_error *err)
{
    const vfl_grouped_rows training = host->training_rows, held_out = host->held_out_rows;
    bool *joined = VFL_NEW(&host->arena, bool, vfl_table_ids(host->table).count);
    size_t rows = 0;

    VFL_TRY(vfl_arena_check(&host->arena, err));
    for (size_t i = 0; i < host->joined.count; i++) {
        rows += !joined[host->joined.index[i]];
        joined[host->joined.index[i]] = true;
    }
    *out = vfl_min(rows, vfl_count_people(training, (vfl_span){0, training.rows.count}) +
                             vfl_count_people(held_out, (vfl_span){0, held_out.rows.count}));
    return VFL_OK;
}

static vfl_status guard_join(vfl_dataset *host, vfl_error *err)
{
    const size_t least = host->job->parties[host->party].min_rows;
    size_t people = 0;

    VFL_TRY(count_people(&people, host, err));
    if (people >= least)
        return VFL_OK;
    return vfl_refuse(err, "the join has fewer people than its hosts[].min_rows",
                      "the join has %zu %s, and hosts.%zu.min_rows is %zu", people,
                      people == 1 ? "person" : "people", host->party - VFL_FIRST_HOST, least);
}

/* A column's weights of evidence are one number for each bin. */
static double count_parameters(const vfl_encoder *encoder)
{
    size_t count = 0;

    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++) {
        const vfl_column_summary column = vfl_column_about(encoder, c);
        count += column.coding == VFL_WOE ? column.bins - 1 : column.features;
    }
    return (double)count;
}

/* Down to three binary digits. The exact entropy of a flag would tell how many rows have it. */
static double coarsen(double value)
{
    int exponent = 0;
    const double fraction = frexp(value, &exponent);

    return ldexp(floor(8 * fraction) / 8, exponent);
}

/* The guest's own gradients show how the host's scores go with its columns. A rare flag among few
 * other features then shows as the sum of a few of the guest's rows, which a search can name. */
static vfl_status prepare_in_hiding(vfl_dataset *host, const vfl_device *device, vfl_error *err)
{
    const vfl_job *job = host->job;
    const bool closed = job->parties[host->party].disclose == VFL_DISCLOSE_NOTHING;
    vfl_notes *notes = host->notes;
    vfl_notes held_back = {0};

    host->notes = &held_back;
    vfl_status status = vfl_dataset_prepare(host, device, err);
    if (status == VFL_OK && closed && !job->one_machine && !job->privacy.warn &&
        host->limits.least_people == 0 && vfl_dataset_columns(host) < FEATURES_THAT_HIDE) {
        vfl_notes_free(&held_back);
        host->limits.least_people = LEAST_HOLDERS;
        status = vfl_dataset_prepare(host, device, err);
    }
    host->notes = notes;
    vfl_notes_pass_on(notes, &held_back);
    return status;
}

vfl_status vfl_host_prepare(vfl_declaration *out, vfl_dataset *host, const vfl_device *device,
                            bool pool, vfl_error *err)
{
    double row_bits = 0;

    VFL_TRY(guard_join(host, err));
    if (pool)
        host->limits.least_people = VFL_LEAST_PEOPLE;
    VFL_TRY(prepare_in_hiding(host, device, err));
    VFL_TRY(vfl_row_bits(&row_bits, &host->training.x, err));
    /* Weights of evidence are still 0, and each bin will have its own. */
    for (size_t c = 0; c < vfl_encoder_columns(host->encoder); c++)
        if (vfl_column_about(host->encoder, c).coding == VFL_WOE)
            row_bits += vfl_column_entropy(host->encoder, c);
    *out = (vfl_declaration){
        .parameters = count_parameters(host->encoder),
        .row_bits = coarsen(fmin(row_bits, VFL_AMPLE_BITS)),
        .pooled = vfl_encoder_is_limited(host->encoder),
    };
    return VFL_OK;
}

/* What the smallest set of rows that is summed over is called, and how to make it larger. */
typedef struct {
    const char *name, *remedy;
} part_words;

static part_words words_for_part(const vfl_job *job)
{
    if (job->train.solver == VFL_SOLVER_MINIBATCH && job->validation.folds > 0)
        return (part_words){"a batch or a fold",
                            "a larger train.batch_size, fewer validation.folds"};
    if (job->validation.folds > 0)
        return (part_words){"a fold", "fewer validation.folds"};
    if (job->train.solver == VFL_SOLVER_MINIBATCH)
        return (part_words){"a batch", "a larger train.batch_size"};
    if (job->validation.after != NULL && job->validation.fraction == 0)
        return (part_words){"the training set (or half of it, if its people recur in later rows)",
                            "more rows"};
    return (part_words){"the training set", "more rows"};
}

static vfl_status judge_exposure(vfl_exposure exposure, const vfl_dataset *guest, vfl_error *err)
{
    const double people_a_column = guest->people_a_column;
    const part_words part = words_for_part(guest->job);
    const size_t columns = vfl_dataset_columns(guest);

    if (exposure.by_weight)
        return vfl_fail(err, VFL_EINPUT,
                        "one row has so much of the weight in %s that the sums single it out. Use "
                        "%s, or more even weights",
                        part.name, part.remedy);
    if (!vfl_crowd_is_enough((vfl_crowd){.effective = exposure.people}))
        return vfl_fail(err, VFL_EINPUT,
                        "%s counts as %.0f people, and no figure may cover fewer than %d. Use %s",
                        part.name, floor(exposure.people), VFL_LEAST_PEOPLE, part.remedy);
    if (exposure.people < people_a_column * (double)columns)
        return vfl_fail(err, VFL_EINPUT,
                        "the guest has %zu features, but the %.0f people in %s are only enough for "
                        "%.0f. Use %s, or fewer columns at the guest",
                        columns, floor(exposure.people), part.name,
                        floor(exposure.people / people_a_column), part.remedy);
    if (exposure.singled_out > 0)
        return vfl_fail(
            err, VFL_EINPUT,
            "the guest's columns and weights single out rows or people in %s, even with rare "
            "levels pooled and extreme values clipped. Use %s, fewer columns or more even weights",
            part.name, part.remedy);
    return VFL_OK;
}

/* The people among some training rows whose response is not `usual`, counted up to LEAST_EVENTS. */
static size_t count_unusual(const vfl_dataset *guest, vfl_span rows, size_t outcome, double usual)
{
    const vfl_target *target = &guest->training.target;
    const uint32_t *group = guest->training_rows.group;
    size_t people = 0, last = 0;

    for (size_t i = rows.first; i < rows.first + rows.count && people < LEAST_EVENTS; i++) {
        const bool used = target->weight == NULL || target->weight[i] > 0;
        if (!used || vfl_labels_response(&guest->labels, outcome, target->y[i]) == usual)
            continue;
        people += people == 0 || group == NULL || group[i] != group[last];
        last = i;
    }
    return people;
}

/* The guest gets the sum of the hosts' rows over the events of each batch. Under label privacy no
 * refusal may depend on a label. */
static vfl_status judge_events(const vfl_dataset *guest, size_t batches, vfl_error *err)
{
    const vfl_span all = {0, guest->training_rows.rows.count};
    const size_t outcomes = vfl_labels_outcomes(&guest->labels);
    const bool binomial = guest->labels.family == VFL_BINOMIAL;

    for (size_t at = 0; at < batches * outcomes && guest->job->privacy.epsilon == 0; at++) {
        const vfl_span rows = vfl_span_part(all, at / outcomes, batches);
        size_t people = count_unusual(guest, rows, at % outcomes, 0);
        if (binomial)
            people = vfl_min(people, count_unusual(guest, rows, at % outcomes, 1));
        if (people > 0 && people < LEAST_EVENTS)
            return vfl_fail(err, VFL_EINPUT,
                            "only %zu %s in %s %s, so the sums single them out. Use %s", people,
                            people == 1 ? "person" : "people",
                            batches > 1 ? "a batch" : "the rows of a fit",
                            binomial ? "would be of one class" : "would have a label other than 0",
                            batches > 1 ? "a larger train.batch_size"
                                        : "more rows, or join the rarest classes");
    }
    return VFL_OK;
}

static vfl_status judge_amounts(const vfl_dataset *guest, vfl_error *err)
{
    const vfl_target *target = &guest->training.target;
    double all = 0, largest = 0;

    if (guest->labels.family == VFL_BINOMIAL)
        return VFL_OK;
    const double mean = vfl_target_mean(target);
    for (size_t i = 0; i < target->rows; i++) {
        const double term =
            (target->weight != NULL ? target->weight[i] : 1) * (target->y[i] - mean);
        all += term * term;
        largest = fmax(largest, term * term);
    }
    if (largest <= MOST_LABEL_SHARE * all)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "one row's label holds %.0f%% of the variance, so the sums single it out. Cap "
                    "that label, or leave its row out",
                    floor(100 * largest / all));
}

static vfl_status refuse_for_host(const vfl_dataset *guest, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT,
                    "the guest could work out the scores of \"%s\": %s. For public data, that host "
                    "may set privacy.policy to \"warn\"",
                    guest->guarded_host, err->message);
}

vfl_status vfl_guard_host(vfl_dataset *guest, const vfl_device *device, const char *name,
                          double row_bits, vfl_error *err)
{
    vfl_exposure exposure;

    guest->guarded_host = name;
    guest->people_a_column = row_bits > 0 ? VFL_BITS_A_COLUMN / row_bits : 0;
    VFL_TRY(vfl_clip_and_pool(&exposure, guest, device, guest->people_a_column, err));
    if (judge_exposure(exposure, guest, err) != VFL_OK || judge_events(guest, 1, err) != VFL_OK ||
        judge_amounts(guest, err) != VFL_OK)
        return refuse_for_host(guest, err);
    return VFL_OK;
}

static vfl_status judge_batches(const vfl_dataset *shown, vfl_error *err)
{
    vfl_exposure exposure;

    VFL_TRY(vfl_test_batches(&exposure, shown, err));
    if (exposure.people < LEAST_BATCH_PEOPLE - 1e-9)
        return vfl_fail(
            err, VFL_EINPUT,
            "a batch counts as %.0f people, and needs %d. Use a larger train.batch_size",
            floor(exposure.people), LEAST_BATCH_PEOPLE);
    return judge_exposure(exposure, shown, err);
}

vfl_status vfl_guard_fit(const vfl_dataset *whole, const vfl_encoded *encoded,
                         vfl_grouped_rows rows, vfl_error *err)
{
    const size_t batches = vfl_batch_count(whole->job, rows.rows.count);
    vfl_dataset shown = *whole;
    vfl_status status = VFL_OK;

    if (whole->guarded_host == NULL)
        return VFL_OK;
    shown.training = *encoded;
    shown.training_rows = rows;
    if (batches > 1)
        status = judge_batches(&shown, err);
    if (status == VFL_OK)
        status = judge_events(&shown, batches, err);
    return status == VFL_EINPUT ? refuse_for_host(whole, err) : status;
}

static double binary_entropy(double share)
{
    return share > 0 && share < 1 ? -share * log2(share) - (1 - share) * log2(1 - share) : 0;
}

/* The uncertainty in one label, in the class that has least. An amount counts for a bit, unless it
 * is mostly 0. */
static double label_entropy(const vfl_dataset *guest)
{
    const size_t rows = guest->training.target.rows;
    const vfl_labels *labels = &guest->labels;
    const bool amounts = labels->classes.count == 0 || labels->proportions;
    double least = 1;

    for (size_t k = 0; k < vfl_labels_outcomes(labels); k++) {
        double share = 0;
        for (size_t i = 0; i < rows; i++)
            share += vfl_labels_response(labels, k, guest->training.target.y[i]) != 0;
        share /= (double)rows;
        least = fmin(least, binary_entropy(amounts ? fmin(share, 0.5) : share));
    }
    return least;
}

double vfl_most_shared_parameters(const vfl_dataset *guest)
{
    const vfl_rows rows = {guest->training.target.rows, NULL};
    const vfl_crowd crowd =
        vfl_crowd_of(guest->training.target.weight, guest->training_rows.group, rows);

    return floor(crowd.effective * label_entropy(guest) / VFL_BITS_A_COLUMN);
}

typedef struct {
    const vfl_dataset *guest;
    const vfl_declaration *hosts;
} sharing;

static vfl_status judge_sharing(const sharing *shared, size_t host, double distance, vfl_error *err)
{
    const vfl_dataset *guest = shared->guest;
    const char *name = guest->job->parties[host].name;
    const double parameters = shared->hosts[host].parameters;
    const double most = vfl_most_shared_parameters(guest);
    const double entropy = label_entropy(guest);
    const double needed = VFL_BITS_A_COLUMN * parameters / entropy;

    if (parameters > most)
        return vfl_fail(err, VFL_EINPUT,
                        "\"%s\" could work out labels from its part of the model: it would get "
                        "%.0f coefficients, but the labels hold enough for %.0f. Set "
                        "guest.share_model to false, or use more rows, fewer columns at that host "
                        "or privacy.label_epsilon",
                        name, parameters, most);
    if (distance < needed)
        return vfl_fail(
            err, VFL_EINPUT,
            "\"%s\" could work out labels from the difference of two models: an earlier run gave "
            "it a model of nearly the same data, in which only about %.0f rows differ. Set "
            "guest.share_model to false, or use the same rows, rows that differ in at "
            "least %.0f, or privacy.label_epsilon",
            name, distance, ceil(needed));
    return VFL_OK;
}

static vfl_status test_sharing(void *context, size_t host, double distance, vfl_error *err)
{
    const sharing *shared = context;

    if (judge_sharing(shared, host, distance, err) == VFL_OK)
        return VFL_OK;
    if (!shared->guest->job->privacy.warn)
        return vfl_fail(err, VFL_EINPUT, "%s. For public data, set privacy.policy to \"warn\"",
                        err->message);
    vfl_warn(shared->guest->notes, "%s", err->message);
    return VFL_OK;
}

vfl_status vfl_guard_shared_model(const vfl_dataset *guest, const vfl_declaration *hosts,
                                  vfl_error *err)
{
    sharing shared = {.guest = guest, .hosts = hosts};
    vfl_cohort cohort;

    vfl_cohort_of(&cohort, guest);
    return vfl_ledger_share(guest->job, &cohort, test_sharing, &shared, err);
}
