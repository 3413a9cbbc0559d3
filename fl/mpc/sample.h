/* A sample of the training rows, on which a large fit finds its way and its curvature cheaply. It
 * comes from the job's public seed. */
#ifndef VFL_MPC_SAMPLE_H
#define VFL_MPC_SAMPLE_H

#include "fl/mpc/session.h"

/* Draw this many rows as the training design's sample, in the place of any other. *alike says
 * whether every party's columns vary in it much as they do in all the rows. */
VFL_MUST_USE vfl_status vfl_ask_sample(bool *alike, vfl_session *session, size_t rows,
                                       vfl_error *err);
VFL_MUST_USE vfl_status vfl_answer_sample(vfl_session *session, const vfl_request *request,
                                          vfl_error *err);

#endif
