#include "core/cost/rates.h"

#include "core/base/file.h"
#include "core/base/json.h"

#include <math.h>
#include <stdlib.h>

#define FORMAT 1

const char *const vfl_cost_names[VFL_COST_KINDS] = {
    "start",         "transfer",       "dot",
    "matrix_vector", "matrix_product", "triangular_solves",
    "encrypt",       "decrypt",        "cipher_product",
};

/* From `vfl bench --calibrate` on an H100 beside 16 cores with AVX-512 IFMA. */
static const vfl_rates built_in = {
    .cpu.call = {0, 0, 1e-7, 1.8e-5, 5e-5, 1e-6, 1e-5, 1e-5, 1e-4},
    .cpu.unit = {0, 0, 1e-9, 9.4e-10, 4.2e-11, 8.8e-10, 5.4e-5, 3.6e-4, 2.2e-6},
    .gpu.call = {0.43, 3.7e-5, 3.7e-5, 4.7e-5, 8.2e-5, 3.8e-5, 1e-3, 3e-3, 1e-3},
    .gpu.unit = {0, 3.7e-11, 1.1e-11, 6.3e-12, 1.1e-13, 6.3e-11, 4.4e-8, 5.2e-7, 1.4e-9},
};

double vfl_cost_key_factor(vfl_cost_kind kind, unsigned key_bits)
{
    /* A product is quadratic in the key's length, and these two take more products as well. */
    return pow(key_bits / 2048.0, kind == VFL_COST_ENCRYPT || kind == VFL_COST_DECRYPT ? 3 : 2);
}

/* The folder that holds vfl/cost.json. */
static bool find_cache(char folder[PATH_MAX])
{
    const char *cache = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");

    if (cache != NULL && cache[0] == '/')
        return snprintf(folder, PATH_MAX, "%s", cache) < PATH_MAX;
    return home != NULL && snprintf(folder, PATH_MAX, "%s/.cache", home) < PATH_MAX;
}

static double number_in(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

static bool parse_device(vfl_device_rates *out, const cJSON *root, const char *name)
{
    const cJSON *device = cJSON_GetObjectItemCaseSensitive(root, name);

    for (size_t kind = 0; kind < VFL_COST_KINDS; kind++) {
        const cJSON *rate = cJSON_GetObjectItemCaseSensitive(device, vfl_cost_names[kind]);
        out->call[kind] = number_in(rate, "call");
        out->unit[kind] = number_in(rate, "unit");
        if (!(out->call[kind] >= 0 && out->unit[kind] >= 0))
            return false;
    }
    return true;
}

vfl_rates vfl_rates_load(void)
{
    char folder[PATH_MAX];
    char path[PATH_MAX + 16];
    cJSON *root = NULL;
    vfl_rates saved;
    vfl_error ignored;

    if (!find_cache(folder))
        return built_in;
    snprintf(path, sizeof path, "%s/vfl/cost.json", folder);
    const bool usable = vfl_json_read(&root, path, 1 << 16, &ignored) == VFL_OK &&
                        number_in(root, "format") == FORMAT &&
                        parse_device(&saved.cpu, root, "cpu") &&
                        parse_device(&saved.gpu, root, "gpu");
    cJSON_Delete(root);
    return usable ? saved : built_in;
}

static void put_device(bool *ok, cJSON *root, const char *name, const vfl_device_rates *rates)
{
    cJSON *device = vfl_json_put(ok, root, name, cJSON_CreateObject());

    for (size_t kind = 0; kind < VFL_COST_KINDS; kind++) {
        cJSON *rate = vfl_json_put(ok, device, vfl_cost_names[kind], cJSON_CreateObject());
        vfl_json_put_number(ok, rate, "call", rates->call[kind]);
        vfl_json_put_number(ok, rate, "unit", rates->unit[kind]);
    }
}

static vfl_status write_text(const char *text, vfl_notes *notes, vfl_error *err)
{
    char folder[PATH_MAX];
    vfl_file file;

    if (text == NULL)
        return vfl_no_memory(err);
    if (!find_cache(folder))
        return vfl_fail(err, VFL_EIO, "set HOME or XDG_CACHE_HOME, to say where the rates go");
    VFL_TRY(vfl_folder_prepare(folder, "vfl", err));
    VFL_TRY(vfl_file_create(&file, err, "%s/vfl/cost.json", folder));
    fprintf(file.stream, "%s\n", text);
    VFL_TRY(vfl_file_commit(&file, err));
    vfl_note(notes, "\"device\": \"auto\" now decides by %s", file.path);
    return VFL_OK;
}

vfl_status vfl_rates_save(const vfl_rates *rates, vfl_notes *notes, vfl_error *err)
{
    cJSON *root = cJSON_CreateObject();
    bool ok = true;

    vfl_json_put_number(&ok, root, "format", FORMAT);
    put_device(&ok, root, "cpu", &rates->cpu);
    put_device(&ok, root, "gpu", &rates->gpu);
    char *text = ok ? cJSON_Print(root) : NULL;
    const vfl_status status = write_text(text, notes, err);
    cJSON_free(text);
    cJSON_Delete(root);
    return status;
}
