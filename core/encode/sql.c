#include "core/encode/sql.h"

#include "core/base/decimal.h"
#include "core/encode/rules.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define INDENT "\n        "

/* One column under way. */
typedef struct {
    FILE *sql;
    const vfl_sql_model *model;
    const vfl_rule *rule;
    double origin; /* its score where all its features are 0 */
} writer;

static void write_name(FILE *sql, const char *name)
{
    fputc('"', sql);
    for (; *name != '\0'; name++) {
        if (*name == '"')
            fputc('"', sql);
        fputc(*name, sql);
    }
    fputc('"', sql);
}

/* In some databases a backslash escapes the next character, so one in a text could end it early.
 * The first character of '\\' is a backslash in all of them. */
static void write_text(FILE *sql, const char *text)
{
    fputc('\'', sql);
    for (; *text != '\0'; text++) {
        if (*text == '\'')
            fputs("''", sql);
        else if (*text == '\\')
            fputs("' || SUBSTR('\\\\', 1, 1) || '", sql);
        else
            fputc(*text, sql);
    }
    fputc('\'', sql);
}

void vfl_sql_name(FILE *sql, const char *table, const char *column)
{
    write_name(sql, table);
    if (column == NULL)
        return;
    fputc('.', sql);
    write_name(sql, column);
}

bool vfl_encoder_has_sql(const vfl_encoder *encoder)
{
    return !encoder->sparse && encoder->low_rank.rank == 0;
}

static void write_number(const writer *w, const char *before, double value)
{
    fprintf(w->sql, "%s%s", before, vfl_decimal_of(value + 0.0).text);
}

/* The cast keeps a number that is stored as text from being compared as text, and a whole one from
 * being divided as whole. */
static void write_cell(const writer *w, const char *before)
{
    fprintf(w->sql, "%sCAST(", before);
    vfl_sql_name(w->sql, w->model->table, w->rule->name);
    fputs(" AS DOUBLE PRECISION)", w->sql);
}

/* The cell as text, which is empty for NULL. */
static void write_cell_text(const writer *w, const char *before, bool caseless)
{
    fprintf(w->sql, "%s%s(COALESCE(TRIM(CAST(", before, caseless ? "LOWER" : "");
    vfl_sql_name(w->sql, w->model->table, w->rule->name);
    fputs(" AS VARCHAR(4096))), ''))", w->sql);
}

static double slope_of(const writer *w, size_t feature)
{
    const size_t j = w->rule->first_feature + feature;

    return w->model->factor * w->model->w[j] / w->model->encoder->features[j].scale;
}

static double score_of(const writer *w, size_t bin, double along)
{
    const vfl_run run = vfl_rule_run(w->rule, bin, along);
    double score = w->origin;

    for (size_t k = 0; k < run.count; k++)
        score += slope_of(w, run.first + k) * vfl_run_value(run, k);
    return score;
}

static void write_when(const writer *w, const char *comparison, double value)
{
    write_cell(w, INDENT "WHEN ");
    write_number(w, comparison, value);
}

/* The words come first, since they cannot be cast to a number. */
static void write_when_missing(const writer *w, double score)
{
    const vfl_names listed = w->model->encoder->missing_values;
    double number = 0;

    write_cell_text(w, INDENT "WHEN ", true);
    fputs(" IN (''", w->sql);
    for (size_t i = 0; i < listed.count; i++) {
        if (vfl_cell_number(&number, listed.items[i], '.'))
            continue;
        fputs(", LOWER(", w->sql);
        write_text(w->sql, listed.items[i]);
        fputc(')', w->sql);
    }
    write_number(w, ") THEN ", score);
    for (size_t i = 0; i < listed.count; i++) {
        if (!vfl_cell_number(&number, listed.items[i], '.'))
            continue;
        write_when(w, " = ", number);
        write_number(w, " THEN ", score);
    }
}

/* The straight line through a point. */
static void write_line(const writer *w, const char *before, double x, double score, double slope)
{
    write_number(w, before, score);
    write_number(w, " + ", slope);
    write_cell(w, " * (");
    write_number(w, " - ", x);
    fputc(')', w->sql);
}

static void write_plain(const writer *w)
{
    const vfl_rule *rule = w->rule;
    const double mean = w->model->encoder->features[rule->first_feature].mean;
    const double slope = slope_of(w, 0);

    write_when_missing(w, slope * (rule->fill - mean));
    if (isfinite(rule->lower)) {
        write_when(w, " < ", rule->lower);
        write_number(w, " THEN ", slope * (rule->lower - mean));
    }
    if (isfinite(rule->upper)) {
        write_when(w, " > ", rule->upper);
        write_number(w, " THEN ", slope * (rule->upper - mean));
    }
    write_line(w, INDENT "ELSE ", mean, 0, slope);
}

