/* What was run, and on which files: record.json, for a reader. */
#include "core/table/file_name.h"
#include "fl/output/report/sections.h"

static void write_files(FILE *page, vfl_origin *origin)
{
    static const char *const titles[] = {"Data file", "Validation file"};

    vfl_origin_finish(origin);
    for (size_t k = 0; k < VFL_COUNT(titles) && origin->paths[k] != NULL; k++) {
        fprintf(page, "<tr><th>%s</th>", titles[k]);
        vfl_html_between(page, "<td>", vfl_file_name(origin->paths[k]).text, "");
        if (origin->digests[k][0] != '\0')
            fprintf(page, ", with SHA-256 %s", origin->digests[k]);
        fputs("</td></tr>\n", page);
    }
}

static void write_rows(FILE *page, const vfl_results *results)
{
    const vfl_run_record *record = results->record;

    fprintf(page, "<tr><th>Rows</th><td>%s for training, and %s for validation</td></tr>\n",
            vfl_show((double)record->training.target.rows).text,
            vfl_show((double)record->validation.target.rows).text);
    if (results->model->labels.classes.count == 2)
        vfl_html_between(page, "<tr><th>Event</th><td>The label “",
                         results->model->labels.classes.items[1], "”</td></tr>\n");
    fprintf(page, "<tr><th>Seed</th><td>%zu</td></tr>\n", results->job->train.seed);
}

/* A party's files go by their titles, since a data frame's path tells a reader nothing. */
static bool name_files(cJSON *party)
{
    static const char *const keys[] = {"data", "validation"};
    bool named = true;

    for (size_t k = 0; k < VFL_COUNT(keys); k++) {
        cJSON *path = cJSON_GetObjectItemCaseSensitive(party, keys[k]);
        if (cJSON_IsString(path))
            named &= cJSON_SetValuestring(path, vfl_file_name(path->valuestring).text) != NULL;
    }
    return named;
}

static void write_job(FILE *page, vfl_arena *arena, const vfl_job *job)
{
    cJSON *json = cJSON_Parse(job->text);
    const cJSON *section = NULL, *hosts = cJSON_GetObjectItemCaseSensitive(json, "hosts");
    cJSON *host = NULL;

    arena->failed |= json == NULL || !name_files(cJSON_GetObjectItemCaseSensitive(json, "guest"));
    cJSON_ArrayForEach(host, hosts)
    {
        arena->failed |= !name_files(host);
    }
    cJSON_ArrayForEach(section, json)
    {
        char *text = cJSON_PrintUnformatted(section);
        arena->failed |= text == NULL;
        if (text != NULL) {
            vfl_html_between(page, "<tr><th>", section->string, "</th>");
            vfl_html_between(page, "<td><code>", text, "</code></td></tr>\n");
        }
        cJSON_free(text);
    }
    cJSON_Delete(json);
    for (size_t i = 0; i < job->settings.count; i++)
        vfl_html_between(page, "<tr><th>--set</th><td><code>", job->settings.items[i],
                         "</code></td></tr>\n");
}

void vfl_report_settings(FILE *page, vfl_arena *arena, const vfl_results *results)
{
    fputs("<h2>Data and settings</h2>\n<div class='table'><table class='prose facts'><tbody>\n",
          page);
    fprintf(page, "<tr><th>Run</th><td>%s, by vfl " VFL_VERSION " %s</td></tr>\n",
            results->model->run, results->record->federated ? "train" : "fit");
    if (results->record->origin != NULL)
        write_files(page, results->record->origin);
    if (results->model->guest) {
        write_rows(page, results);
        write_job(page, arena, results->job);
    }
    fputs("</tbody></table></div>\n", page);
}
