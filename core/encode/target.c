/* Two labels are the same class if they differ only in letter case, or are the same number. */
#include "core/encode/target.h"

#include "core/base/decimal.h"
#include "core/encode/rules.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROWS_TO_SUSPECT 50 /* among this many, a class with one row is probably a slip */

typedef struct {
    const char *text; /* NULL for a cell that was read as a number */
    double number;    /* NaN if it is not one */
} label;

typedef struct {
    size_t count;
    label items[VFL_MAX_CLASSES];
} class_list;

static label label_of_text(const char *text, char decimal)
{
    double number;

    return (label){text, vfl_cell_number(&number, text, decimal) ? number : NAN};
}

static label label_at(const vfl_table *table, const vfl_column *column, size_t row)
{
    if (column->kind == VFL_COLUMN_NUMBER)
        return (label){NULL, vfl_column_numbers(column)[row]};
    return label_of_text(vfl_dictionary_text(&column->levels, vfl_column_codes(column)[row]),
                         table->decimal);
}

static bool is_missing(label value)
{
    return value.text == NULL ? isnan(value.number) : value.text[0] == '\0';
}

/* The place of a label among the classes, or their count. */
static size_t find_class(const class_list *classes, label value)
{
    size_t k = 0;

    for (; k < classes->count; k++) {
        const label known = classes->items[k];
        if (known.number == value.number ||
            (known.text != NULL && value.text != NULL && strcasecmp(known.text, value.text) == 0))
            break;
    }
    return k;
}

static int compare_labels(const void *a, const void *b)
{
    const label *left = a, *right = b;

    if (isnan(left->number) && isnan(right->number))
        return strcasecmp(left->text, right->text);
    if (isnan(left->number) || isnan(right->number))
        return isnan(left->number) ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

static const char *name_of(vfl_arena *arena, label value)
{
    /* Adding 0 turns -0 into 0. */
    return vfl_arena_printf(
        arena, "%s", value.text != NULL ? value.text : vfl_decimal_of(value.number + 0.0).text);
}

static vfl_status no_column(const vfl_table *table, vfl_column_role role, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "%s has no column \"%s\", which \"%s\" names", table->path,
                    table->asked[role] != NULL ? table->asked[role] : "", vfl_role_key(role));
}

static vfl_status bad_cell(const vfl_table *table, const vfl_column *column, size_t row,
                           const char *fault, vfl_error *err)
{
    return vfl_fail(err, VFL_EINPUT, "%s, line %zu: the %s \"%s\" %s", table->path,
                    vfl_table_line(table, row), vfl_role_key(column->role),
                    vfl_excerpt_of(column->name).text, fault);
}

/* *lone is a row whose class has no other, or table->rows. */
static vfl_status collect_classes(class_list *classes, size_t *lone, const vfl_table *table,
                                  const vfl_column *column, vfl_rows rows, vfl_error *err)
{
    size_t only_row[VFL_MAX_CLASSES];

    for (size_t i = 0; i < rows.count; i++) {
        const label value = label_at(table, column, rows.index[i]);
        if (is_missing(value))
            return bad_cell(table, column, rows.index[i], "is missing", err);
        const size_t k = find_class(classes, value);
        if (k == VFL_MAX_CLASSES)
            return vfl_fail(
                err, VFL_EINPUT,
                "%s: the label \"%s\" has more than %d classes. For an "
                "amount or a count, set \"model.family\" to \"gaussian\" or \"poisson\"",
                table->path, vfl_excerpt_of(column->name).text, VFL_MAX_CLASSES);
        /* Of several spellings, keep the same one whatever the order of the rows. */
        if (k == classes->count ||
            (value.text != NULL && strcmp(value.text, classes->items[k].text) < 0))
            classes->items[k] = value;
        only_row[k] = k == classes->count ? rows.index[i] : table->rows;
        classes->count += k == classes->count;
    }
    *lone = table->rows;
    for (size_t k = 0; k < classes->count; k++)
        *lone = vfl_min(*lone, only_row[k]);
    qsort(classes->items, classes->count, sizeof(label), compare_labels);
    return VFL_OK;
}

