#include "fl/output/scorecard.h"

#include "fl/output/csv.h"

#include <math.h>

double vfl_recalibration(const vfl_job *job, const vfl_model *model)
{
    const double wanted = job->parties[VFL_GUEST].event_rate;

    return wanted > 0 ? vfl_family_of(VFL_BINOMIAL)->link(wanted) -
                            vfl_family_of(VFL_BINOMIAL)->link(model->event_rate)
                      : 0;
}

double vfl_part_points(const vfl_job *job, double part)
{
    return -job->scorecard.pdo / M_LN2 * part;
}

double vfl_points(const vfl_job *job, double score)
{
    return job->scorecard.points + vfl_part_points(job, score + log(job->scorecard.odds));
}

double vfl_base_points(const vfl_job *job, const vfl_model *model)
{
    return vfl_points(job, model->w[0] + vfl_recalibration(job, model));
}

static void start_line(FILE *csv, const char *column, const char *bin)
{
    vfl_csv_cell(csv, "", column);
    fputc(',', csv);
    vfl_csv_cell(csv, "", bin != NULL ? bin : "");
}

static void end_bin_line(FILE *csv, vfl_bin_summary bin)
{
    /* Sums that were taken under encryption are off in their last places. */
    vfl_csv_number(csv, rint(bin.rows * 1e4) / 1e4);
    vfl_csv_number(csv, rint(bin.events * 1e4) / 1e4);
    vfl_csv_number(csv, bin.evidence.woe);
    vfl_csv_number(csv, bin.evidence.iv);
    fputc('\n', csv);
}

void vfl_write_host_bins(FILE *csv, const vfl_job *job, vfl_host_bins bins)
{
    fputs("host,column,bin,rows,events,woe,iv\n", csv);
    for (const vfl_host_bin *bin = bins.items; bin < bins.items + bins.count; bin++) {
        vfl_csv_cell(csv, "", job->parties[bin->host].name);
        fprintf(csv, ",%zu,%zu", bin->column, bin->bin);
        end_bin_line(csv, bin->counts);
    }
}

void vfl_write_bins(FILE *csv, vfl_arena *arena, const vfl_encoder *encoder)
{
    fputs("column,bin,rows,events,woe,iv\n", csv);
    for (size_t c = 0; c < vfl_encoder_columns(encoder); c++) {
        const vfl_column_summary column = vfl_column_about(encoder, c);
        for (size_t b = 0; b < column.bins; b++) {
            const vfl_bin_summary bin = vfl_bin_about(encoder, arena, c, b);
            if (bin.label == NULL)
                continue;
            start_line(csv, column.name, bin.label);
            end_bin_line(csv, bin);
        }
    }
}

/* Each line starts with `host`, unless that is NULL. */
static void write_points(FILE *csv, vfl_arena *arena, const vfl_job *job, const vfl_model *model,
                         const char *host)
{
    for (size_t c = 0; c < vfl_encoder_columns(model->encoder); c++) {
        const vfl_column_summary column = vfl_column_about(model->encoder, c);
        vfl_card_line *lines = NULL;
        const size_t count =
            vfl_column_card(&lines, arena, model->encoder, c, model->w + model->guest);
        for (size_t k = 0; k < count && column.dropped == NULL; k++) {
            if (host != NULL) {
                vfl_csv_cell(csv, "", host);
                fputc(',', csv);
            }
            start_line(csv, column.name, lines[k].label);
            vfl_csv_number(csv, vfl_part_points(job, lines[k].score));
            fputc('\n', csv);
        }
    }
}

void vfl_write_scorecard(FILE *csv, vfl_arena *arena, const vfl_job *job, const vfl_model *model)
{
    fputs("column,bin,points\n", csv);
    if (model->guest)
        fprintf(csv, "(base),,%.15g\n", vfl_base_points(job, model));
    write_points(csv, arena, job, model, NULL);
}

bool vfl_has_host_scorecard(const vfl_job *job, const vfl_model *model)
{
    for (size_t h = 0; h < model->hosts; h++)
        if (model->host_parts[h].disclosed != NULL)
            return job->scorecard.wanted;
    return false;
}

void vfl_write_host_scorecard(FILE *csv, vfl_arena *arena, const vfl_job *job,
                              const vfl_model *model)
{
    fputs("host,column,bin,points\n", csv);
    for (size_t h = 0; h < model->hosts; h++)
        if (model->host_parts[h].disclosed != NULL)
            write_points(csv, arena, job, model->host_parts[h].disclosed,
                         model->host_parts[h].name);
}
