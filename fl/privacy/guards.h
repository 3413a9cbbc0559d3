/* The tests that decide whether a job may run between companies. Nothing here speaks to another
 * party. Each refusal is VFL_EINPUT, with a remedy. docs/security.md explains the guards. */
#ifndef VFL_PRIVACY_GUARDS_H
#define VFL_PRIVACY_GUARDS_H

#include "fl/privacy/clip_and_pool.h"

/* What a host tells the guest of its encoded rows, so that the guest can run the tests. */
typedef struct {
    double parameters; /* the numbers that a shared model would give it */
    double row_bits;   /* about what it takes to tell its rows apart; 0 if they are all alike */
    double pooled;     /* 1 if it pooled anything, and otherwise 0 */
} vfl_declaration;

/* Whether a guest with these options wants its labels guarded from the model that it shares. */
static inline bool vfl_guards_labels(vfl_party_options guest)
{
    return guest.share_model && !guest.noisy && !guest.warns && !guest.one_machine;
}

/* A host refuses a join of fewer people than its min_rows. Otherwise it learns and encodes, having
 * pooled its rare levels and bins if `pool` is set, or if its other columns are too few to hide
 * them. */
VFL_MUST_USE vfl_status vfl_host_prepare(vfl_declaration *out, vfl_dataset *host,
                                         const vfl_device *device, bool pool, vfl_error *err);

/* The guest learns and encodes, clipping and pooling as it must, and refuses if its sums could
 * still give away rows of the host called `name`. `row_bits` is as that host declares it. */
VFL_MUST_USE vfl_status vfl_guard_host(vfl_dataset *guest, const vfl_device *device,
                                       const char *name, double row_bits, vfl_error *err);

/* The guest tests again before each fit, on the rows that the hosts will sum (fl/data/cover.h). A
 * fold has fewer events, and a batch may hold rows that the guest does not use. It does nothing
 * unless `whole` has been through vfl_guard_host. */
VFL_MUST_USE vfl_status vfl_guard_fit(const vfl_dataset *whole, const vfl_encoded *encoded,
                                      vfl_grouped_rows rows, vfl_error *err);

/* The most parameters that a host may be given of a model of the guest's encoded rows. */
double vfl_most_shared_parameters(const vfl_dataset *guest);

/* The guest refuses to share an exact model from which a host could work out labels, alone or by
 * its difference from an earlier one. Under the policy "warn" it only warns. Unless it refuses, the
 * model goes in the ledger. `hosts` are by party number. */
VFL_MUST_USE vfl_status vfl_guard_shared_model(const vfl_dataset *guest,
                                               const vfl_declaration *hosts, vfl_error *err);

#endif