/* One mistyped label would otherwise turn a binary model into one-vs-rest. */
static vfl_status report_lone(const vfl_table *table, size_t row, const char *classes,
                              const char *event, vfl_notes *notes, vfl_error *err)
{
    vfl_explain(err, "%s, line %zu: no other row has this label. The classes are: %s", table->path,
                vfl_table_line(table, row), classes);
    if (event == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "%s. Correct it; or set \"event\" to fit one class against the rest, or "
                        "\"model.family\" if the label is an amount or a count",
                        err->message);
    vfl_warn(notes, "%s", err->message);
    return VFL_OK;
}

/* Leave two classes: the rest, and then class k. */
static void set_event(vfl_names *classes, size_t k)
{
    const char *event = classes->items[k];

    classes->items[0] = classes->count == 2 ? classes->items[1 - k] : VFL_OTHER;
    classes->items[1] = event;
    classes->count = 2;
}

static bool holds_shares(const vfl_column *column, vfl_rows rows)
{
    bool fraction = false, within = column->kind == VFL_COLUMN_NUMBER;

    for (size_t i = 0; i < rows.count && within; i++) {
        const double value = vfl_column_numbers(column)[rows.index[i]];
        fraction |= value > 0 && value < 1;
        within = !(value < 0 || value > 1);
    }
    return within && fraction;
}

vfl_status vfl_labels_fit(vfl_labels *out, vfl_arena *arena, const vfl_table *table, vfl_rows rows,
                          const char *event, vfl_notes *notes, vfl_error *err)
{
    const vfl_column *column = vfl_table_role(table, VFL_ROLE_LABEL);
    class_list classes = {0};
    vfl_listing all = {0};
    size_t lone = 0;

    if (column == NULL)
        return no_column(table, VFL_ROLE_LABEL, err);
    if (out->proportions) {
        static const char *sides[] = {"0", "1"};
        out->classes = (vfl_names){2, sides};
        return VFL_OK;
    }
    if (out->family != VFL_BINOMIAL)
        return event == NULL ? VFL_OK
                             : vfl_fail(err, VFL_EINPUT, "\"event\" needs the binomial family");
    if (event == NULL && holds_shares(column, rows))
        return vfl_fail(
            err, VFL_EINPUT,
            "%s: the label \"%s\" has fractions from 0 to 1. If they are shares of trials, set "
            "guest.proportions to true, and give the trials as guest.weight",
            table->path, vfl_excerpt_of(column->name).text);
    VFL_TRY(collect_classes(&classes, &lone, table, column, rows, err));

    const char **names = VFL_NEW(arena, const char *, classes.count);
    for (size_t k = 0; names != NULL && k < classes.count; k++)
        names[k] = name_of(arena, classes.items[k]);
    if (names == NULL || arena->failed)
        return vfl_no_memory(err);
    for (size_t k = 0; k < classes.count; k++)
        vfl_listing_add(&all, names[k], 0);
    const vfl_excerpt name = vfl_excerpt_of(column->name);
    if (classes.count < 2)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: the label \"%s\" has only one class (%s) in the "
                        "training rows, and a model needs two",
                        table->path, name.text, all.text);
    if (classes.count > 2 && lone < table->rows && rows.count >= ROWS_TO_SUSPECT)
        VFL_TRY(report_lone(table, lone, all.text, event, notes, err));

    out->classes = (vfl_names){classes.count, names};
    if (event != NULL) {
        const size_t k = find_class(&classes, label_of_text(event, '.'));
        if (k == classes.count)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: \"event\" is \"%s\", but the label \"%s\" has: %s", table->path,
                            vfl_excerpt_of(event).text, name.text, all.text);
        set_event(&out->classes, k);
    }
    if (out->classes.count == 2)
        vfl_note(notes, "the event is %s = %s, against %s", name.text,
                 vfl_excerpt_of(names[1]).text,
                 classes.count == 2 ? vfl_excerpt_of(names[0]).text : "all other classes");
    else
        vfl_note(notes, "%s has %zu classes, each fitted against the rest: %s", name.text,
                 classes.count, all.text);
    return VFL_OK;
}

