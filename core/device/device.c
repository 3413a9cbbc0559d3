#include "core/device/device.h"

#include "core/base/basics.h"

#include <assert.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The module lies beside the program, under vfl/ beside the installed library, or one folder up
 * from a test or a benchmark. */
static vfl_status load_module(vfl_device *device, vfl_error *err)
{
    static const char *const places[] = {".", "vfl", ".."};
    const struct link_map *self = NULL; /* the file that holds this code; a program has no name */
    Dl_info unused;
    char file[PATH_MAX];
    char path[PATH_MAX + 32];

    if (dladdr1(places, &unused, (void **)&self, RTLD_DL_LINKMAP) == 0 ||
        realpath(self->l_name[0] != '\0' ? self->l_name : "/proc/self/exe", file) == NULL)
        return vfl_fail(err, VFL_EDEVICE, "cannot find vfl's own folder");
    const char *folder = dirname(file);
    for (size_t i = 0; i < VFL_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s/libvfl_gpu.so", folder, places[i]);
        if (access(path, F_OK) != 0)
            continue;
        device->module = dlopen(path, RTLD_NOW | RTLD_LOCAL);
        return device->module != NULL ? VFL_OK : vfl_fail(err, VFL_EDEVICE, "%s", dlerror());
    }
    return vfl_fail(err, VFL_EDEVICE, "this vfl was built without CUDA (no libvfl_gpu.so in %s)",
                    folder);
}

static vfl_status open_gpu(vfl_device *device, unsigned ordinal, vfl_error *err)
{
    /* Loading cuBLAS takes time, so look for the driver first. */
    if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == NULL)
        return vfl_fail(err, VFL_EDEVICE, "no NVIDIA driver is installed");
    VFL_TRY(load_module(device, err));
    device->runtime = dlsym(device->module, "vfl_gpu_runtime");
    if (device->runtime == NULL || strcmp(device->runtime->version, VFL_VERSION) != 0)
        return vfl_fail(err, VFL_EDEVICE, "libvfl_gpu.so belongs to another version of vfl");
    return device->runtime->start(device->hardware, sizeof device->hardware, ordinal, err);
}

vfl_status vfl_device_open(vfl_device *out, vfl_device_kind wanted, unsigned ordinal,
                           vfl_error *err)
{
    if (wanted == VFL_DEVICE_AUTO || wanted == VFL_DEVICE_GPU) {
        *out = (vfl_device){.kind = VFL_DEVICE_GPU};
        if (open_gpu(out, ordinal, err) == VFL_OK)
            return VFL_OK;
    }
    *out = (vfl_device){.kind = wanted == VFL_DEVICE_REFERENCE ? wanted : VFL_DEVICE_CPU};
    if (wanted == VFL_DEVICE_GPU)
        return vfl_fail(err, VFL_EDEVICE, "no GPU to use: %s", err->message);
    return VFL_OK;
}

static const char *const names[] = {"auto", "cpu", "gpu", "reference"};

const char *vfl_device_name(const vfl_device *device)
{
    return names[device->kind];
}

bool vfl_device_kind_named(vfl_device_kind *out, const char *name)
{
    for (*out = VFL_DEVICE_AUTO; *out < VFL_COUNT(names); ++*out)
        if (strcmp(name, names[*out]) == 0)
            return true;
    return false;
}

const void *vfl_device_table(const vfl_device *device, const char *symbol, const void *cpu_table)
{
    if (device->kind != VFL_DEVICE_GPU)
        return cpu_table;
    const void *table = dlsym(device->module, symbol);
    assert(table != NULL);
    return table;
}

void *vfl_device_buffer_new(const vfl_device *device, size_t bytes)
{
    bytes = vfl_max(bytes, 1);
    return device->kind == VFL_DEVICE_GPU ? device->runtime->pinned_new(bytes) : malloc(bytes);
}

void vfl_device_buffer_free(const vfl_device *device, void *buffer)
{
    if (device->kind == VFL_DEVICE_GPU)
        device->runtime->pinned_free(buffer);
    else
        free(buffer);
}
