/* vfl bench: its options, its table and its JSON. */
#include "fl/cli/bench.h"
#include "core/base/file.h"
#include "core/base/json.h"
#include "fl/cli/commands.h"

#include <assert.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

typedef struct {
    vfl_device_kind wanted; /* VFL_DEVICE_AUTO: all that are present */
    unsigned key_bits;
    const char *json_path;
    char processor[256];
    vfl_device gpu;
    vfl_private_key *secret;
    vfl_bench_result results[8]; /* the reference first */
    size_t result_count;
} session;

static vfl_status parse_device(vfl_device_kind *out, const char *name, vfl_error *err)
{
    if (vfl_device_kind_named(out, name))
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT, "--device is auto, cpu, gpu or reference, not \"%s\"", name);
}

static vfl_status parse_options(session *s, vfl_names arguments, vfl_error *err)
{
    for (size_t i = 0; i < arguments.count; i += 2) {
        const char *option = arguments.items[i];
        const bool device = strcmp(option, "--device") == 0;
        const bool key_bits = strcmp(option, "--key-bits") == 0;

        if (!device && !key_bits && strcmp(option, "--json") != 0)
            return vfl_fail(err, VFL_EINPUT, "unknown option \"%s\"; see vfl --help", option);
        if (i + 1 == arguments.count)
            return vfl_fail(err, VFL_EINPUT, "%s needs a value", option);
        if (device)
            VFL_TRY(parse_device(&s->wanted, arguments.items[i + 1], err));
        else if (key_bits)
            VFL_TRY(vfl_parse_key_bits(&s->key_bits, arguments.items[i + 1], err));
        else
            s->json_path = arguments.items[i + 1];
    }
    return VFL_OK;
}

static void name_processor(session *s)
{
    FILE *info = fopen("/proc/cpuinfo", "r");
    char line[512];

    snprintf(s->processor, sizeof s->processor, "an unknown processor");
    if (info == NULL)
        return;
    while (fgets(line, sizeof line, info) != NULL)
        if (sscanf(line, "model name : %255[^\n]", s->processor) == 1)
            break;
    fclose(info);
}

static double speed_up(const session *s, const vfl_bench_result *result, size_t op)
{
    return result->rates[op].median / s->results[0].rates[op].median;
}

static void print_rate(double rate)
{
    const int scale = (rate >= 1e3) + (rate >= 1e6);

    printf(" %8.4g %c", rate / (double[]){1, 1e3, 1e6}[scale], " kM"[scale]);
}

static void print_result(const session *s, const vfl_bench_result *result)
{
    const size_t cells = result->rates[VFL_BENCH_OPERATIONS - 1].batch;

    printf("\n%s: opened for %zu encryptions in %.3f s; %zu x %d matrix prepared in %.3f s\n",
           result->back_end, result->encryptions, result->open_seconds, cells / VFL_BENCH_COLUMNS,
           VFL_BENCH_COLUMNS, result->prepare_seconds);
    printf("  %-14s %9s %10s %10s %10s %12s\n", "a second", "batch", "minimum", "median", "maximum",
           "x reference");
    for (size_t op = 0; op < VFL_BENCH_OPERATIONS; op++) {
        const vfl_bench_rate *rate = &result->rates[op];

        printf("  %-14s %9zu", rate->operation, rate->batch);
        print_rate(rate->minimum);
        print_rate(rate->median);
        print_rate(rate->maximum);
        printf(" %12.2f\n", speed_up(s, result, op));
    }
    fflush(stdout);
}

static vfl_status measure_device(session *s, const vfl_device *device, vfl_error *err)
{
    for (const vfl_cipher_ops *const *ops = vfl_cipher_back_ends(device); *ops != NULL; ops++) {
        if (!(*ops)->supports(&s->secret->pub)) {
            printf("\n%s: not for this machine at %u bits\n", (*ops)->name, s->key_bits);
            continue;
        }
        assert(s->result_count < VFL_COUNT(s->results));
        VFL_TRY(vfl_bench_measure(&s->results[s->result_count], device, *ops, s->secret, err));
        print_result(s, &s->results[s->result_count++]);
    }
    return VFL_OK;
}

