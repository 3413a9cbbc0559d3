/* The guest tells the hosts which of the joined rows a fit trains on and which it is judged on, and
 * which rows are one person's. These are the shown rows of fl/data/cover.h. */
#ifndef VFL_HOST_ROWS_H
#define VFL_HOST_ROWS_H

#include "fl/data/cover.h"
#include "fl/host/host.h"

/* For the whole job, after which every data party calls vfl_consent_to_train; or with VFL_PART for
 * a fold or a trial, whose encoders the hosts then learn. `held_out` may have no rows. */
VFL_MUST_USE vfl_status vfl_ask_rows(vfl_party *party, uint32_t options, const vfl_dataset *guest,
                                     vfl_grouped_rows training, vfl_grouped_rows held_out,
                                     vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_rows(vfl_host *host, const vfl_request *request, vfl_error *err);

/* Every data party reads its validation file, or else its data file again, and they join those. The
 * guest then names the rows with vfl_tell_validation_rows. */
VFL_MUST_USE vfl_status vfl_ask_validation_file(vfl_rows *joined, vfl_party *party,
                                                vfl_dataset *guest, vfl_error *err);
VFL_MUST_USE vfl_status vfl_tell_validation_rows(vfl_party *party, const vfl_dataset *guest,
                                                 vfl_rows joined, vfl_grouped_rows rows,
                                                 vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_validation_file(vfl_host *host, const vfl_request *request,
                                                   vfl_error *err);

#endif
