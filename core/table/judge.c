/* A column's kind follows from all its cells, so the order of the rows never changes it.
 *
 * The decimal mark: 1.234 and 1,234 are different numbers under each mark, so other cells must
 * show which the file uses.
 *
 *   Cells                                           Show the mark for
 *   ----------------------------------------------  ----------------------------------------------
 *   -1.5, 0.125, 1.5%, 1,234.5                      The whole file
 *   1.5, 401.90                                     The whole of a comma-separated file. In any
 *                                                   other, their own column only, since they may
 *                                                   be versions or codes
 *   1,5, 1.234,5                                    The whole file. In a comma-separated one,
 *                                                   their own column only, since they may be lists
 *   Ids, dates, a column of months such as          Nothing
 *   01.2023, and columns in categorical or exclude
 */
#include "core/table/reader.h"

#define FEW_LEVELS 12 /* "36 months" and "60 months" are levels; many such texts are amounts */

static size_t count_of(const vfl_column *column, vfl_cell_kind first, vfl_cell_kind last)
{
    size_t count = 0;

    for (vfl_cell_kind kind = first; kind <= last; kind++)
        count += column->tally[kind].count;
    return count;
}

/* The kind in this range that the file shows first. There must be one. */
static const vfl_tally *first_of(const vfl_column *column, vfl_cell_kind first, vfl_cell_kind last)
{
    const vfl_tally *found = &column->tally[first];

    for (const vfl_tally *tally = found; tally <= &column->tally[last]; tally++)
        if (tally->count > 0 && (found->count == 0 || tally->line < found->line))
            found = tally;
    return found;
}

static size_t numbers_in(const vfl_column *column)
{
    return count_of(column, VFL_CELL_WHOLE, VFL_CELL_COMMA);
}

static size_t words_in(const vfl_column *column)
{
    return count_of(column, VFL_CELL_AMOUNT, VFL_CELL_WORD);
}

static vfl_column_kind kind_of(const vfl_column *column, bool training)
{
    const size_t numbers = numbers_in(column), words = words_in(column);
    const bool one_word =
        !column->several_words && first_of(column, VFL_CELL_AMOUNT, VFL_CELL_WORD)->count == words;

    if (column->settled)
        return column->kind;
    if (training && column->role == VFL_ROLE_FEATURE && numbers > words &&
        numbers == column->tally[VFL_CELL_MONTH].count)
        return VFL_COLUMN_DATE;
    if (words == 0)
        return VFL_COLUMN_NUMBER;
    if (!training) /* a later file's label, which may be "unknown" in some rows */
        return VFL_COLUMN_TEXT;
    if (column->role == VFL_ROLE_FEATURE &&
        2 * column->tally[VFL_CELL_DATE].count > numbers + words)
        return VFL_COLUMN_DATE;
    /* Numbers with stray words stay numbers, to be refused. */
    return numbers >= words || (numbers > 0 && one_word) ? VFL_COLUMN_NUMBER : VFL_COLUMN_TEXT;
}

/* How many cells of these kinds the columns of numbers have. */
static size_t evidence(const vfl_table *table, vfl_cell_kind first, vfl_cell_kind last)
{
    size_t count = 0;

    for (const vfl_column *c = table->columns; c < table->columns + table->column_count; c++)
        if (c->kind == VFL_COLUMN_NUMBER)
            count += count_of(c, first, last);
    return count;
}

/* Whether the file's points are decimal marks. Cells like 1.5 alone may be versions or codes. */
static bool shows_points(const vfl_table *table)
{
    if (evidence(table, VFL_CELL_POINT, VFL_CELL_POINT) > 0)
        return true;
    if (evidence(table, VFL_CELL_MONTH, VFL_CELL_DOTTED) == 0)
        return false;
    /* A column with cells like 1.234 is refused unless it has the others too: see mark_is_shown. */
    return table->separator == ',' || table->sparse ||
           evidence(table, VFL_CELL_EITHER_POINT, VFL_CELL_EITHER_COMMA) > 0;
}

bool vfl_judge_kinds(vfl_reader *reader)
{
    vfl_table *table = reader->table;
    const char decimal = table->decimal;
    bool changed = false;

    for (vfl_column *c = table->columns; c < table->columns + table->column_count; c++) {
        const vfl_column_kind kind = kind_of(c, reader->schema == NULL);
        changed |= kind != c->kind;
        c->kind = kind;
    }
    /* A typed table's numbers are written with the job's mark, or else with a point. They say
     * nothing of the mark in any numbers that it holds as text. */
    if (table->format != NULL) {
        table->decimal_is_known = reader->options->decimal != NULL;
        return changed;
    }
    const size_t commas = evidence(table, VFL_CELL_COMMA, VFL_CELL_COMMA);
    const size_t points = evidence(table, VFL_CELL_MONTH, VFL_CELL_POINT);
    const bool remembered =
        commas + points == 0 && reader->schema != NULL && reader->schema->decimal != 0;
    if (reader->options->decimal == NULL)
        table->decimal =
            (remembered ? reader->schema->decimal == ',' : commas > points) ? ',' : '.';
    table->decimal_is_known =
        reader->options->decimal != NULL || remembered || commas > 0 || shows_points(table);
    return changed || table->decimal != decimal;
}

/* Whether the file's decimal mark may be trusted for this column's cells like 1.234 and 1,234.
 * `sure_points` says that some column has a point which no date, version or code would have. */
static bool mark_is_shown(const vfl_reader *reader, const vfl_column *column, bool sure_points)
{
    const vfl_table *table = reader->table;

    if (!table->decimal_is_known)
        return false;
    if (reader->options->decimal != NULL || count_of(column, VFL_CELL_MONTH, VFL_CELL_COMMA) > 0 ||
        (reader->schema != NULL && reader->schema->decimal == table->decimal))
        return true;
    /* Only other columns show it. Between commas, their "1,2" may as well be a list. */
    if (table->decimal == ',')
        return table->separator != ',' || reader->schema != NULL;
    return sure_points || table->separator == ',' || table->sparse;
}

