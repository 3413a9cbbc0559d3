/* The guest's HTTP server, on libmicrohttpd. */
#ifndef VFL_PREDICT_HTTP_H
#define VFL_PREDICT_HTTP_H

#include "fl/predict/answers.h"

/* Listen at the job's --http until the process ends. Beyond loopback, it needs a token and a
 * certificate. */
VFL_MUST_USE vfl_status vfl_http_start(vfl_service *service, const vfl_job *job, vfl_error *err);

#endif
