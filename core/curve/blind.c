#include "core/curve/blind.h"

#include "core/curve/point.h"
#include "core/curve/ristretto8.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

static bool portable_points(vfl_curve_point *points, const vfl_scalar *scalar)
{
    for (size_t i = 0; i < VFL_POINTS_AT_ONCE; i++) {
        const vfl_curve_point factor = points[i];
        if (!vfl_point_top_bit_clear(factor.bytes) ||
            crypto_scalarmult_ristretto255(points[i].bytes, scalar->bytes, factor.bytes) != 0)
            return false;
    }
    return true;
}

static void portable_hashes(vfl_curve_point *out, const vfl_scalar *scalar, const uint8_t *hashes)
{
    for (size_t i = 0; i < VFL_POINTS_AT_ONCE; i++)
        crypto_core_ristretto255_from_hash(out[i].bytes, hashes + i * VFL_POINT_HASH_BYTES);
    portable_points(out, scalar); /* nobody can find an id that hashes to the identity */
}

const vfl_ristretto8 vfl_ristretto8_portable = {portable_hashes, portable_points};

static const vfl_ristretto8 *fastest_engine(void)
{
    const vfl_ristretto8 *ifma = vfl_ristretto8_ifma(), *avx2 = vfl_ristretto8_avx2();

    return ifma != NULL ? ifma : avx2 != NULL ? avx2 : &vfl_ristretto8_portable;
}

static void hash_id(uint8_t hash[VFL_POINT_HASH_BYTES], const char *id)
{
    static const uint8_t purpose[crypto_generichash_blake2b_PERSONALBYTES] = VFL_ID_PURPOSE;

    crypto_generichash_blake2b_salt_personal(hash, VFL_POINT_HASH_BYTES, (const uint8_t *)id,
                                             strlen(id), NULL, 0, NULL, purpose);
}

/* Here and below, a short last group is filled with copies of its last member. */
void vfl_blind_ids(vfl_curve_point *out, const vfl_scalar *scalar, vfl_ids ids, vfl_rows rows)
{
    const vfl_ristretto8 *engine = fastest_engine();

#pragma omp parallel for schedule(dynamic, 8)
    for (size_t first = 0; first < rows.count; first += VFL_POINTS_AT_ONCE) {
        const size_t members = vfl_min(rows.count - first, VFL_POINTS_AT_ONCE);
        uint8_t hashes[VFL_POINTS_AT_ONCE * VFL_POINT_HASH_BYTES];
        vfl_curve_point group[VFL_POINTS_AT_ONCE];

        for (size_t i = 0; i < VFL_POINTS_AT_ONCE; i++)
            hash_id(hashes + i * VFL_POINT_HASH_BYTES,
                    ids.text + ids.start[rows.index[first + vfl_min(i, members - 1)]]);
        engine->multiply_hashes(group, scalar, hashes);
        memcpy(out + first, group, members * sizeof *group);
    }
}

bool vfl_blind_points(vfl_curve_point *points, size_t count, const vfl_scalar *scalar)
{
    const vfl_ristretto8 *engine = fastest_engine();
    size_t failures = 0;

#pragma omp parallel for schedule(dynamic, 8) reduction(+ : failures) if (count > 64)
    for (size_t first = 0; first < count; first += VFL_POINTS_AT_ONCE) {
        const size_t members = vfl_min(count - first, VFL_POINTS_AT_ONCE);
        vfl_curve_point group[VFL_POINTS_AT_ONCE];

        for (size_t i = 0; i < VFL_POINTS_AT_ONCE; i++)
            group[i] = points[first + vfl_min(i, members - 1)];
        failures += !engine->multiply_points(group, scalar);
        memcpy(points + first, group, members * sizeof *group);
    }
    return failures == 0;
}

typedef struct {
    const vfl_scalar *scalar;
    vfl_ids ids;
} cpu_blinder;

static vfl_status cpu_open(void **out, const vfl_scalar *scalar, vfl_ids ids, vfl_error *err)
{
    cpu_blinder *self = malloc(sizeof *self);

    if (self == NULL)
        return vfl_no_memory(err);
    *self = (cpu_blinder){scalar, ids};
    *out = self;
    return VFL_OK;
}

static vfl_status cpu_ids(void *blinder, vfl_curve_point *out, vfl_rows rows, vfl_error *err)
{
    const cpu_blinder *self = blinder;

    (void)err;
    vfl_blind_ids(out, self->scalar, self->ids, rows);
    return VFL_OK;
}

static vfl_status cpu_points(void *blinder, vfl_curve_point *points, bool *valid, size_t count,
                             vfl_error *err)
{
    const cpu_blinder *self = blinder;

    (void)err;
    *valid = vfl_blind_points(points, count, self->scalar);
    return VFL_OK;
}

const vfl_curve_ops *vfl_curve_on(const vfl_device *device)
{
    static const vfl_curve_ops cpu = {cpu_open, free, cpu_ids, cpu_points};

    return vfl_device_table(device, "vfl_gpu_curve", &cpu);
}
