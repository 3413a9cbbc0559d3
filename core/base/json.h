/* What cJSON leaves to its caller: strict reading, and doubles that survive a round trip. */
#ifndef VFL_BASE_JSON_H
#define VFL_BASE_JSON_H

#include "core/base/error.h"

#include <cjson/cJSON.h>
#include <stdbool.h>

/* What any one text may hold. A value takes some 100 bytes of memory, however short its text. */
enum {
    VFL_JSON_MOST_BYTES = 1 << 28,
    VFL_JSON_MOST_VALUES = 1 << 23,
    VFL_JSON_MOST_DEPTH = 32,
};

/* Parse `length` bytes, followed by a NUL. Repeated keys, trailing text, numbers too large for a
 * double, a NUL in a string and a text past those limits are VFL_EINPUT, and the message starts
 * with `name`. The caller deletes *out. */
VFL_MUST_USE vfl_status vfl_json_parse(cJSON **out, const char *text, size_t length,
                                       const char *name, vfl_error *err);

/* The same for a file of at most `limit` bytes. */
VFL_MUST_USE vfl_status vfl_json_read(cJSON **out, const char *path, size_t limit, vfl_error *err);

/* A number that prints exactly, or null if it is not finite. NULL when memory runs out. */
cJSON *vfl_json_number(double value);

/* Put `item` in an object under `key`, or at the end of an array when `key` is NULL, and give it
 * back. If either is NULL or memory runs out, delete the item, clear *ok and give NULL. */
cJSON *vfl_json_put(bool *ok, cJSON *parent, const char *key, cJSON *item);
void vfl_json_put_number(bool *ok, cJSON *parent, const char *key, double value);

#endif
