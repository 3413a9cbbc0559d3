/* The end of a training run. Outputs replace the previous ones only once every party has its own on
 * the disk, and checkpoints are removed only once every party has replaced them. */
#ifndef VFL_PROTOCOL_FINISH_H
#define VFL_PROTOCOL_FINISH_H

#include "fl/protocol/party.h"

/* Wait for every rank. The guest's leader gets the bytes that all of them have sent. */
VFL_MUST_USE vfl_status vfl_meet(vfl_party *party, uint64_t *bytes_sent, vfl_error *err);

/* Meet again, after writing, and remove the checkpoints. */
VFL_MUST_USE vfl_status vfl_leave(vfl_party *party, vfl_error *err);

#endif
