#include "core/device/device.h"

#include "core/base/basics.h"

#include <assert.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER "libcuda.so.1"

enum {
    BUFFER_HEADER = 256, /* holds the buffer's size, and keeps its alignment */
};

static atomic_bool started;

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

static vfl_status open_gpu(vfl_device *device, vfl_error *err)
{
    VFL_TRY(load_module(device, err));
    device->runtime = dlsym(device->module, "vfl_gpu_runtime");
    if (device->runtime == NULL || strcmp(device->runtime->version, VFL_VERSION) != 0)
        return vfl_fail(err, VFL_EDEVICE, "libvfl_gpu.so belongs to another version of vfl");
    return device->runtime->start(device->hardware, sizeof device->hardware, device->ordinal, err);
}

vfl_status vfl_device_open(vfl_device *out, vfl_device_kind wanted, unsigned ordinal,
                           vfl_error *err)
{
    vfl_device gpu = {.kind = VFL_DEVICE_GPU, .ordinal = ordinal};

    *out = (vfl_device){.kind = wanted == VFL_DEVICE_REFERENCE ? wanted : VFL_DEVICE_CPU};
    if (wanted != VFL_DEVICE_AUTO && wanted != VFL_DEVICE_GPU)
        return VFL_OK;
    if (dlopen(DRIVER, RTLD_LAZY | RTLD_LOCAL) == NULL) {
        started = false;
        vfl_explain(err, "no NVIDIA driver is installed");
    } else {
        started = true;
        if (open_gpu(&gpu, err) == VFL_OK) {
            *out = gpu;
            return VFL_OK;
        }
        started = false;
        snprintf(out->refusal, sizeof out->refusal, "%.255s", err->message);
    }
    if (wanted == VFL_DEVICE_GPU)
        return vfl_fail(err, VFL_EDEVICE, "no GPU to use: %s", err->message);
    return VFL_OK;
}

static void *open_and_drop(void *ordinal)
{
    vfl_device device;
    vfl_error ignored;
    const vfl_status status =
        vfl_device_open(&device, VFL_DEVICE_GPU, (unsigned)(uintptr_t)ordinal, &ignored);

    (void)status; /* whoever needs the device opens it again */
    return NULL;
}

void vfl_device_start_early(unsigned ordinal)
{
    pthread_t thread;

    if (started || access("/dev/nvidiactl", F_OK) != 0)
        return;
    started = true;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the pointer only carries the number */
    if (pthread_create(&thread, NULL, open_and_drop, (void *)(uintptr_t)ordinal) == 0)
        pthread_detach(thread);
    else
        started = false;
}

bool vfl_device_started(void)
{
    return started;
}

/* One of the driver's two functions for a thread's context, each of which takes a pointer. If the
 * driver is not loaded, no thread has a context. CUDA's runtime cannot serve here, since asking it
 * to go back to a card starts a context there. */
static void call_driver(const char *name, void *argument)
{
    void *driver = dlopen(DRIVER, RTLD_LAZY | RTLD_NOLOAD);
    int (*function)(void *) = NULL;

    if (driver == NULL)
        return;
    *(void **)&function = dlsym(driver, name);
    if (function != NULL)
        function(argument);
    dlclose(driver);
}

void *vfl_device_enter(const vfl_device *device)
{
    void *context = NULL;

    if (device->kind == VFL_DEVICE_GPU || device->kind == VFL_DEVICE_AUTO)
        call_driver("cuCtxGetCurrent", &context);
    if (device->kind == VFL_DEVICE_GPU)
        device->runtime->use(device->ordinal);
    return context;
}

void vfl_device_leave(const vfl_device *device, void *callers_context)
{
    if (device->kind == VFL_DEVICE_GPU)
        device->runtime->wait();
    if (device->kind == VFL_DEVICE_GPU || callers_context != NULL)
        call_driver("cuCtxSetCurrent", callers_context);
}

vfl_status vfl_device_load_blas(const vfl_device *device, vfl_error *err)
{
    const vfl_gpu_blas_ops *ops = vfl_device_table(device, "vfl_gpu_blas", NULL);

    return ops != NULL ? ops->load(err) : VFL_OK;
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
    char *block = (device->kind == VFL_DEVICE_GPU ? device->runtime->pinned_new
                                                  : malloc)(BUFFER_HEADER + bytes);

    if (block == NULL)
        return NULL;
    memcpy(block, &bytes, sizeof bytes);
    return block + BUFFER_HEADER;
}

void vfl_device_buffer_free(const vfl_device *device, void *buffer)
{
    size_t bytes = 0;

    if (buffer == NULL)
        return;
    char *block = (char *)buffer - BUFFER_HEADER;
    memcpy(&bytes, block, sizeof bytes);
    sodium_memzero(buffer, bytes);
    (device->kind == VFL_DEVICE_GPU ? device->runtime->pinned_free : free)(block);
}
