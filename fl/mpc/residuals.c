/* Encrypted residuals, under the arbiter's key. For each product the hosts encrypt their shares,
 * and the guest adds its own. That is [[r]]. It goes back to the hosts, and every data party raises
 * it to its columns. The guest collects the sums, and the arbiter decrypts them under masks. The
 * rows travel in chunks, so that all the parties work at once. */
#include "fl/mpc/layout.h"

#include "core/cipher/product.h"
#include "core/paillier/fixed_point.h"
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
#define MOST_SUM 0x1p70 /* anything larger was garbled */
#define SUM_BITS (VFL_SHARE_BITS + VFL_FEATURE_BITS)

_Static_assert(LOOKAHEAD < VFL_NET_WINDOW, "a host and the guest must not both wait to send");

typedef struct {
    vfl_layout layout;
    size_t chunk;
    vfl_crypt *crypt;
    vfl_cipher *cipher;
    vfl_product **products; /* by batch */
    vfl_vector *mine, *theirs;
    uint64_t *wire, *plain;
} residuals;

static vfl_status open_layout(vfl_layout *layout, vfl_error *err)
{
    residuals *self = (residuals *)layout;
    const vfl_design *design = layout->design;
    vfl_party *party = design->party;
    const size_t rows = vfl_ceil_div(design->rows, design->batches);

    self->chunk =
        vfl_min(vfl_min(MAX_CHUNK, rows), vfl_max(MIN_CHUNK, vfl_ceil_div(rows, CHUNKS_WANTED)));
    VFL_TRY(vfl_key_of(&self->crypt, party, VFL_ARBITER,
                       vfl_has_data(party) ? TYPICAL_PASSES * design->rows : 0, err));
    if (!vfl_has_data(party))
        return VFL_OK;

    const size_t room = vfl_max(self->chunk, vfl_design_columns(design));
    VFL_TRY(vfl_crypt_cipher(&self->cipher, self->crypt, err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->mine, room, err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->theirs, room, err));
    self->wire =
        vfl_device_buffer_new(&party->device, room * vfl_cipher_words(party) * sizeof *self->wire);
    self->plain = VFL_NEW(&layout->arena, uint64_t, (room * vfl_cipher_words(party) / 2));
    self->products = VFL_NEW(&layout->arena, vfl_product *, design->batches);
    if (self->wire == NULL || layout->arena.failed)
        return vfl_no_memory(err);
    for (size_t batch = 0; batch < design->batches && design->own.x != NULL; batch++) {
        const vfl_span span = vfl_span_part((vfl_span){0, design->rows}, batch, design->batches);
        VFL_TRY(vfl_product_new(&self->products[batch], self->cipher, design->own.x, span.first,
                                span.count, err));
    }
    return VFL_OK;
}

/* Into self->mine. */
static vfl_status encrypt_shares(residuals *self, const vfl_product_task *task, size_t first,
                                 size_t count, vfl_error *err)
{
    return self->cipher->ops->encrypt(self->cipher, self->mine,
                                      (const uint64_t *)(task->shares + first), 2, count,
                                      VFL_BY_TABLE, err);
}

static size_t ciphertext_bytes(const residuals *self)
{
    return vfl_cipher_words(self->layout.design->party) * sizeof *self->wire;
}

/* Into self->theirs. */
static vfl_status receive(residuals *self, size_t peer, const char *kind, size_t count,
                          vfl_error *err)
{
    VFL_TRY(vfl_net_receive(self->layout.design->party->net, peer, kind, self->wire, count,
                            ciphertext_bytes(self), err));
    return self->cipher->ops->from_wire(self->cipher, self->theirs, self->wire, count, err);
}

static vfl_status guest_chunk(residuals *self, const vfl_product_task *task, size_t first,
                              size_t count, vfl_error *err)
{
    vfl_party *party = self->layout.design->party;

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
    if (self->layout.design->own.x == NULL)
        return VFL_OK;
    return vfl_product_feed(self->products[task->rows.part], self->mine, first, count, err);
}

static vfl_status sweep(residuals *self, const vfl_product_task *task, vfl_error *err)
{
    vfl_party *party = self->layout.design->party;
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
        VFL_TRY(vfl_product_feed(self->products[task->rows.part], self->theirs, first, count, err));
    }
    return VFL_OK;
}

