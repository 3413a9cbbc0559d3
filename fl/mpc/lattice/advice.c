#include "fl/mpc/lattice/advice.h"

#include <omp.h>

/* One thread's seconds with AVX2, in a pass's scores and sums. A cell counts even if it is 0. */
#define CELL_SECONDS 3e-8
#define ROW_SECONDS 4e-7
#define PRODUCT_SECONDS 1e-2

#define LEAST_SECONDS 5 /* that are worth a note */
#define LEAST_GAIN 4

void vfl_lattice_advise(const vfl_design *design, double products, double seconds)
{
    vfl_party *party = design->party;
    const double pairs = (double)(vfl_party_hosts(party) * (vfl_party_hosts(party) + 1)) / 2;
    const double a_row =
        (double)(vfl_design_columns(design) * vfl_party_hosts(party)) * CELL_SECONDS +
        pairs * ROW_SECONDS;
    const double a_pass = (double)design->rows * a_row / omp_get_max_threads() +
                          (double)design->batches * PRODUCT_SECONDS;

    if (party->advised || party->device.kind == VFL_DEVICE_GPU || seconds < LEAST_SECONDS ||
        seconds < LEAST_GAIN * products * a_pass)
        return;
    party->advised = true;
    vfl_note(party->notes, "without a GPU, this job should be several times quicker if every party "
                           "sets crypto.cipher to \"lattice\" (docs/lattice.md)");
}
