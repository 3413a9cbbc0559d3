/* Telling the user of a Paillier run that the lattice cipher would be much quicker. */
#ifndef VFL_MPC_LATTICE_ADVICE_H
#define VFL_MPC_LATTICE_ADVICE_H

#include "fl/mpc/design.h"

/* The guest says so at most once in a job, and only without a GPU. Under Paillier, this many
 * `products` on the design are expected to take `seconds`. */
void vfl_lattice_advise(const vfl_design *design, double products, double seconds);

#endif