/* The ramps of "lines", and what lies below them. */
static void write_ramps(const writer *w)
{
    for (size_t bin = 0; bin < vfl_rule_intervals(w->rule); bin++) {
        const double low = vfl_rule_knot(w->rule, bin), high = vfl_rule_knot(w->rule, bin + 1);
        const double start = score_of(w, bin, 0);
        if (bin == 0) {
            write_when(w, " < ", low);
            write_number(w, " THEN ", start);
        }
        if (high > low) {
            write_when(w, " < ", high);
            write_line(w, " THEN ", low, start, (score_of(w, bin, 1) - start) / (high - low));
        }
    }
}

static void write_binned(const writer *w)
{
    const vfl_rule *rule = w->rule;

    write_when_missing(w, score_of(w, vfl_rule_bin(rule, NAN), 0));
    for (size_t k = 0; k < rule->specials.count; k++) {
        write_when(w, " = ", rule->specials.items[k]);
        write_number(w, " THEN ", score_of(w, vfl_rule_intervals(rule) + k, 0));
    }
    if (rule->coding == VFL_LINES)
        write_ramps(w);
    for (size_t bin = 0; bin < rule->cuts.count && rule->coding != VFL_LINES; bin++) {
        write_when(w, " < ", rule->cuts.items[bin]);
        write_number(w, " THEN ", score_of(w, bin, 0));
    }
    write_number(w, INDENT "ELSE ", score_of(w, rule->cuts.count, 1));
}

/* Scoring takes a level in another letter case for the same, unless two levels differ only so. */
static bool find_caseless(bool *out, vfl_names levels)
{
    vfl_dictionary folded = {0};
    bool ok = true;

    for (size_t l = 0; l < levels.count && ok; l++) {
        char *text = vfl_level_normal(levels.items[l], true);
        ok = text != NULL && vfl_dictionary_add(&folded, text) != VFL_NO_CODE;
        free(text);
    }
    *out = folded.count == levels.count;
    vfl_dictionary_free(&folded);
    return ok;
}

static void write_spelling(const writer *w, const char *text, bool caseless, double score)
{
    fputs(caseless ? INDENT "WHEN LOWER(" : INDENT "WHEN (", w->sql);
    write_text(w->sql, text);
    write_number(w, ") THEN ", score);
}

/* Scoring takes 7, 7.0 and 007 for one level. A table that holds it as a number gives it in one of
 * the first two ways. */
static void write_level(const writer *w, const char *text, bool caseless, double score)
{
    double number = 0;

    write_spelling(w, text, caseless, score);
    if (!caseless || !vfl_cell_number(&number, text, '.'))
        return;
    const vfl_decimal plain = vfl_decimal_of(number + 0.0);
    char with_point[sizeof plain.text + sizeof ".0"];
    snprintf(with_point, sizeof with_point, "%s.0", plain.text);
    if (strcmp(text, plain.text) != 0)
        write_spelling(w, plain.text, caseless, score);
    if (strpbrk(plain.text, ".e") == NULL && strcmp(text, with_point) != 0)
        write_spelling(w, with_point, caseless, score);
}

static bool write_levels(const writer *w)
{
    const vfl_rule *rule = w->rule;
    const vfl_names missing_values = w->model->encoder->missing_values;
    bool caseless = false;

    if (!find_caseless(&caseless, rule->levels))
        return false;
    write_cell_text(w, " ", caseless);
    for (size_t l = 0; l < rule->levels.count; l++) {
        write_level(w, rule->levels.items[l], caseless, score_of(w, l, 0));
        for (size_t i = 0; i < missing_values.count && *rule->levels.items[l] == '\0'; i++)
            write_level(w, missing_values.items[i], caseless, score_of(w, l, 0));
    }
    write_number(w, INDENT "ELSE ",
                 rule->pooled ? score_of(w, vfl_rule_other(rule), 0) : w->origin);
    return true;
}

bool vfl_column_sql(FILE *sql, const vfl_sql_model *model, size_t column)
{
    const vfl_rule *rule = &model->encoder->rules[column];
    writer w = {.sql = sql, .model = model, .rule = rule};
    bool ok = true;

    for (size_t k = 0; k < vfl_rule_features(rule); k++)
        w.origin -= slope_of(&w, k) * model->encoder->features[rule->first_feature + k].mean;
    fputs("CASE", sql);
    if (rule->kind == VFL_COLUMN_TEXT)
        ok = write_levels(&w);
    else if (rule->coding == VFL_PLAIN)
        write_plain(&w);
    else
        write_binned(&w);
    fputs("\n      END", sql);
    return ok;
}
