/* Phone numbers in the form of E.164, such as +447700900001, by libphonenumber.
 *
 * The library is loaded when a job first needs it, so no other job depends on it. Any thread may
 * call these. */
#ifndef VFL_MATCH_PHONE_H
#define VFL_MATCH_PHONE_H

#include "core/base/error.h"

#include <stdbool.h>

#define VFL_PHONE_BYTES 32

/* Load the library, and check that it knows the country, which is two capitals or NULL. */
VFL_MUST_USE vfl_status vfl_phone_prepare(const char *country, vfl_error *err);

/* After that. The number need not be assigned to anyone. False if the text is no whole number of a
 * possible length, or has an extension, which means that the number is shared. */
bool vfl_phone_normalise(char out[VFL_PHONE_BYTES], const char *text, const char *country);

#endif
