/* The secrets of one run. Every run, resumed or not, draws new ones. */
#ifndef VFL_PROTOCOL_KEYS_H
#define VFL_PROTOCOL_KEYS_H

#include "fl/protocol/party.h"

/* The guest gives the hosts the seeds of the masks, and the arbiter gives each host its own. */
VFL_MUST_USE vfl_status vfl_deal_seeds(vfl_party *party, vfl_error *err);

/* The arbiter's leader makes the Paillier key. The data parties check it, and that they all have
 * the same one. */
VFL_MUST_USE vfl_status vfl_deal_key(vfl_party *party, vfl_error *err);

/* Open the cipher, for about this many encryptions, with scratch vectors of `capacity`. */
VFL_MUST_USE vfl_status vfl_start_cipher(vfl_party *party, size_t encryptions, size_t capacity,
                                         vfl_error *err);

/* Ciphertexts travel through party->wire. Sending again repeats the last ones sent. */
VFL_MUST_USE vfl_status vfl_send_ciphertexts(vfl_party *party, size_t peer, const char *kind,
                                             const vfl_vector *vector, size_t count,
                                             vfl_error *err);
VFL_MUST_USE vfl_status vfl_send_again(vfl_party *party, size_t peer, const char *kind,
                                       size_t count, vfl_error *err);
VFL_MUST_USE vfl_status vfl_receive_ciphertexts(vfl_party *party, size_t peer, const char *kind,
                                                vfl_vector *out, size_t count, vfl_error *err);

#endif
