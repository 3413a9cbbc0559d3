#include "core/encode/bins.h"

#include "core/base/decimal.h"
#include "core/encode/rules.h"
#include "core/solver/vector.h"

#include <stdio.h>
#include <stdlib.h>

#define HALF_A_ROW 0.5
#define BEST_TENTH 1.2816

size_t vfl_encoder_columns(const vfl_encoder *encoder)
{
    return encoder->rule_count;
}

bool vfl_encoder_is_binned(const vfl_encoder *encoder)
{
    return encoder->binned;
}

vfl_evidence vfl_bin_evidence(double weight, double events, double all_weight, double all_events)
{
    const double others = weight - events, all_others = all_weight - all_events,
                 tiny = 1e-6 * weight;

    if (!(weight > 0 && all_events > 0 && all_others > 0))
        return (vfl_evidence){0, 0};
    const double woe = log((others > tiny ? others : HALF_A_ROW) / all_others /
                           ((events > tiny ? events : HALF_A_ROW) / all_events));
    return (vfl_evidence){woe, fmax((others / all_others - events / all_events) * woe, 0)};
}

vfl_column_summary vfl_column_about(const vfl_encoder *encoder, size_t column)
{
    const vfl_rule *rule = &encoder->rules[column];
    vfl_column_summary about = {rule->name,
                                rule->dropped,
                                rule->kind == VFL_COLUMN_TEXT,
                                rule->coding,
                                rule->first_feature,
                                vfl_rule_features(rule),
                                rule->rows != NULL ? rule->bin_count : 0,
                                NAN};

    if (rule->events == NULL)
        return about;
    const double weight = vfl_norm_1(rule->weights, rule->bin_count),
                 events = vfl_norm_1(rule->events, rule->bin_count);
    about.iv = 0;
    for (size_t bin = 0; bin < rule->bin_count; bin++)
        about.iv += vfl_bin_evidence(rule->weights[bin], rule->events[bin], weight, events).iv;
    return about;
}

vfl_status vfl_column_drop(vfl_encoder *encoder, size_t column, const char *why, vfl_error *err)
{
    vfl_rule *rule = &encoder->rules[column];

    rule->dropped = vfl_arena_printf(&encoder->arena, "%s", why);
    for (size_t k = 0; k < vfl_rule_features(rule); k++)
        encoder->features[rule->first_feature + k].sign = VFL_SIGN_ZERO;
    return vfl_arena_check(&encoder->arena, err);
}

static const char *intervals_label(const vfl_rule *rule, vfl_arena *arena, size_t first,
                                   size_t last)
{
    return vfl_arena_printf(arena, "%s%s, %s)", first > 0 ? "[" : "(",
                            first > 0 ? vfl_decimal_of(rule->cuts.items[first - 1]).text : "-inf",
                            last < rule->cuts.count ? vfl_decimal_of(rule->cuts.items[last]).text
                                                    : "inf");
}

static const char *own_label(const vfl_rule *rule, vfl_arena *arena, size_t bin)
{
    const size_t intervals = vfl_rule_intervals(rule);

    if (rule->kind == VFL_COLUMN_TEXT)
        return vfl_rule_level(rule, bin);
    if (bin + 1 == rule->bin_count)
        return "(missing)";
    if (bin >= intervals)
        return vfl_arena_printf(arena, "%s",
                                vfl_decimal_of(rule->specials.items[bin - intervals]).text);
    return intervals_label(rule, arena, bin, bin);
}

/* A bin that training never saw scores as the base, but is not named with it. */
static const char *label_of(const vfl_rule *rule, vfl_arena *arena, size_t bin)
{
    char *text = NULL;
    size_t length = 0;

    if (vfl_rule_home(rule, bin) != bin)
        return NULL;
    if (rule->kind == VFL_COLUMN_TEXT && rule->homes == NULL)
        return own_label(rule, arena, bin);
    FILE *stream = open_memstream(&text, &length);
    for (size_t other = bin; other < rule->bin_count && stream != NULL; other++) {
        if (other > bin && (vfl_rule_home(rule, other) != bin || rule->rows[other] == 0))
            continue;
        const char *own = own_label(rule, arena, other);
        fprintf(stream, "%s%s", other > bin ? " or " : "", own != NULL ? own : "");
    }
    arena->failed |= stream == NULL || fclose(stream) != 0;
    const char *label = arena->failed ? NULL : vfl_arena_printf(arena, "%s", text);
    free(text);
    return label;
}

vfl_bin_summary vfl_bin_about(const vfl_encoder *encoder, vfl_arena *arena, size_t column,
                              size_t bin)
{
    const vfl_rule *rule = &encoder->rules[column];
    vfl_bin_summary about = {label_of(rule, arena, bin), rule->rows[bin], NAN, {NAN, NAN}};

    if (rule->events == NULL)
        return about;
    about.rows = rule->weights[bin];
    about.events = rule->events[bin];
    about.evidence =
        vfl_bin_evidence(about.rows, about.events, vfl_norm_1(rule->weights, rule->bin_count),
                         vfl_norm_1(rule->events, rule->bin_count));
    if (rule->coding == VFL_WOE)
        about.evidence.woe = rule->woe[bin];
    return about;
}

