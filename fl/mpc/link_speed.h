/* How fast the network between the guest and its hosts is. The guest times a message of zeros. */
#ifndef VFL_MPC_LINK_SPEED_H
#define VFL_MPC_LINK_SPEED_H

#include "fl/mpc/party.h"

/* The guest gets the bytes a second to its slowest host, from a message of up to `bytes`. With 0
 * nothing is timed, and *speed stays as it is. Every host calls the second function meanwhile. */
VFL_MUST_USE vfl_status vfl_measure_link(double *speed, vfl_party *guest, size_t bytes,
                                         vfl_error *err);
VFL_MUST_USE vfl_status vfl_echo_link(vfl_party *host, vfl_error *err);

#endif
