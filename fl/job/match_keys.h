/* A party's `match`: reading it from the job, and agreeing on it with the others. */
#ifndef VFL_JOB_MATCH_KEYS_H
#define VFL_JOB_MATCH_KEYS_H

#include "core/match/normalise.h"
#include "fl/job/job.h"

#include <cjson/cJSON.h>

/* A refusal reads on from the key's name, as vfl_key_store's does. */
VFL_MUST_USE vfl_status vfl_match_keys_read(vfl_match_keys *out, vfl_arena *arena,
                                            const cJSON *value, vfl_error *err);

void vfl_match_options_fill(vfl_party_options *options, vfl_match_keys keys);
bool vfl_match_options_are_valid(const vfl_party_options *options);

/* The rules by which party `self` makes its keys, given every party's options. NULL stands for what
 * this copy of the job says of the parties. VFL_EINPUT if their ids or their keys do not agree. */
VFL_MUST_USE vfl_status vfl_match_agree(vfl_match_rules *out, const vfl_job *job, size_t self,
                                        const vfl_party_options *options, vfl_error *err);

/* 0 for a file under 8 MiB, or for none, and 1 more each time that its size doubles. */
uint8_t vfl_file_size_class(const char *path);

#endif
