/* Which settings work only if a party consents to disclose more than it does by default. */
#ifndef VFL_PRIVACY_NEEDS_H
#define VFL_PRIVACY_NEEDS_H

#include "core/base/notes.h"
#include "fl/job/job.h"

/* VFL_EINPUT if training needs a hosts[].disclose or a guest.share_model that the party has not
 * given. The message names the key, and who must set it. `options` are by party number. */
VFL_MUST_USE vfl_status vfl_check_needs(const vfl_job *job, const vfl_party_options *options,
                                        vfl_error *err);

/* The same, if every party's copy of the job were this one. */
VFL_MUST_USE vfl_status vfl_check_needs_alone(const vfl_job *job, vfl_error *err);

/* Say what would differ if a job that runs on one machine ran between companies. */
void vfl_note_differences(const vfl_job *job, vfl_notes *notes);

#endif
