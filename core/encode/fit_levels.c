/* The rule of a text: which levels stand alone, which are pooled, and which is the base. */
#include "core/encode/fitting.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *text;
    size_t rows;
    double weight, people;
} level;

static int compare_levels(const void *a, const void *b)
{
    return strcmp(((const level *)a)->text, ((const level *)b)->text);
}

static bool is_rare(level one, size_t least_rows, size_t least_people)
{
    return one.rows < least_rows || vfl_is_too_few(one.people, least_people);
}

/* Keep the levels that the rows use, in sorted order and with the pool last. Gives their number. */
static size_t choose_levels(vfl_rule *rule, level *levels, size_t count, size_t least_rows,
                            size_t least_people)
{
    const bool pools = least_rows > 0 || least_people > 0;
    level pool = {.text = VFL_OTHER};
    size_t kept = 0;

    for (size_t l = 0; l < count; l++) {
        if (is_rare(levels[l], least_rows, least_people) ||
            (pools && strcmp(levels[l].text, VFL_OTHER) == 0)) {
            pool.rows += levels[l].rows;
            pool.people += levels[l].people;
        } else if (levels[l].rows > 0) {
            levels[kept++] = levels[l];
        }
    }
    qsort(levels, kept, sizeof *levels, compare_levels);
    /* A small pool would single its rows out too. */
    if (pool.rows > 0 && is_rare(pool, least_rows, least_people) && kept > 0) {
        size_t rarest = 0;

        for (size_t l = 1; l < kept; l++)
            rarest = levels[l].rows < levels[rarest].rows ? l : rarest;
        pool.rows += levels[rarest].rows;
        memmove(levels + rarest, levels + rarest + 1, (--kept - rarest) * sizeof *levels);
    }
    rule->pooled = pool.rows > 0;
    if (rule->pooled)
        levels[kept++] = pool;
    return kept;
}

/* The same under the limits, noting whether they pool more than the job's min_level_rows does.
 * `levels` has room for a copy of them after its end. */
static size_t choose_limited_levels(vfl_fitting *fit, vfl_rule *rule, const vfl_column *column,
                                    level *levels)
{
    const size_t all = column->levels.count;
    const size_t by_share =
        (size_t)ceil(vfl_fitting_least_share(fit, rule) * (double)fit->rows.count);
    const size_t asked = vfl_max(vfl_fitting_least_rows(fit, rule), by_share);
    const size_t least_rows = vfl_max(asked, vfl_fitting_limit(fit, column).least_rows);
    const size_t least_people = fit->options->limits.least_people;
    level *copy = memcpy(levels + all, levels, all * sizeof *levels);
    const size_t unlimited = choose_levels(rule, levels, all, asked, 0);

    if (least_rows == asked && least_people == 0)
        return unlimited;
    const size_t count = choose_levels(rule, copy, all, least_rows, least_people);
    memcpy(levels, copy, count * sizeof *levels);
    fit->limited[column - fit->table->columns] = count < unlimited;
    return count;
}

static int compare_folded(const void *a, const void *b)
{
    return strcasecmp(((const level *)a)->text, ((const level *)b)->text);
}

static void warn_of_case(const vfl_fitting *fit, const char *name, level *levels, size_t count)
{
    qsort(levels, count, sizeof *levels, compare_folded);
    for (size_t l = 1; l < count; l++) {
        if (compare_folded(&levels[l - 1], &levels[l]) != 0)
            continue;
        vfl_warn(fit->notes,
                 "%s: column \"%s\" has both \"%s\" and \"%s\", which count as two levels",
                 fit->table->path, vfl_excerpt_of(name).text,
                 vfl_excerpt_of(levels[l - 1].text).text, vfl_excerpt_of(levels[l].text).text);
        return;
    }
}

/* The base comes first: the job's; or beside bins the commonest, and otherwise the first. */
static vfl_status choose_base(const vfl_fitting *fit, const char *column, level *levels,
                              size_t count, vfl_error *err)
{
    const vfl_column_setting *asked =
        vfl_setting_for(fit->options->base_levels, fit->table, column);
    const bool commonest =
        asked != NULL ? strcmp(asked->text, "(commonest)") == 0 : fit->encoder->binned;
    size_t base = 0;

    for (size_t l = 1; l < count && commonest; l++)
        base = levels[l].weight > levels[base].weight ? l : base;
    while (asked != NULL && !commonest && base < count &&
           strcmp(*levels[base].text ? levels[base].text : "(missing)", asked->text) != 0)
        base++;
    if (base == count && count > 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: \"base_levels\" gives \"%s\" for column \"%s\", but the training rows "
                        "have no such level, or it is pooled",
                        fit->table->path, vfl_excerpt_of(asked->text).text,
                        vfl_excerpt_of(column).text);
    const level chosen = levels[base];
    memmove(levels + 1, levels, base * sizeof *levels);
    levels[0] = chosen;
    return VFL_OK;
}

vfl_status vfl_fit_levels(vfl_fitting *fit, vfl_rule *rule, const vfl_column *column,
                          vfl_error *err)
{
    vfl_arena *arena = &fit->encoder->arena;
    const uint32_t *codes = vfl_column_codes(column);
    level *levels = VFL_NEW(&fit->scratch, level, 2 * column->levels.count);

    if (levels == NULL)
        return vfl_no_memory(err);
    for (size_t l = 0; l < column->levels.count; l++)
        levels[l].text = vfl_dictionary_text(&column->levels, l);
    for (size_t i = 0; i < fit->rows.count; i++) {
        level *own = &levels[codes[fit->rows.index[i]]];
        own->rows++;
        own->weight += vfl_weight_at(fit->options->weights, i);
        own->people += vfl_weight_at(fit->person_shares, i);
    }
    rule->missing = levels[0].rows;
    rule->unmerged = vfl_bins_are_auto(vfl_bins_for(fit->options, fit->table, column->name));

    const size_t count = choose_limited_levels(fit, rule, column, levels);
    VFL_TRY(choose_base(fit, column->name, levels, count - rule->pooled, err));
    if (count > VFL_MAX_LEVELS)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\" has %zu levels, over the limit of %d. "
                        "Pool the rare ones with \"min_level_rows\", or list it in \"exclude\"",
                        fit->table->path, vfl_excerpt_of(column->name).text, count, VFL_MAX_LEVELS);
    rule->scale = count > 1;
    rule->levels = (vfl_names){count, VFL_NEW(arena, const char *, count)};
    rule->shares = VFL_NEW(arena, double, count);
    rule->rows = VFL_NEW(arena, double, rule->bin_count = count);
    if (fit->encoder->binned)
        rule->coding = fit->options->binning == VFL_WOE ? VFL_WOE : VFL_STEPS;
    VFL_TRY(vfl_arena_check(arena, err));
    size_t lone = 0;
    for (size_t l = 0; l < count; l++) {
        lone += levels[l].rows == 1 && levels[l].text[0] != '\0';
        rule->levels.items[l] = vfl_arena_printf(arena, "%s", levels[l].text);
        rule->rows[l] = (double)levels[l].rows;
        rule->shares[l] = (double)levels[l].rows / (double)fit->rows.count;
    }
    if (lone > 0)
        vfl_listing_add(&fit->lone, column->name, lone);
    warn_of_case(fit, column->name, levels, count);
    return vfl_arena_check(arena, err);
}