/* Where all of a column's features are 0. */
static double origin(const vfl_encoder *encoder, const vfl_rule *rule, const double *w)
{
    double score = 0;

    for (size_t j = rule->first_feature; j < rule->first_feature + vfl_rule_features(rule); j++)
        score -= w[j] * encoder->features[j].mean / encoder->features[j].scale;
    return score;
}

static double above_origin(const vfl_encoder *encoder, const vfl_rule *rule, size_t bin,
                           double along, const double *w)
{
    const vfl_run run = vfl_rule_run(rule, bin, along);
    double score = 0;

    for (size_t k = 0, j = rule->first_feature + run.first; k < run.count; k++, j++)
        score += w[j] * vfl_run_value(run, k) / encoder->features[j].scale;
    return score;
}

static bool is_slope(const vfl_rule *rule)
{
    return rule->coding == VFL_PLAIN && rule->kind != VFL_COLUMN_TEXT;
}

/* Where the guest merged a host's fine bins without telling it, the step between them is exactly 0.
 * This is the last interval that such steps join to `bin`. Step number k is at cut k. */
static size_t last_alike(const vfl_rule *rule, size_t bin, const double *w)
{
    if (!rule->unmerged || rule->featureless || rule->coding != VFL_STEPS)
        return bin;
    while (bin < rule->cuts.count && w[rule->first_feature + bin] == 0)
        bin++;
    return bin;
}

size_t vfl_column_card(vfl_card_line **out, vfl_arena *arena, const vfl_encoder *encoder,
                       size_t column, const double *w)
{
    const vfl_rule *rule = &encoder->rules[column];
    const double start = origin(encoder, rule, w);
    vfl_card_line *lines = *out = VFL_NEW(arena, vfl_card_line, rule->bin_count + 2);
    size_t count = 0;

    if (lines == NULL)
        return 0;
    if (is_slope(rule)) {
        lines[0] = (vfl_card_line){"(at 0)", start};
        lines[1] = (vfl_card_line){"(per unit)", w[rule->first_feature] / rule->scale};
        return 2;
    }
    for (size_t bin = 0; bin < rule->bin_count; bin++) {
        const bool ramp = rule->coding == VFL_LINES && bin < vfl_rule_intervals(rule);
        for (size_t end = bin > 0; ramp && end < 2; end++)
            if (end == 0 || vfl_rule_knot(rule, bin + 1) > vfl_rule_knot(rule, bin))
                lines[count++] = (vfl_card_line){
                    vfl_arena_printf(arena, "at %s",
                                     vfl_decimal_of(vfl_rule_knot(rule, bin + end)).text),
                    start + above_origin(encoder, rule, bin, (double)end, w)};
        if (ramp)
            continue;
        const size_t last = last_alike(rule, bin, w);
        const char *label =
            last > bin ? intervals_label(rule, arena, bin, last) : own_label(rule, arena, bin);
        lines[count++] = (vfl_card_line){label, start + above_origin(encoder, rule, bin, 0, w)};
        bin = last;
    }
    return count;
}

double vfl_column_best(const vfl_encoder *encoder, size_t column, const double *w)
{
    const vfl_rule *rule = &encoder->rules[column];
    double best = INFINITY;

    if (is_slope(rule))
        return -BEST_TENTH * fabs(w[rule->first_feature]);
    for (size_t bin = 0; bin < rule->bin_count; bin++)
        best = fmin(best, fmin(above_origin(encoder, rule, bin, 0, w),
                               above_origin(encoder, rule, bin, 1, w)));
    return best + origin(encoder, rule, w);
}

int vfl_column_trend(const vfl_encoder *encoder, size_t column, const double *w)
{
    const vfl_rule *rule = &encoder->rules[column];
    bool rises = is_slope(rule) && w[rule->first_feature] > 0,
         falls = is_slope(rule) && w[rule->first_feature] < 0;

    for (size_t bin = 0;
         bin < vfl_rule_intervals(rule) && rule->kind == VFL_COLUMN_NUMBER && !is_slope(rule);
         bin++) {
        const double step = above_origin(encoder, rule, bin, 1, w) -
                            above_origin(encoder, rule, bin - (bin > 0), bin > 0, w);
        rises |= step > 0;
        falls |= step < 0;
    }
    return rises - falls;
}

void vfl_warn_of_flat_trends(const vfl_encoder *encoder, const double *w, bool lasso,
                             vfl_notes *notes)
{
    vfl_listing flat = {0};

    for (size_t c = 0; c < encoder->rule_count; c++) {
        const vfl_rule *rule = &encoder->rules[c];
        if (rule->trend != VFL_SIGN_FREE && rule->dropped == NULL &&
            vfl_column_trend(encoder, c, w) == 0)
            vfl_listing_add(&flat, rule->name, 0);
    }
    if (flat.count > 0)
        vfl_warn(notes,
                 "the score does not move with these columns, because the rows go against their "
                 "\"monotone\" trend%s: %s",
                 lasso ? ", or the l1 penalty has removed them" : "", flat.text);
}
