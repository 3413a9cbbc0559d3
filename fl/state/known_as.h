/* What the state calls another party. */
#ifndef VFL_STATE_KNOWN_AS_H
#define VFL_STATE_KNOWN_AS_H

#include "fl/job/job.h"

#define VFL_KNOWN_AS_BYTES 16

typedef struct {
    char text[2 * VFL_KNOWN_AS_BYTES + 1];
} vfl_known_as;

/* A digest of what authenticates a party, because many jobs call their host "host". */
vfl_known_as vfl_party_known_as(const vfl_job_party *party);

#endif
