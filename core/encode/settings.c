/* Which of a job's settings apply to which column, and the refusal of those that would apply to
 * none: a misspelt name would otherwise leave its column as it was, in silence. */
#include "core/encode/rules.h"

#include "core/base/decimal.h"

#include <string.h>

#define USUAL_BIN_SHARE 0.05

const vfl_column_setting *vfl_setting_for(vfl_by_column settings, const vfl_table *table,
                                          const char *column)
{
    const vfl_column_setting *other_case = NULL, *all = NULL;

    for (const vfl_column_setting *one = settings.items; one != settings.items + settings.count;
         one++) {
        if (strcmp(one->column, column) == 0)
            return one;
        if (strcmp(one->column, "*") == 0)
            all = one;
        else if (strcasecmp(one->column, column) == 0 &&
                 vfl_table_column(table, one->column) == NULL)
            other_case = one;
    }
    return other_case != NULL ? other_case : all;
}

const vfl_column_setting *vfl_bins_for(const vfl_encoder_options *options, const vfl_table *table,
                                       const char *column)
{
    const vfl_column_setting *bins = vfl_setting_for(options->bins, table, column);

    return bins != NULL && (bins->count + bins->numbers.count > 0 || vfl_bins_are_auto(bins))
               ? bins
               : NULL;
}

bool vfl_any_auto(vfl_by_column settings)
{
    for (size_t i = 0; i < settings.count; i++)
        if (settings.items[i].text != NULL && strcmp(settings.items[i].text, "auto") == 0)
            return true;
    return false;
}

double vfl_min_bin_share(const vfl_encoder_options *options)
{
    return options->min_bin_share < 0 ? USUAL_BIN_SHARE : options->min_bin_share;
}

static bool is_feature(const vfl_column *column, bool text)
{
    return column->role == VFL_ROLE_FEATURE && column->kind != VFL_COLUMN_DATE &&
           (column->kind == VFL_COLUMN_TEXT) == text;
}

static vfl_status check_named(const vfl_table *table, vfl_by_column settings, const char *key,
                              bool text, vfl_error *err)
{
    for (size_t i = 0; i < settings.count; i++) {
        const vfl_column_setting *one = &settings.items[i];
        const vfl_column *namesake = NULL;
        /* "bins" may say whether the levels of text are grouped: "auto", or 0. */
        const bool groups = strcmp(key, "bins") == 0 && one->count + one->numbers.count == 0;
        bool used = strcmp(one->column, "*") == 0;

        for (size_t c = 0; c < table->column_count && !used; c++) {
            const vfl_column *column = &table->columns[c];
            const bool applies = is_feature(column, text) || (groups && is_feature(column, true));
            if (!applies || strcasecmp(column->name, one->column) != 0)
                continue;
            const vfl_column_setting *applied = vfl_setting_for(settings, table, column->name);
            used = applied == one;
            if (applied != NULL && strcmp(applied->column, "*") != 0)
                namesake = column;
        }
        if (!used && namesake != NULL)
            return vfl_fail(err, VFL_EINPUT,
                            "%s: \"%s\" names column \"%s\" twice, in different letter cases",
                            table->path, key, vfl_excerpt_of(namesake->name).text);
        if (!used)
            return vfl_fail(err, VFL_EINPUT,
                            "%s has no column of %s called \"%s\", which \"%s\" names", table->path,
                            text ? "text" : "numbers", vfl_excerpt_of(one->column).text, key);
    }
    return VFL_OK;
}

/* The first of `values` that the column has in these rows, or NULL. */
static const double *find_any(const vfl_column *column, vfl_rows rows, vfl_numbers values)
{
    for (size_t k = 0; k < values.count; k++)
        for (size_t i = 0; i < rows.count; i++)
            if (vfl_column_numbers(column)[rows.index[i]] == values.items[k])
                return &values.items[k];
    return NULL;
}

/* Without bins a special value would be fitted as an ordinary number. "*" may cover such a column
 * only if it has none of them. */
static vfl_status check_specials(const vfl_table *table, const vfl_column *column, vfl_rows rows,
                                 const vfl_encoder_options *options, vfl_error *err)
{
    const vfl_column_setting *specials =
        vfl_setting_for(options->special_values, table, column->name);

    if (specials == NULL || specials->numbers.count == 0 ||
        vfl_bins_for(options, table, column->name) != NULL)
        return VFL_OK;
    const double *value = strcmp(specials->column, "*") == 0
                              ? find_any(column, rows, specials->numbers)
                              : specials->numbers.items;
    if (value == NULL)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "%s: \"special_values\" gives %s a bin of its own, but column \"%s\" has no "
                    "bins. Give it \"bins\", or list the value in \"missing_values\"",
                    table->path, vfl_decimal_of(*value).text, vfl_excerpt_of(column->name).text);
}

vfl_status vfl_settings_check(const vfl_encoder_options *options, const vfl_table *table,
                              vfl_rows rows, vfl_notes *notes, vfl_error *err)
{
    VFL_TRY(check_named(table, options->bins, "bins", false, err));
    VFL_TRY(check_named(table, options->special_values, "special_values", false, err));
    VFL_TRY(check_named(table, options->monotone, "monotone", false, err));
    VFL_TRY(check_named(table, options->base_levels, "base_levels", true, err));
    for (const vfl_column *c = table->columns; c < table->columns + table->column_count; c++)
        if (c->role == VFL_ROLE_FEATURE && c->kind == VFL_COLUMN_NUMBER)
            VFL_TRY(check_specials(table, c, rows, options, err));
    if (options->binning == VFL_WOE && options->base_levels.count > 0)
        vfl_warn(notes, "%s: \"base_levels\" has no effect, since binning \"woe\" has no base",
                 table->path);
    if (table->sparse && options->winsorise > 0)
        vfl_warn(notes, "%s: \"winsorise\" has no effect on a sparse file", table->path);
    return VFL_OK;
}

static bool has_column(const vfl_encoder *encoder, const char *name)
{
    for (size_t r = 0; r < encoder->rule_count; r++)
        if (strcasecmp(encoder->rules[r].name, name) == 0)
            return true;
    return vfl_names_hold(encoder->constants, name);
}

void vfl_encoder_warn_of_unused(const vfl_encoder *encoder, const char *key, vfl_names names,
                                vfl_names except, vfl_notes *notes)
{
    vfl_listing unused = {0};

    for (size_t i = 0; i < names.count && !encoder->sparse; i++)
        if (!vfl_names_hold(except, names.items[i]) && !has_column(encoder, names.items[i]))
            vfl_listing_add(&unused, names.items[i], 0);
    if (unused.count > 0)
        vfl_warn(notes, "\"%s\" has no effect on these, which are not features of the model: %s",
                 key, unused.text);
}