static vfl_status judge_numbers(const vfl_reader *reader, const vfl_column *column,
                                bool sure_points, vfl_error *err)
{
    const vfl_table *table = reader->table;
    const vfl_excerpt name = vfl_excerpt_of(column->name);
    const vfl_tally *odd = first_of(column, VFL_CELL_AMOUNT, VFL_CELL_WORD);

    if (odd->count > 0 && column->role == VFL_ROLE_INCUMBENT && numbers_in(column) == 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\", which \"incumbent\" names, has grades such as \"%s\", "
                        "whose order vfl cannot know. Number them in the order of their risk",
                        table->path, name.text, odd->first.text);
    if (odd->count > 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s, line %zu: column \"%s\" holds numbers, but \"%s\" is "
                        "not one. Correct it, or list it in \"missing_values\"%s",
                        table->path, odd->line, name.text, odd->first.text,
                        column->settled ? "" : "; or list the column in \"categorical\"");

    odd = table->decimal == '.' ? &column->tally[VFL_CELL_COMMA]
                                : first_of(column, VFL_CELL_MONTH, VFL_CELL_POINT);
    if (odd->count > 0)
        return vfl_fail(
            err, VFL_EINPUT,
            "%s, line %zu: column \"%s\" has \"%s\", but the file's "
            "\"decimal\" mark is \"%c\". Write all its numbers in one way, and list any "
            "column of versions or codes in \"categorical\"",
            table->path, odd->line, name.text, odd->first.text, table->decimal);

    /* Between commas or in a sparse file, 1.234 is as plain as a number gets. */
    const bool plain = table->separator == ',' || table->sparse;
    odd = first_of(column, plain ? VFL_CELL_EITHER_COMMA : VFL_CELL_EITHER_POINT,
                   VFL_CELL_EITHER_COMMA);
    if (odd->count > 0 && !mark_is_shown(reader, column, sure_points))
        return vfl_fail(err, VFL_EINPUT,
                        "%s, line %zu: column \"%s\" has a number like %s, and "
                        "nothing shows whether the mark is for decimals or thousands. Set "
                        "\"decimal\" to \".\" or \",\"",
                        table->path, odd->line, name.text,
                        odd == &column->tally[VFL_CELL_EITHER_POINT] ? "1.234" : "1,234");
    const unsigned units =
        column->units & ~(column->units >> VFL_UNIT_PERCENT & 1 ? 0U : 1U << VFL_UNIT_NONE);
    if ((units & (units - 1)) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\" mixes currencies, or percentages with other numbers. "
                        "Write it in one unit, or list it in \"categorical\"",
                        table->path, name.text);
    return VFL_OK;
}

static vfl_status judge_text(const vfl_reader *reader, const vfl_column *column, vfl_error *err)
{
    const char *path = reader->table->path;
    const vfl_excerpt name = vfl_excerpt_of(column->name);
    const vfl_tally *numeric = first_of(column, VFL_CELL_WHOLE, VFL_CELL_AMOUNT);
    const size_t present = numbers_in(column) + words_in(column);
    const size_t levels = column->levels.count - 1;
    const bool amounts = 2 * count_of(column, VFL_CELL_WHOLE, VFL_CELL_AMOUNT) > present;

    if (amounts && levels > FEW_LEVELS) {
        const vfl_tally *odd = first_of(column, VFL_CELL_AMOUNT, VFL_CELL_WORD);
        return vfl_fail(err, VFL_EINPUT,
                        "%s, line %zu: column \"%s\" has numbers with a unit or "
                        "other marks, such as \"%s\". Save them as plain numbers, or list the "
                        "column in \"categorical\"",
                        path, odd->line, name.text, odd->first.text);
    }
    if (levels >= 10 && 2 * levels > present)
        return vfl_fail(err, VFL_EINPUT,
                        "%s: column \"%s\" has %zu different texts in %zu rows, "
                        "so it is probably an identifier. List it in \"exclude\", or else in "
                        "\"categorical\"",
                        path, name.text, levels, present);
    if (amounts || numbers_in(column) > 0)
        vfl_warn(reader->notes,
                 "%s: column \"%s\" is read as categories, though line %zu has "
                 "\"%s\". List it in \"categorical\" if that is meant",
                 path, name.text, numeric->line, numeric->first.text);
    return VFL_OK;
}

vfl_status vfl_judge_cells(const vfl_reader *reader, vfl_error *err)
{
    const vfl_table *table = reader->table;
    const bool sure_points = evidence(table, VFL_CELL_POINT, VFL_CELL_POINT) > 0;
    vfl_listing dates = {0};

    for (const vfl_column *c = table->columns; c < table->columns + table->column_count; c++) {
        if (reader->schema != NULL && (c->role == VFL_ROLE_WEIGHT || c->role == VFL_ROLE_INCUMBENT))
            continue; /* scoring does not need them */
        if (c->kind == VFL_COLUMN_NUMBER)
            VFL_TRY(judge_numbers(reader, c, sure_points, err));
        else if (c->kind == VFL_COLUMN_DATE)
            vfl_listing_add(&dates, c->name, 0);
        else if (c->role == VFL_ROLE_FEATURE && !c->settled)
            VFL_TRY(judge_text(reader, c, err));
    }
    if (dates.count > 0)
        vfl_warn(reader->notes,
                 "%s: columns of dates or times are left out: %s. To use one, turn "
                 "it into a number, such as an age in days",
                 table->path, dates.text);
    return VFL_OK;
}
