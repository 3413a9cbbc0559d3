/* The input, repeated to the right length, is read as a ciphertext and as a reply. A ciphertext
 * that is accepted must be written back as the same bytes. */
#include "core/lattice/rlwe.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static vfl_lattice_ring ring;
    static vfl_rlwe_secret secret;
    static vfl_rlwe_scratch scratch;
    static vfl_rlwe_ciphertext x;
    static uint8_t wire[VFL_LATTICE_CIPHERTEXT_BYTES], again[sizeof wire];
    vfl_u128 fractions[8];

    if (size == 0)
        return 0;
    if (ring.engine == NULL)
        vfl_lattice_ring_set(&ring, vfl_lattice_fastest());
    for (size_t at = 0; at < sizeof wire; at += size)
        memcpy(wire + at, data, vfl_min(size, sizeof wire - at));
    if (vfl_rlwe_parse(&ring, &x, wire)) {
        vfl_polynomial_pack(again, &x.b, VFL_LATTICE_PRIMES);
        assert(memcmp(again, wire + VFL_LATTICE_SEED_BYTES, sizeof wire - VFL_LATTICE_SEED_BYTES) ==
               0);
        secret.negated = x.b;
    }
    vfl_rlwe_decrypt(
        &ring, fractions, wire, &secret,
        (vfl_rlwe_places){VFL_COUNT(fractions), VFL_LATTICE_DEGREE / VFL_COUNT(fractions)},
        &scratch);
    return 0;
}
