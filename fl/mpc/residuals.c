/* Encrypted residuals, under the arbiter's key. For each product the hosts encrypt their shares,
 * several lanes to a plaintext, and the guest adds its own. That is [[r]]. It goes back to the
 * hosts, every data party raises it to its columns, and the arbiter decrypts the sums under masks.
 * The rows travel in chunks, so that all the parties work at once. */
#include "fl/mpc/layout.h"

#include "core/cipher/product.h"
#include "core/paillier/lanes.h"
#include "core/paillier/number.h"
#include "fl/mpc/keys.h"

#include <math.h>
#include <string.h>

/* A chunk should fill a GPU, and there should be enough of them for the parties to overlap. */
#define MIN_CHUNK 2048
#define MAX_CHUNK 32768
#define CHUNKS_WANTED 6
#define LOOKAHEAD 3 /* chunks that a host sends before it waits for the first [[r]] */
#define TYPICAL_PASSES 10
#define UNBOUNDED_BITS 40

_Static_assert(LOOKAHEAD < VFL_NET_WINDOW, "a host and the guest must not both wait to send");

typedef struct {
    vfl_layout layout;
    vfl_lanes lanes;
    size_t chunk;
    vfl_crypt *crypt;
    vfl_cipher *cipher;
    vfl_product **products; /* by batch */
    vfl_vector *mine, *theirs;
    uint64_t *wire, *plain;
} residuals;

static vfl_status bind(vfl_layout *layout, vfl_error *err)
{
    residuals *self = (residuals *)layout;
    vfl_party *party = layout->party;
    const vfl_binding *binding = &layout->binding;
    const size_t rows = vfl_ceil_div(binding->rows, binding->batches * party->job->shards) + 1;
    const unsigned fraction = VFL_SHARE_BITS + VFL_FEATURE_BITS;

    /* A standardised column has sum |x| <= rows. */
    self->lanes = (vfl_lanes){fraction + 3 + (unsigned)ilogb((double)binding->rows) +
                                  (binding->bounded ? 0 : UNBOUNDED_BITS),
                              fraction};
    layout->capacity =
        vfl_min(4 * layout->capacity, vfl_lanes_capacity(self->lanes, party->job->key_bits));
    self->chunk =
        vfl_min(vfl_min(MAX_CHUNK, rows), vfl_max(MIN_CHUNK, vfl_ceil_div(rows, CHUNKS_WANTED)));
    VFL_TRY(vfl_key_of(&self->crypt, party, VFL_ARBITER,
                       vfl_has_data(party) ? TYPICAL_PASSES * binding->batches * rows : 0, err));
    if (!vfl_has_data(party))
        return VFL_OK;

    const size_t room = vfl_max(self->chunk, binding->columns[party->self]);
    VFL_TRY(vfl_crypt_cipher(&self->cipher, self->crypt, err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->mine, room, err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->theirs, room, err));
    self->wire =
        vfl_device_buffer_new(&party->device, room * vfl_cipher_words(party) * sizeof *self->wire);
    self->plain = VFL_NEW(&layout->arena, uint64_t, (room * vfl_cipher_words(party) / 2));
    self->products = VFL_NEW(&layout->arena, vfl_product *, binding->batches);
    if (self->wire == NULL || layout->arena.failed)
        return vfl_no_memory(err);
    for (size_t batch = 0; batch < binding->batches; batch++) {
        const vfl_span span = vfl_layout_batch(layout, batch).span;
        VFL_TRY(vfl_product_new(&self->products[batch], self->cipher, binding->x, span.first,
                                span.count, err));
    }
    return VFL_OK;
}

/* Into self->mine. */
static vfl_status encrypt_shares(residuals *self, const vfl_multiplying *task, size_t first,
                                 size_t count, vfl_error *err)
{
    const size_t words = vfl_lanes_words(self->lanes, task->lanes);

    memset(self->plain, 0, count * words * sizeof *self->plain);
#pragma omp parallel for if (count * task->lanes > 65536)
    for (size_t i = 0; i < count; i++)
        for (size_t l = 0; l < task->lanes; l++)
            vfl_plain_add(self->plain + i * words, words,
                          task->shares[l * task->rows.span.count + first + i],
                          l * self->lanes.bits);
    return self->cipher->ops->encrypt(self->cipher, self->mine, self->plain, words, count,
                                      VFL_BY_TABLE, err);
}

