/* Tags from oblivious transfers, at a small part of the curve's cost. This is the set intersection
 * of Pinkas, Rosulek, Trieu and Yanai (eprint 2020/193), on a table of bands.
 *
 * The guest solves a table D in which its keys find their values (bands.h). It has two seeds for
 * each bit of a codeword (code.h), and the host has one of each two, by its secret bits s. Their
 * streams are the columns of T and T', which have a row for each slot. The guest sends
 * T + T' + code(D), which looks random. So the host gets Q = T + (code(D) & s).
 *
 * For any key, the host adds up the rows of Q that its band picks, and code(its value) & s. The tag
 * is the hash of that. For the guest's keys s cancels, so the guest finds their tags from T. To
 * find any other key's, it would have to guess 128 bits of s.
 *
 * A guest could learn s from rows that are no codewords, and then test every id that it can think
 * of. So it must show random sums of the rows to be codewords (Orrù, Orsini and Scholl, eprint
 * 2016/933). Each sum takes in a further row with a random value, which hides D. */
#ifndef VFL_MATCH_CODED_TABLE_H
#define VFL_MATCH_CODED_TABLE_H

#include "core/base/span.h"
#include "core/match/bands.h"
#include "core/match/code.h"
#include "core/transfer/base.h"

#define VFL_TABLE_SUMS 64
#define VFL_TABLE_TILE 4096 /* rows */

typedef struct {
    uint8_t bytes[32];
} vfl_table_challenge;

/* A row, as it is sent. */
typedef uint64_t vfl_coded_row[VFL_CODE_WORDS];

/* One side of one match. Start it as {0}, and free its arena at the end. */
typedef struct {
    vfl_arena arena;
    vfl_bands bands;      /* the host has only their slots and salt */
    size_t row_count;     /* one for each slot, and then for each sum */
    vfl_code_row *rows;   /* Q; or T, with D in the spare words */
    vfl_code_row secret;  /* the host's s */
    vfl_base_seed *seeds; /* the host's; or those of T and then of T' */
    vfl_byte_rows *code;
} vfl_coded_table;

/* The host answers an offer (base.h), from a guest that has this many keys. */
VFL_MUST_USE vfl_status vfl_coded_table_reply(vfl_coded_table *table,
                                              vfl_curve_point replies[VFL_CODE_BITS], size_t keys,
                                              const vfl_curve_point *offer, vfl_error *err);

/* The guest takes that answer, and solves the table. */
VFL_MUST_USE vfl_status vfl_coded_table_solve(vfl_coded_table *table, vfl_ids keys,
                                              const vfl_curve_point replies[VFL_CODE_BITS],
                                              const vfl_curve_point *offer,
                                              const vfl_scalar *secret, vfl_error *err);

/* The guest writes each row once, and the host reads it. A span starts at a whole tile. */
void vfl_coded_table_write(vfl_coded_row *out, vfl_coded_table *table, vfl_span span);
void vfl_coded_table_read(vfl_coded_table *table, const uint64_t *words, vfl_span span);

/* The host then draws a challenge, and the guest gives the sums that it picks. */
VFL_MUST_USE vfl_status vfl_coded_table_sums(vfl_code_row out[VFL_TABLE_SUMS],
                                             vfl_coded_table *table,
                                             const vfl_table_challenge *challenge, vfl_error *err);
VFL_MUST_USE vfl_status vfl_coded_table_check(bool *sound, vfl_coded_table *table,
                                              const vfl_code_row theirs[VFL_TABLE_SUMS],
                                              const vfl_table_challenge *challenge, vfl_error *err);

/* These give uniform bytes, which stand for points in vfl_tag_of: the guest's for its keys in their
 * order, and the host's for the id of each rows.index[i]. */
void vfl_coded_table_own_tags(vfl_curve_point *out, const vfl_coded_table *table);
VFL_MUST_USE vfl_status vfl_coded_table_tags(vfl_curve_point *out, const vfl_coded_table *table,
                                             vfl_ids ids, vfl_rows rows, vfl_error *err);

#endif
