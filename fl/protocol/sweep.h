/* One trip of the rows through the data parties, chunk by chunk, so that they all work at once.
 *
 * Hosts send the guest a ciphertext for each row. The guest multiplies them, raises the result to
 * the row's exponent, and only then multiplies in a fresh ciphertext of its own. That is [[d]]. It
 * goes back to the hosts, and every party ends with its [[X'd]] in party->total. */
#ifndef VFL_PROTOCOL_SWEEP_H
#define VFL_PROTOCOL_SWEEP_H

#include "core/cipher/product.h"
#include "fl/protocol/party.h"

/* Put our ciphertexts for these rows in party->mine. */
typedef vfl_status (*vfl_contribute)(void *context, vfl_span chunk, vfl_error *err);

typedef struct {
    vfl_span rows;
    vfl_product *product; /* prepared for those rows */
    vfl_contribute contribute;
    void *context;
    vfl_span senders; /* the numbers of the hosts whose ciphertexts go to the guest */
    bool guest_only;  /* the hosts do not get [[d]] */
    bool in_step;     /* contributing needs messages from the guest, so no host may run ahead */
    const uint64_t *exponents; /* the guest's, from the first of `rows`; may be NULL */
} vfl_sweep;

/* Chunk number `index` of some rows, which is empty past the last. */
vfl_span vfl_chunk(vfl_span rows, size_t index);

VFL_MUST_USE vfl_status vfl_sweep_run(vfl_party *party, const vfl_sweep *sweep, vfl_error *err);

/* Raise each of `vector` to its own one-word exponent. */
VFL_MUST_USE vfl_status vfl_raise(vfl_party *party, vfl_vector *vector, const uint64_t *exponents,
                                  size_t count, vfl_error *err);

/* For a product of the parties' factors, ciphertexts pass from host to host and then, in the sweep,
 * from the last to the guest. This is a host's turn: take them from party `from` into party->mine
 * (or from there, if that is us), raise them to our factors, re-randomise them and hand them on. */
VFL_MUST_USE vfl_status vfl_relay_product(vfl_party *party, size_t from, const uint64_t *factors,
                                          size_t count, vfl_error *err);

/* Hand party->mine to the next host, if there is one. */
VFL_MUST_USE vfl_status vfl_relay_onward(vfl_party *party, size_t count, vfl_error *err);

#endif
