#include "fl/align/blind.h"

#include <sodium.h>
#include <string.h>

static void hash_id(uint8_t hash[crypto_core_ristretto255_HASHBYTES], const char *id)
{
    static const uint8_t purpose[crypto_generichash_blake2b_PERSONALBYTES] = "vfl id to point";

    crypto_generichash_blake2b_salt_personal(hash, crypto_core_ristretto255_HASHBYTES,
                                             (const uint8_t *)id, strlen(id), NULL, 0, NULL,
                                             purpose);
}

static bool multiply(vfl_point *point, const vfl_scalar *scalar)
{
    const vfl_point factor = *point;

    return crypto_scalarmult_ristretto255(point->bytes, scalar->bytes, factor.bytes) == 0;
}

void vfl_blind_ids(vfl_point *out, const vfl_scalar *scalar, vfl_ids ids, vfl_rows rows)
{
#pragma omp parallel for schedule(dynamic, 64)
    for (size_t i = 0; i < rows.count; i++) {
        uint8_t hash[crypto_core_ristretto255_HASHBYTES];
        hash_id(hash, ids.text + ids.start[rows.index[i]]);
        crypto_core_ristretto255_from_hash(out[i].bytes, hash);
        multiply(&out[i], scalar); /* nobody can find an id that hashes to the identity */
    }
}

bool vfl_blind_points(vfl_point *points, size_t count, const vfl_scalar *scalar)
{
    size_t failures = 0;

#pragma omp parallel for schedule(dynamic, 64) reduction(+ : failures)
    for (size_t i = 0; i < count; i++)
        failures += !multiply(&points[i], scalar);
    return failures == 0;
}