/* A closed host's shares of the numbers to add to its sums, as plaintexts; or else zeros. */
static void write_extra(const residuals *self, const vfl_product_task *task, size_t host)
{
    const vfl_design *design = self->layout.design;
    const size_t words = vfl_crypt_key(self->crypt)->words;

    memset(self->plain, 0, design->blocks[host].columns * words * sizeof *self->plain);
    for (size_t j = 0; j < design->blocks[host].penalty_rows && task->extra != NULL; j++)
        vfl_plain_add(self->plain + j * words, words,
                      task->extra[vfl_penalty_rows_before(design, host) + j], 0);
}

/* The guest has [[r]], so a host's sums are sealed, or they would show its columns. */
static vfl_status host_sends_sums(residuals *self, const vfl_product_task *task, vfl_error *err)
{
    vfl_party *party = self->layout.design->party;
    const size_t columns = self->layout.design->blocks[party->self].columns;

    write_extra(self, task, party->self);
    VFL_TRY(vfl_crypt_seal(self->crypt, self->wire, self->plain, columns, err));
    return vfl_net_send(party->net, VFL_GUEST, "encrypted-sums", self->wire, columns,
                        ciphertext_bytes(self), err);
}

static vfl_status guest_opens_sums(residuals *self, const vfl_product_task *task, vfl_error *err)
{
    const vfl_design *design = self->layout.design;
    vfl_party *party = design->party;
    const size_t columns = vfl_design_columns(design), words = vfl_crypt_key(self->crypt)->words;
    bool sound = true;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(vfl_net_receive(party->net, host, "encrypted-sums",
                                self->wire + 2 * words * vfl_columns_before(design, host),
                                design->blocks[host].columns, ciphertext_bytes(self), err));
    VFL_TRY(vfl_crypt_reveal(self->crypt, VFL_GUEST, self->plain, self->wire, columns, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && task->extra != NULL;
         host++) {
        for (size_t j = 0; j < design->blocks[host].penalty_rows; j++) {
            uint64_t share[VFL_MAX_KEY_WORDS] = {0};
            vfl_plain_add(share, words, task->extra[vfl_penalty_rows_before(design, host) + j], 0);
            vfl_crypt_add_plain(self->crypt,
                                self->plain + (vfl_columns_before(design, host) + j) * words, share,
                                1);
        }
    }
    for (size_t j = 0; j < columns; j++) {
        task->out[j] = vfl_crypt_number(self->crypt, self->plain + j * words, SUM_BITS);
        sound &= fabs(task->out[j]) < MOST_SUM;
    }
    for (size_t j = 0; j < columns && !sound; j++)
        task->out[j] = NAN;
    return VFL_OK;
}

static vfl_status multiply(vfl_layout *layout, const vfl_product_task *task, vfl_error *err)
{
    residuals *self = (residuals *)layout;
    const vfl_design *design = layout->design;
    vfl_party *party = design->party;

    if (task->rows.part >= design->batches)
        return vfl_bad_request(party, err);
    if (!vfl_has_data(party))
        return vfl_crypt_reveal(self->crypt, VFL_GUEST, NULL, NULL, vfl_design_columns(design),
                                err);
    VFL_TRY(sweep(self, task, err));
    if (design->own.x != NULL) {
        VFL_TRY(vfl_product_finish(self->products[task->rows.part], self->mine, err));
        VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine,
                                           design->blocks[party->self].columns, err));
    }
    return party->self == VFL_GUEST ? guest_opens_sums(self, task, err)
                                    : host_sends_sums(self, task, err);
}

static void release(vfl_layout *layout)
{
    residuals *self = (residuals *)layout;

    for (size_t batch = 0; self->products != NULL && batch < layout->design->batches; batch++)
        vfl_product_free(self->products[batch]);
    vfl_device_buffer_free(&layout->design->party->device, self->wire);
    if (self->cipher != NULL) {
        self->cipher->ops->vector_free(self->cipher, self->mine);
        self->cipher->ops->vector_free(self->cipher, self->theirs);
    }
}

const vfl_layout_ops vfl_residuals_layout = {.kind = VFL_LAYOUT_RESIDUALS,
                                             .size = sizeof(residuals),
                                             .open = open_layout,
                                             .multiply = multiply,
                                             .release = release};
