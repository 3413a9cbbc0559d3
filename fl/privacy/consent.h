/* The two points at which a party may refuse to train: when it knows the others' settings, and when
 * it knows the common rows. */
#ifndef VFL_PRIVACY_CONSENT_H
#define VFL_PRIVACY_CONSENT_H

#include "fl/mpc/party.h"
#include "fl/privacy/guards.h"

/* Whether one person runs every party and lets the hosts have the model. Only then does a host get
 * the dates, the zero weights and its bins' event counts. No peer's word makes a guest trusting. */
static inline bool vfl_is_trusting(const vfl_party *party)
{
    return party->job->one_machine && party->options[VFL_GUEST].share_model != 0;
}

/* Every party's leader calls this once it has the parties' options, before it reads any file. It
 * sends nothing. All refuse alike if the job needs a consent that was not given (needs.h). */
VFL_MUST_USE vfl_status vfl_consent_to_settings(vfl_party *party, vfl_error *err);

/* Every data party's leader calls this once its rows are split. It learns the encoder, and encodes
 * the rows. Between companies the guards apply (guards.h).
 *
 * Each host sends the guest a vfl_declaration, as "exposure". The guest answers with a constant
 * "consent", or with a refusal that gives no cause. */
VFL_MUST_USE vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err);

#endif