static size_t ciphertext_bytes(const residuals *self)
{
    return vfl_cipher_words(self->layout.party) * sizeof *self->wire;
}

/* Into self->theirs. */
static vfl_status receive(residuals *self, size_t peer, const char *kind, size_t count,
                          vfl_error *err)
{
    VFL_TRY(vfl_net_receive(self->layout.party->net, peer, kind, self->wire, count,
                            ciphertext_bytes(self), err));
    return self->cipher->ops->from_wire(self->cipher, self->theirs, self->wire, count, err);
}

static vfl_status guest_chunk(residuals *self, const vfl_multiplying *task, size_t first,
                              size_t count, vfl_error *err)
{
    vfl_party *party = self->layout.party;

    VFL_TRY(encrypt_shares(self, task, first, count, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && task->from != VFL_GUEST;
         host++) {
        VFL_TRY(receive(self, host, "encrypted-shares", count, err));
        VFL_TRY(
            self->cipher->ops->add(self->cipher, self->mine, self->mine, self->theirs, count, err));
    }
    VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine, count, err));
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "encrypted-residuals", self->wire, count,
                          ciphertext_bytes(self), err));
    return vfl_product_feed(self->products[task->rows.batch], self->mine, first, count, err);
}

static vfl_status sweep(residuals *self, const vfl_multiplying *task, vfl_error *err)
{
    vfl_party *party = self->layout.party;
    const size_t rows = task->rows.span.count, chunk = self->chunk;

    for (size_t first = 0, given = task->from == VFL_GUEST ? rows : 0; first < rows;
         first += chunk) {
        const size_t count = vfl_min(chunk, rows - first);
        if (party->self == VFL_GUEST) {
            VFL_TRY(guest_chunk(self, task, first, count, err));
            continue;
        }
        for (; given < vfl_min(rows, first + LOOKAHEAD * chunk); given += chunk) {
            const size_t more = vfl_min(chunk, rows - given);
            VFL_TRY(encrypt_shares(self, task, given, more, err));
            VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine, more, err));
            VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "encrypted-shares", self->wire, more,
                                 ciphertext_bytes(self), err));
        }
        VFL_TRY(receive(self, VFL_GUEST, "encrypted-residuals", count, err));
        VFL_TRY(
            vfl_product_feed(self->products[task->rows.batch], self->theirs, first, count, err));
    }
    return vfl_product_finish(self->products[task->rows.batch], self->mine, err);
}

static vfl_status multiply(vfl_layout *layout, const vfl_multiplying *task, vfl_error *err)
{
    residuals *self = (residuals *)layout;
    vfl_party *party = layout->party;
    const vfl_public_key *key = vfl_crypt_key(self->crypt);
    const size_t columns = layout->binding.columns[party->self];
    bool sound = true;
    mpz_t value;

    if (vfl_has_data(party)) {
        VFL_TRY(sweep(self, task, err));
        VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine, columns, err));
        VFL_TRY(vfl_crypt_gather(self->crypt, self->wire, columns, err));
    }
    for (size_t asker = VFL_GUEST; asker < party->job->party_count; asker++)
        VFL_TRY(vfl_crypt_reveal(self->crypt, asker, self->plain, self->wire,
                                 layout->binding.columns[asker], err));
    mpz_init(value);
    for (size_t j = 0; j < columns && party->leader; j++) {
        vfl_number_read(value, self->plain + j * key->words, key->words);
        sound &= vfl_lanes_unpack(task->out + j, columns, task->lanes, self->lanes, value, key);
    }
    mpz_clear(value);
    for (size_t at = 0; at < task->lanes * columns && !sound; at++)
        task->out[at] = NAN;
    return VFL_OK;
}

static void release(vfl_layout *layout)
{
    residuals *self = (residuals *)layout;

    for (size_t batch = 0; self->products != NULL && batch < layout->binding.batches; batch++)
        vfl_product_free(self->products[batch]);
    vfl_device_buffer_free(&layout->party->device, self->wire);
    if (self->cipher != NULL) {
        self->cipher->ops->vector_free(self->cipher, self->mine);
        self->cipher->ops->vector_free(self->cipher, self->theirs);
    }
}

const vfl_layout_ops vfl_residuals_layout = {VFL_LAYOUT_RESIDUALS, sizeof(residuals), bind,
                                             multiply, release};
