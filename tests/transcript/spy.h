/* What is linked around vfl for the tests of its privacy, and never into the product:
 *
 *     spy.c       writes each party's view into the working directory
 *     faults.c    leaves out the protection, or spoils the message, that VFL_SPY_FAULT names
 *     schedule.c  fixes what a request may tell of a fit, if VFL_SPY_SCHEDULE is set
 */
#ifndef VFL_TESTS_SPY_H
#define VFL_TESTS_SPY_H

#include <stddef.h>

/* The linker sends other files' calls of `name` to spy_name, which can reach the original as
 * real_name. transcript.mk finds the names here. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name), spy_##name __asm__("__wrap_" #name)

/* The party that this thread plays, once it has sent anything; until then SIZE_MAX. */
extern _Thread_local size_t spy_party;

/* The items to send in the place of these. */
const void *spy_spoil(const char *kind, const void *items, size_t bytes);

#endif
