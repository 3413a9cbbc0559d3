#include "fl/output/sql.h"

#include "core/base/decimal.h"
#include "core/encode/bins.h"
#include "core/encode/sql.h"
#include "core/table/columns.h"
#include "fl/output/scorecard.h"

#define TERMS_A_BRACKET 100 /* databases limit the depth of an expression */

bool vfl_scorecard_has_sql(const vfl_job *job, const vfl_model *model)
{
    if (!model->guest || !job->scorecard.wanted || !vfl_encoder_has_sql(model->encoder))
        return false;
    for (const vfl_host_part *part = model->host_parts; part < model->host_parts + model->hosts;
         part++)
        if (part->disclosed == NULL || !vfl_encoder_has_sql(part->disclosed->encoder))
            return false;
    return true;
}

static vfl_status write_party(FILE *sql, const vfl_job *job, const vfl_model *model,
                              const char *name, vfl_error *err)
{
    const vfl_sql_model columns = {.encoder = model->encoder,
                                   .w = model->w + model->guest,
                                   .factor = vfl_part_points(job, 1),
                                   .table = name};
    size_t terms = 0;

    for (size_t c = 0; c < vfl_encoder_columns(model->encoder); c++) {
        if (vfl_column_about(model->encoder, c).dropped != NULL)
            continue;
        if (terms % TERMS_A_BRACKET == 0)
            fputs(terms == 0 ? "\n  + (\n      " : "\n  ) + (\n      ", sql);
        else
            fputs("\n    + ", sql);
        terms++;
        if (!vfl_column_sql(sql, &columns, c))
            return vfl_no_memory(err);
    }
    fputs(terms > 0 ? "\n  )" : "", sql);
    return VFL_OK;
}

static vfl_status write_points(FILE *sql, const vfl_job *job, const vfl_model *model,
                               vfl_error *err)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST];

    fprintf(sql, "  %s", vfl_decimal_of(vfl_base_points(job, model)).text);
    if (model->offset) {
        fprintf(sql, "\n  + %s * ", vfl_decimal_of(vfl_part_points(job, 1)).text);
        vfl_sql_name(sql, guest->name, guest->table.offset);
    }
    return write_party(sql, job, model, guest->name, err);
}

/* Part k of the id in a host's table. Under `match` the parties' own ids are unrelated, so that
 * table must be given the guest's. */
static void write_host_id(FILE *sql, const vfl_job_party *guest, const vfl_job_party *host,
                          size_t k)
{
    char guest_id[sizeof "guest_" + VFL_MAX_CELL_BYTES];

    snprintf(guest_id, sizeof guest_id, "guest_%s", guest->table.id.items[k]);
    vfl_sql_name(sql, host->name,
                 guest->table.match.count > 0 ? guest_id : host->table.id.items[k]);
}

static void write_join(FILE *sql, const char *join, const vfl_job_party *guest,
                       const vfl_job_party *host)
{
    const bool matched = guest->table.match.count > 0;
    const vfl_names ids = guest->table.id;

    fprintf(sql, "\n%s ", join);
    vfl_sql_name(sql, host->name, NULL);
    for (size_t k = 0; k < ids.count && (matched || k < host->table.id.count); k++) {
        fputs(k == 0 ? " ON " : " AND ", sql);
        write_host_id(sql, guest, host, k);
        fputs(" = ", sql);
        vfl_sql_name(sql, guest->name, ids.items[k]);
    }
}

/* The start of a CASE, which gives the guest's own points to a row that some host lacks. */
static vfl_status write_unmatched(FILE *sql, const vfl_job *job, const vfl_model *model,
                                  vfl_error *err)
{
    for (size_t h = 0; h < model->hosts; h++) {
        fputs(h == 0 ? "  CASE WHEN " : " OR ", sql);
        write_host_id(sql, &job->parties[VFL_GUEST], &job->parties[VFL_FIRST_HOST + h], 0);
        fputs(" IS NULL", sql);
    }
    fputs(" THEN\n", sql);
    VFL_TRY(write_points(sql, job, model->alone, err));
    fputs("\n  ELSE\n", sql);
    return VFL_OK;
}

vfl_status vfl_write_scorecard_sql(FILE *sql, const vfl_job *job, const vfl_model *model,
                                   vfl_error *err)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST];
    const bool scores_unmatched = guest->guest_only && model->alone != NULL;

    fprintf(sql,
            "-- The scorecard of vfl run %s.\n"
            "-- Each party's file is a table of that party's name, with plain numbers.\n"
            "-- A missing cell is NULL, blank, or one of the job's missing_values.\n"
            "SELECT\n",
            model->run);
    for (size_t k = 0; k < guest->table.id.count; k++) {
        fputs("  ", sql);
        vfl_sql_name(sql, guest->name, guest->table.id.items[k]);
        fputs(",\n", sql);
    }
    if (scores_unmatched)
        VFL_TRY(write_unmatched(sql, job, model, err));
    VFL_TRY(write_points(sql, job, model, err));
    for (size_t h = 0; h < model->hosts; h++)
        VFL_TRY(
            write_party(sql, job, model->host_parts[h].disclosed, model->host_parts[h].name, err));
    if (scores_unmatched)
        fputs("\n  END", sql);
    fputs(" AS points\nFROM ", sql);
    vfl_sql_name(sql, guest->name, NULL);
    for (size_t h = 0; h < model->hosts; h++)
        write_join(sql, scores_unmatched ? "LEFT JOIN" : "JOIN", guest,
                   &job->parties[VFL_FIRST_HOST + h]);
    fputs(";\n", sql);
    return VFL_OK;
}
