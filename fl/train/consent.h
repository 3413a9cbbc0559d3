/* Before any sum is taken, each party tests the guards that protect it (fl/fit/guards.h). */
#ifndef VFL_TRAIN_CONSENT_H
#define VFL_TRAIN_CONSENT_H

#include "fl/fit/guards.h"
#include "fl/protocol/party.h"

/* Every shard of every data party gets its encoder, and the leader encodes its rows. A party whose
 * guard trips refuses, unless its policy is to warn. */
VFL_MUST_USE vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err);

#endif