typedef struct {
    const vfl_table *table;
    const vfl_column *column;
    const vfl_labels *labels;
    class_list classes;
    bool against_rest; /* class 0 takes every label but the event */
} label_reader;

/* NaN for a label that does not fit. */
static double response_at(const label_reader *reader, size_t row)
{
    const label value = label_at(reader->table, reader->column, row);

    if (reader->labels->family != VFL_BINOMIAL || reader->labels->proportions)
        return vfl_label_fault(vfl_labels_distribution(reader->labels), value.number) == NULL
                   ? value.number
                   : NAN;
    if (is_missing(value))
        return NAN;
    const size_t k = find_class(&reader->classes, value);
    return k < reader->classes.count ? (double)k : reader->against_rest ? 0 : NAN;
}

/* Why a label does not fit, and what would. */
static const char *label_fault(const vfl_labels *labels, label value)
{
    if (is_missing(value))
        return "is missing";
    if (labels->family == VFL_BINOMIAL && !labels->proportions)
        return "is not one of the training rows' classes";
    if (labels->family == VFL_TWEEDIE && labels->parameter == 2)
        return "is not an amount above 0; a model.power below 2, such as 1.5, allows 0";
    return vfl_label_fault(vfl_labels_distribution(labels), NAN);
}

static vfl_status read_labels(double *y, const vfl_table *table, const vfl_column *column,
                              vfl_rows rows, const vfl_labels *labels, bool required,
                              vfl_error *err)
{
    const vfl_names names = labels->classes;
    label_reader reader = {table,
                           column,
                           labels,
                           {.count = vfl_min(names.count, VFL_MAX_CLASSES)},
                           names.count == 2 && strcmp(names.items[0], VFL_OTHER) == 0};
    size_t first_bad = table->rows;

    for (size_t k = 0; k < reader.classes.count; k++)
        reader.classes.items[k] = label_of_text(names.items[k], '.');
#pragma omp parallel for reduction(min : first_bad) if (vfl_worth_threads(rows.count, 1))
    for (size_t i = 0; i < rows.count; i++) {
        y[i] = response_at(&reader, rows.index[i]);
        if (isnan(y[i]))
            first_bad = vfl_min(first_bad, rows.index[i]);
    }
    if (!required || first_bad == table->rows)
        return VFL_OK;
    return bad_cell(table, column, first_bad,
                    label_fault(labels, label_at(table, column, first_bad)), err);
}

static vfl_status read_weights(double *weight, const vfl_table *table, const vfl_column *column,
                               vfl_rows rows, vfl_error *err)
{
    double sum = 0;

    for (size_t i = 0; i < rows.count; i++) {
        weight[i] = vfl_column_numbers(column)[rows.index[i]];
        if (!(weight[i] >= 0))
            return bad_cell(table, column, rows.index[i], "must be a number, 0 or more", err);
        sum += weight[i];
    }
    if (rows.count > 0 && (sum == 0 || !isfinite(sum)))
        return vfl_fail(err, VFL_EINPUT, "%s: the weight \"%s\" is %s", table->path,
                        vfl_excerpt_of(column->name).text,
                        sum == 0 ? "0 in every row" : "too large to sum");
    return VFL_OK;
}

static vfl_status read_offsets(double *offset, const vfl_table *table, const vfl_column *column,
                               vfl_rows rows, vfl_error *err)
{
    for (size_t i = 0; i < rows.count; i++) {
        const double value = vfl_column_numbers(column)[rows.index[i]];
        offset[i] += column->role == VFL_ROLE_EXPOSURE ? log(value) : value;
        if (!isfinite(offset[i]))
            return bad_cell(table, column, rows.index[i],
                            column->role == VFL_ROLE_EXPOSURE ? "must be a number above 0"
                                                              : "must be a number",
                            err);
    }
    return VFL_OK;
}

