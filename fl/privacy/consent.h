/* Before any sum is taken, each party tests the guards that protect it (fl/privacy/guards.h). */
#ifndef VFL_PRIVACY_CONSENT_H
#define VFL_PRIVACY_CONSENT_H

#include "fl/mpc/party.h"
#include "fl/privacy/guards.h"

/* Every shard of every data party gets its encoder, and the leader encodes its rows. A party whose
 * guard trips refuses, unless its policy is to warn. */
VFL_MUST_USE vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err);

#endif
