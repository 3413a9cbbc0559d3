/* The lattice cipher's replies: what their receiver decrypts, what re-randomising has added to
 * them, and the faults that leave a protection out. Only a party's own thread keeps a record. */
#include "tests/transcript/spy.h"

#include "core/lattice/rlwe.h"

#include <stdlib.h>
#include <string.h>

#define KEPT 256 /* places of each reply */

WRAP(vfl_rlwe_reply);
WRAP(vfl_rlwe_decrypt);
WRAP(vfl_lattice_draw_ternary);
WRAP(vfl_lattice_draw_masks);

static _Thread_local bool replying;

static bool fault(const char *name)
{
    const char *chosen = getenv("VFL_SPY_FAULT");

    return chosen != NULL && strcmp(chosen, name) == 0;
}

void spy_vfl_lattice_draw_ternary(double *out)
{
    real_vfl_lattice_draw_ternary(out);
    if (replying && fault("lattice randomisers"))
        memset(out, 0, VFL_LATTICE_DEGREE * sizeof *out);
}

void spy_vfl_lattice_draw_masks(vfl_u128 *out, size_t count)
{
    const vfl_u128 flood = ((vfl_u128)1 << VFL_LATTICE_FLOOD_BITS) - 1;
    const vfl_u128 lost = (fault("lattice masks") ? ~flood : 0) | (fault("floods") ? flood : 0);

    real_vfl_lattice_draw_masks(out, count);
    for (size_t i = 0; i < count; i++)
        out[i] &= ~lost;
}

/* The receiver could work out the bare product's a from a guess at the cells. So the reply's must
 * differ from it by something uniform. */
void spy_vfl_rlwe_reply(const vfl_lattice_ring *ring, uint8_t *wire, vfl_u128 *shares,
                        vfl_rlwe_ciphertext *sum, const vfl_rlwe_ciphertext *public_key,
                        vfl_rlwe_places places, vfl_rlwe_scratch *scratch)
{
    const uint64_t p = ring->primes[0].p;
    uint64_t bare[KEPT], added[KEPT];

    scratch->first = sum->a;
    vfl_polynomial_inverse(ring, &scratch->first, VFL_LATTICE_PRIMES);
    vfl_polynomial_drop_prime(ring, &scratch->second, &scratch->first);
    memcpy(bare, scratch->second.residues[0], sizeof bare);
    replying = true;
    real_vfl_rlwe_reply(ring, wire, shares, sum, public_key, places, scratch);
    replying = false;
    if (!vfl_polynomial_unpack(ring, &scratch->first, wire, 1))
        abort();
    for (size_t i = 0; i < KEPT; i++)
        added[i] = (scratch->first.residues[0][i] + p - bare[i]) % p;
    if (spy_party != SIZE_MAX)
        spy_keep("lattice-randomisers", added, KEPT, sizeof *added);
}

bool spy_vfl_rlwe_decrypt(const vfl_lattice_ring *ring, vfl_u128 *fractions, const uint8_t *wire,
                          const vfl_rlwe_secret *secret, vfl_rlwe_places places,
                          vfl_rlwe_scratch *scratch)
{
    const bool read = real_vfl_rlwe_decrypt(ring, fractions, wire, secret, places, scratch);

    if (read && spy_party != SIZE_MAX)
        spy_keep("lattice-plaintexts", fractions, vfl_min(places.count, KEPT), sizeof *fractions);
    return read;
}