static void put_result(bool *ok, cJSON *list, const session *s, const vfl_bench_result *result)
{
    cJSON *entry = vfl_json_put(ok, list, NULL, cJSON_CreateObject());

    vfl_json_put(ok, entry, "name", cJSON_CreateString(result->back_end));
    vfl_json_put(ok, entry, "device", cJSON_CreateString(result->device));
    vfl_json_put_number(ok, entry, "opened_for", (double)result->encryptions);
    vfl_json_put_number(ok, entry, "open_seconds", result->open_seconds);
    vfl_json_put_number(ok, entry, "prepare_seconds", result->prepare_seconds);
    cJSON *rates = vfl_json_put(ok, entry, "per_second", cJSON_CreateObject());
    for (size_t op = 0; op < VFL_BENCH_OPERATIONS; op++) {
        const vfl_bench_rate *rate = &result->rates[op];
        cJSON *item = vfl_json_put(ok, rates, rate->operation, cJSON_CreateObject());

        vfl_json_put_number(ok, item, "batch", (double)rate->batch);
        vfl_json_put_number(ok, item, "runs", (double)rate->runs);
        vfl_json_put_number(ok, item, "minimum", rate->minimum);
        vfl_json_put_number(ok, item, "median", rate->median);
        vfl_json_put_number(ok, item, "maximum", rate->maximum);
        vfl_json_put_number(ok, item, "times_reference", speed_up(s, result, op));
    }
}

static vfl_status write_json(const session *s, vfl_file *file, vfl_error *err)
{
    cJSON *root = cJSON_CreateObject();
    bool ok = true;

    vfl_json_put_number(&ok, root, "format_version", FORMAT_VERSION);
    vfl_json_put(&ok, root, "vfl", cJSON_CreateString(VFL_VERSION));
    vfl_json_put_number(&ok, root, "key_bits", s->key_bits);
    vfl_json_put(&ok, root, "processor", cJSON_CreateString(s->processor));
    vfl_json_put_number(&ok, root, "threads", omp_get_max_threads());
    vfl_json_put(&ok, root, "gpu",
                 s->gpu.kind == VFL_DEVICE_GPU ? cJSON_CreateString(s->gpu.hardware)
                                               : cJSON_CreateNull());
    cJSON *list = vfl_json_put(&ok, root, "back_ends", cJSON_CreateArray());
    for (size_t i = 0; i < s->result_count; i++)
        put_result(&ok, list, s, &s->results[i]);

    char *text = ok ? cJSON_Print(root) : NULL;
    cJSON_Delete(root);
    if (text == NULL)
        return vfl_no_memory(err);
    fprintf(file->stream, "%s\n", text);
    cJSON_free(text);
    return vfl_file_commit(file, err);
}

static vfl_status run(session *s, vfl_file *json, vfl_names arguments, vfl_error *err)
{
    vfl_device device;

    VFL_TRY(parse_options(s, arguments, err));
    if (s->json_path != NULL)
        VFL_TRY(vfl_file_create(json, err, "%s", s->json_path));
    VFL_TRY(vfl_device_open(&s->gpu, s->wanted, 0, err));
    VFL_TRY(vfl_private_key_generate(&s->secret, s->key_bits, err));
    name_processor(s);
    const bool has_gpu = s->gpu.kind == VFL_DEVICE_GPU;
    printf("vfl %s, a key of %u bits, %d threads of %s%s%s\n", VFL_VERSION, s->key_bits,
           omp_get_max_threads(), s->processor, has_gpu ? ", " : "", s->gpu.hardware);
    printf("The matrix has %d-bit values, and is counted in cells. The reference has no table: "
           "it takes r^n.\n",
           VFL_BENCH_VALUE_BITS);

    VFL_TRY(vfl_device_open(&device, VFL_DEVICE_REFERENCE, 0, err));
    VFL_TRY(measure_device(s, &device, err));
    if (s->wanted == VFL_DEVICE_AUTO || s->wanted == VFL_DEVICE_CPU) {
        VFL_TRY(vfl_device_open(&device, VFL_DEVICE_CPU, 0, err));
        VFL_TRY(measure_device(s, &device, err));
    }
    if (has_gpu)
        VFL_TRY(measure_device(s, &s->gpu, err));
    return s->json_path != NULL ? write_json(s, json, err) : VFL_OK;
}

int vfl_command_bench(vfl_names arguments)
{
    session s = {.wanted = VFL_DEVICE_AUTO, .key_bits = 2048};
    vfl_file json = {0};
    vfl_error err;
    const vfl_status status = run(&s, &json, arguments, &err);

    vfl_file_discard(&json);
    vfl_private_key_free(s.secret);
    return vfl_exit_status(status, "vfl bench", &err);
}
