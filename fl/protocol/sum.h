/* Adding the data parties' numbers so that the guest learns the totals alone. Each host masks its
 * numbers with a stream that the guest knows; the arbiter adds them, and the guest unmasks the sum.
 * Only leaders take part. */
#ifndef VFL_PROTOCOL_SUM_H
#define VFL_PROTOCOL_SUM_H

#include "fl/protocol/party.h"

/* At the guest `values` become the totals, mod 2^128; at a host they are left masked. */
VFL_MUST_USE vfl_status vfl_sum_integers(vfl_party *party, const char *kind, vfl_u128 *values,
                                         size_t count, vfl_error *err);

/* The same for numbers under 2^56, to 2^-64. A host's are left as they were. */
VFL_MUST_USE vfl_status vfl_sum_numbers(vfl_party *party, const char *kind, double *values,
                                        size_t count, vfl_error *err);

/* The arbiter's part in either. */
VFL_MUST_USE vfl_status vfl_sum_relay(vfl_party *party, const char *kind, size_t count,
                                      vfl_error *err);

#endif