vfl_status vfl_target_read(vfl_target *out, vfl_arena *arena, const vfl_table *table, vfl_rows rows,
                           const vfl_labels *labels, bool required, vfl_error *err)
{
    const vfl_column *y = vfl_table_role(table, VFL_ROLE_LABEL);
    const vfl_column *weight = vfl_table_role(table, VFL_ROLE_WEIGHT);
    const vfl_column *exposure = vfl_table_role(table, VFL_ROLE_EXPOSURE);
    const vfl_column *offset = vfl_table_role(table, VFL_ROLE_OFFSET);

    *out = (vfl_target){rows.count, y != NULL ? VFL_NEW(arena, double, rows.count) : NULL,
                        weight != NULL ? VFL_NEW(arena, double, rows.count) : NULL,
                        exposure != NULL || offset != NULL ? VFL_NEW(arena, double, rows.count)
                                                           : NULL};
    VFL_TRY(vfl_arena_check(arena, err));
    if (y == NULL && required)
        return no_column(table, VFL_ROLE_LABEL, err);
    if (weight == NULL && required && table->asked[VFL_ROLE_WEIGHT] != NULL)
        return no_column(table, VFL_ROLE_WEIGHT, err);
    if (exposure == NULL && table->asked[VFL_ROLE_EXPOSURE] != NULL)
        return no_column(table, VFL_ROLE_EXPOSURE, err);
    if (offset == NULL && table->asked[VFL_ROLE_OFFSET] != NULL)
        return no_column(table, VFL_ROLE_OFFSET, err);

    if (y != NULL)
        VFL_TRY(read_labels(out->y, table, y, rows, labels, required, err));
    if (weight != NULL && required)
        VFL_TRY(read_weights(out->weight, table, weight, rows, err));
    for (size_t i = 0; i < rows.count && weight != NULL && !required; i++) {
        out->weight[i] = fmax(vfl_column_numbers(weight)[rows.index[i]], 0);
        if (y != NULL && !(vfl_column_numbers(weight)[rows.index[i]] >= 0))
            out->y[i] = NAN;
    }
    if (offset != NULL)
        VFL_TRY(read_offsets(out->offset, table, offset, rows, err));
    return exposure != NULL ? read_offsets(out->offset, table, exposure, rows, err) : VFL_OK;
}

static double *selected(vfl_arena *arena, const double *all, vfl_rows rows)
{
    double *some = all != NULL ? VFL_NEW(arena, double, rows.count) : NULL;

    for (size_t i = 0; i < rows.count && some != NULL; i++)
        some[i] = all[rows.index[i]];
    return some;
}

vfl_target vfl_target_select(vfl_arena *arena, const vfl_target *all, vfl_rows rows)
{
    return (vfl_target){rows.count, selected(arena, all->y, rows),
                        selected(arena, all->weight, rows), selected(arena, all->offset, rows)};
}

static double *joined(vfl_arena *arena, const double *first, size_t count, const double *second,
                      size_t more)
{
    double *both = first != NULL ? VFL_NEW(arena, double, count + more) : NULL;

    for (size_t i = 0; i < count + more && both != NULL; i++)
        both[i] = i < count ? first[i] : second[i - count];
    return both;
}

vfl_target vfl_target_join(vfl_arena *arena, const vfl_target *first, const vfl_target *second)
{
    return (vfl_target){first->rows + second->rows,
                        joined(arena, first->y, first->rows, second->y, second->rows),
                        joined(arena, first->weight, first->rows, second->weight, second->rows),
                        joined(arena, first->offset, first->rows, second->offset, second->rows)};
}

static double weighted_sum(const vfl_target *target, bool labels)
{
    double sum = 0;

    for (size_t i = 0; i < target->rows; i++)
        if (!isnan(target->y[i]))
            sum += (target->weight != NULL ? target->weight[i] : 1) * (labels ? target->y[i] : 1);
    return sum;
}

double vfl_target_mean(const vfl_target *target)
{
    return weighted_sum(target, true) / weighted_sum(target, false);
}

double vfl_target_weight(const vfl_target *target)
{
    return weighted_sum(target, false);
}
