/* What is linked around vfl for the tests of its privacy, and never into the product:
 *
 *     spy.c       writes each party's view into the working directory
 *     faults.c    leaves out the protection, or spoils the message, that VFL_SPY_FAULT names
 *     lattice.c   does both for the lattice cipher
 *     schedule.c  fixes what a request may tell of a fit, if VFL_SPY_SCHEDULE is set
 */
#ifndef VFL_TESTS_SPY_H
#define VFL_TESTS_SPY_H

#include "fl/net/net.h"

/* The linker sends other files' calls of `name` to spy_name, which can reach the original as
 * real_name. transcript.mk finds the names here. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), spy_##name __asm__("__wrap_" #name)

/* The party that this thread plays, once it has sent anything; until then SIZE_MAX. */
extern _Thread_local size_t spy_party;

/* Add to that party's "own" list. */
void spy_keep(const char *kind, const void *items, size_t count, size_t size);

/* With the fault "stray request N", the guest's request number N % 16 to a host is replaced by
 * some that follow from N. The guest then fails. */
VFL_MUST_USE vfl_status spy_stray(vfl_net *net, size_t peer, const char *kind, vfl_error *err);

/* The items to send in the place of these. */
const void *spy_spoil(const char *kind, const void *items, size_t bytes);

#endif
