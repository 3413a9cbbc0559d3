/* Before any sum is taken, each party tests the guards that protect it (fl/privacy/guards.h). */
#ifndef VFL_PRIVACY_CONSENT_H
#define VFL_PRIVACY_CONSENT_H

#include "fl/mpc/party.h"
#include "fl/privacy/guards.h"

/* Whether one person runs every party and lets the hosts have the model. Only then does a host get
 * the dates, the zero weights and its bins' event counts. No peer's word makes a guest trusting. */
static inline bool vfl_is_trusting(const vfl_party *party)
{
    return party->job->one_machine && party->stances[VFL_GUEST].share_model != 0;
}

/* Every shard of every data party gets its encoder, and the leader encodes its rows. A party whose
 * guard trips refuses, unless its policy is to warn. */
VFL_MUST_USE vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err);

#endif
