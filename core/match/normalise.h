/* From a cell, as someone typed it, to the key that the parties compare. docs/matching.md gives the
 * rules of each kind.
 *
 * A key is its place in `match`, its kind, and the digest of the normalised cell, such as
 * "1:email:" and 64 hexadecimal digits. So keys of different places never meet, better keys sort
 * first, and a party need not know whether another's column is hashed, unless that is by MD5. */
#ifndef VFL_MATCH_NORMALISE_H
#define VFL_MATCH_NORMALISE_H

#include "core/table/columns.h"

#define VFL_MATCH_KEY_BYTES 80
/* Changing a cell's case or its Unicode form can lengthen it. */
#define VFL_NORMAL_BYTES (2 * VFL_MAX_CELL_BYTES)

extern const char *const vfl_match_kind_names[VFL_MATCH_PHONE + 1];

/* How one party makes its keys. With no keys, it joins on its id as written. */
typedef struct {
    vfl_match_keys keys;
    vfl_names missing_values;
    unsigned md5_keys;  /* a bit for each key that some party holds as MD5 */
    bool ignores_zeros; /* at the start of a text or a code that is all digits */
} vfl_match_rules;

static inline size_t vfl_match_key_count(const vfl_match_rules *rules)
{
    return vfl_max(1, rules->keys.count);
}

/* Call this before the functions below. VFL_EINPUT if phone numbers cannot be read. */
VFL_MUST_USE vfl_status vfl_match_rules_check(const vfl_match_rules *rules, vfl_error *err);

/* The normal form of a cell, which is UTF-8 with no spaces around it. False if it has none. */
bool vfl_normalise(char out[VFL_NORMAL_BYTES], const vfl_match_key *key, const char *cell);

/* Key number `k`, from its cell of `length` bytes. It is "" if the cell is blank or unusable. */
void vfl_match_key_of(char out[VFL_MATCH_KEY_BYTES], const vfl_match_rules *rules, size_t k,
                      const char *cell, size_t length);

/* The same for a batch of vfl_table_scan_keys. `out` has VFL_MATCH_KEY_BYTES for each row. */
void vfl_match_keys_of(char *out, const vfl_match_rules *rules, size_t k, vfl_ids batch);

#endif
