#include "fl/service/metrics.h"

#include "core/base/basics.h"
#include "core/base/decimal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *const bounds[VFL_DURATION_BUCKETS + 1] = {
    "0.001", "0.0025", "0.005", "0.01", "0.025", "0.05", "0.1",
    "0.25",  "0.5",    "1",     "2.5",  "5",     "10",   "+Inf"};

void vfl_metric_declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_label(FILE *out, char before, const char *name, const char *value)
{
    fprintf(out, "%c%s=\"", before, name);
    for (const char *at = value; *at != '\0'; at++) {
        if (*at == '"' || *at == '\\' || *at == '\n')
            fputc('\\', out);
        fputc(*at == '\n' ? 'n' : *at, out);
    }
    fputc('"', out);
}

/* What follows a sample's name. `bound` is a bucket's, or NULL. */
static void write_sample(FILE *out, const char *const *labels, const char *bound, double value)
{
    char before = '{';

    for (; labels != NULL && labels[0] != NULL; labels += 2, before = ',')
        write_label(out, before, labels[0], labels[1]);
    if (bound != NULL)
        write_label(out, before, "le", bound);
    if (bound != NULL || before == ',')
        fputc('}', out);
    if (isfinite(value))
        fprintf(out, " %s\n", vfl_decimal_of(value).text);
    else if (isinf(value))
        fputs(value > 0 ? " +Inf\n" : " -Inf\n", out);
    else
        fputs(" NaN\n", out);
}

void vfl_metric_sample(FILE *out, const char *name, const char *const *labels, double value)
{
    fputs(name, out);
    write_sample(out, labels, NULL, value);
}

void vfl_metric_single(FILE *out, const char *name, const char *type, const char *help,
                       double value)
{
    vfl_metric_declare(out, name, type, help);
    vfl_metric_sample(out, name, NULL, value);
}

void vfl_durations_add(vfl_durations *durations, double seconds)
{
    size_t bucket = 0;

    while (bucket < VFL_DURATION_BUCKETS && seconds > strtod(bounds[bucket], NULL))
        bucket++;
    durations->counts[bucket]++;
    durations->sum += seconds;
}

void vfl_metric_durations(FILE *out, const char *name, const char *const *labels,
                          const vfl_durations *durations)
{
    uint64_t count = 0;

    for (size_t bucket = 0; bucket <= VFL_DURATION_BUCKETS; bucket++) {
        count += durations->counts[bucket];
        fprintf(out, "%s_bucket", name);
        write_sample(out, labels, bounds[bucket], (double)count);
    }
    fprintf(out, "%s_sum", name);
    write_sample(out, labels, NULL, durations->sum);
    fprintf(out, "%s_count", name);
    write_sample(out, labels, NULL, (double)count);
}

/* The second field of statm counts the resident pages. */
static double resident_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "re");
    char line[128] = "";

    if (file == NULL)
        return NAN;
    const char *second = fgets(line, sizeof line, file) != NULL ? strchr(line, ' ') : NULL;
    fclose(file);
    return second != NULL ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : NAN;
}

void vfl_metrics_of_process(FILE *out)
{
    struct timespec used;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    vfl_metric_declare(out, "vfl_build_info", "gauge", "The release that is running.");
    vfl_metric_sample(out, "vfl_build_info", VFL_LABELS("version", VFL_VERSION), 1);
    vfl_metric_single(out, "process_cpu_seconds_total", "counter", "Processor time used.",
                      (double)used.tv_sec + 1e-9 * (double)used.tv_nsec);
    vfl_metric_single(out, "process_resident_memory_bytes", "gauge", "Resident memory.",
                      resident_bytes());
}
