/* Sums over the guest's weights and labels that a host's encoding needs (core/encode/survey.h). */
#ifndef VFL_HOST_SURVEYS_H
#define VFL_HOST_SURVEYS_H

#include "fl/host/host.h"

VFL_MUST_USE vfl_status vfl_answer_survey(vfl_host *host, const vfl_request *request,
                                          vfl_error *err);

#endif
