/* The tags of a host's file (core/match/tags.h), which it makes a batch of rows at a time.
 *
 * A standing host keeps those of a large file, with their secret, in STATE/tags/GUEST. It uses them
 * again for that guest until the file changes or the month ends. */
#ifndef VFL_MPC_HOST_TAGS_H
#define VFL_MPC_HOST_TAGS_H

#include "core/match/normalise.h"
#include "core/match/tag_file.h"
#include "fl/mpc/coded_tags.h"

typedef struct {
    const char *path;
    const vfl_table *table; /* the file, if it has been read whole; or NULL */
    const vfl_match_rules *rules;
    bool counting; /* which needs the curve, and a secret that is used for this job alone */
} vfl_tag_source;

typedef struct {
    vfl_arena arena;
    vfl_tag_file *file;
    const char *kept;  /* its path, or NULL */
    size_t coded_keys; /* the guest's, if the tags are from its coded table; or else 0 */
    vfl_device device;
} vfl_host_tags;

/* Unless it is counting, it first hears whether the guest has a coded table (coded_tags.h). Close
 * it even after a failure, which leaves no file behind. */
VFL_MUST_USE vfl_status vfl_host_tags_open(vfl_host_tags *out, vfl_party *party,
                                           const vfl_tag_source *source, vfl_error *err);
void vfl_host_tags_close(vfl_host_tags *tags);

/* The party's device, or the GPU if so many multiplications on the curve pay for starting it. A
 * device that is open already stays. Wait for it before the thread ends. */
VFL_MUST_USE vfl_status vfl_curve_device(vfl_device *device, const vfl_party *party, size_t points,
                                         vfl_error *err);
void vfl_curve_device_wait(const vfl_device *device);

#endif
