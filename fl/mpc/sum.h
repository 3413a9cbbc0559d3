/* Adding the data parties' numbers so that one party learns the totals, and nothing else.
 *
 * Each host adds a mask from a seed that the data parties share, and the guest subtracts all those
 * masks. The arbiter adds up what it is sent. If the totals are for the guest, the arbiter sends it
 * the hosts' masked sum. A lone host needs no mask, since the totals give its numbers away. */
#ifndef VFL_MPC_SUM_H
#define VFL_MPC_SUM_H

#include "fl/mpc/party.h"

/* At `to`, the guest or the arbiter, `values` become the totals mod 2^128. Elsewhere they are
 * spoiled. */
VFL_MUST_USE vfl_status vfl_sum_integers(vfl_party *party, size_t to, const char *kind,
                                         vfl_u128 *values, size_t count, vfl_error *err);

#endif
