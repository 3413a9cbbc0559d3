/* Telling a user who joins on a plain id that `match` would find more rows.
 *
 * A party sees only its own ids. The evidence is that those written in one way matched, while those
 * that differ from them only in letter case or in separators did not. */
#ifndef VFL_MATCH_HINT_H
#define VFL_MATCH_HINT_H

#include "core/table/table.h"

/* Warn if there is such evidence. */
VFL_MUST_USE vfl_status vfl_warn_of_spellings(vfl_notes *notes, vfl_ids own, vfl_rows matched,
                                              const vfl_table_options *options, vfl_error *err);

/* The refusal of a join that has no rows. `with` names the other side. */
VFL_MUST_USE vfl_status vfl_no_common_ids(vfl_ids guests, const vfl_table_options *options,
                                          const char *with, vfl_error *err);

#endif
