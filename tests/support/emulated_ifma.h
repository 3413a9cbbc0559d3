/* The lattice cipher's AVX-512 IFMA engine, with plain C in the place of its three instructions. */
#ifndef VFL_TESTS_EMULATED_IFMA_H
#define VFL_TESTS_EMULATED_IFMA_H

#include "core/lattice/engine.h"

const vfl_lattice_engine *test_emulated_ifma(void);

#endif
