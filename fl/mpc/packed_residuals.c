/* Packed residuals. For each product the data parties pack their shares, several rows to a
 * plaintext, and trade them encrypted. Each owner of columns adds its own, which gives it [[r]]
 * under the key of its *decryptor*: the arbiter, or else the other party.
 *
 * The owner raises [[r]] to the cells of one lane's rows, for each column and lane. Only that lane
 * of the result is wanted. It adds a mask that is uniform mod n, so the decryptor gets noise. Each
 * of the two cuts the wanted lanes out of its own numbers and adds them up, and the guest gets
 * those two shares of the column's sum. An owner whose columns have indicators takes the products
 * for its marks, and applies their effects to the results. */
#include "fl/mpc/layout.h"

#include "core/cipher/product.h"
#include "core/link/wide.h"
#include "core/paillier/fixed_point.h"
#include "fl/mpc/effects.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/lanes.h"

#include <sodium.h>
#include <string.h>

/* A chunk should fill a GPU, and there should be enough of them for the parties to overlap. */
#define MIN_CHUNK 2048
#define MAX_CHUNK 32768
#define CHUNKS_WANTED 4
#define LOOKAHEAD 3 /* chunks that a party sends before it waits for the first of the others' */
#define TYPICAL_PASSES 10
#define STOCKED_PASSES 4
#define NOISE_BITS 27 /* which hide the carries from the lanes that are not wanted */
#define PARALLEL 256  /* ciphertexts */

_Static_assert(LOOKAHEAD < VFL_NET_WINDOW, "two parties must not both wait to send");

typedef struct {
    vfl_layout layout;
    vfl_crypt *keys[VFL_MAX_PARTIES]; /* by owner: its decryptor's */
    vfl_cipher *cipher;               /* under the key for our own columns */
    vfl_product **products;           /* for each batch, for all the rows, and for the sample */
    const uint32_t *sampled;          /* the sample that the last of those is for */
    size_t room;                      /* in each of the rest, in ciphertexts */
    vfl_vector *mine, *theirs;
    uint64_t *wire, *plain;
} residuals;

/* One product. */
typedef struct {
    residuals *self;
    const vfl_product_task *task;
    const vfl_design *design;
    vfl_party *party;
    vfl_lanes lanes;
    size_t words; /* in a plaintext */
} product;

static size_t decryptor_of(const vfl_party *party, size_t owner)
{
    return party->job->two_party ? vfl_other_end(party, owner) : VFL_ARBITER;
}

static bool contributes(const product *p, size_t party)
{
    return party != VFL_ARBITER && (p->task->from == VFL_EVERYONE || p->task->from == party);
}

/* Whether an owner's columns are summed under encryption. */
static bool is_raised(const product *p, size_t owner)
{
    if (p->task->from == VFL_EVERYONE)
        return owner != VFL_ARBITER;
    return p->task->from == VFL_GUEST ? owner >= VFL_FIRST_HOST : owner == VFL_GUEST;
}

static size_t chunk_of(vfl_lanes lanes)
{
    const size_t wanted = vfl_max(MIN_CHUNK, vfl_ceil_div(lanes.plaintexts, CHUNKS_WANTED));

    return vfl_min(vfl_min(MAX_CHUNK, lanes.plaintexts), wanted);
}

/* Our columns of some rows, or their marks, with a column for each of their lanes. It is prepared
 * on first use. */
static vfl_status find_product(vfl_product **out, residuals *self, const vfl_subset *rows,
                               vfl_error *err)
{
    const size_t batches = self->layout.design->batches;
    vfl_product **kept = &self->products[batches == 1 ? 0 : vfl_min(rows->part, batches)];
    vfl_matrix folded = {0};
    vfl_status status = VFL_OK;

    if (rows->index != NULL)
        kept = &self->products[batches + 1];
    if (rows->index != NULL && rows->index != self->sampled) {
        vfl_product_free(*kept);
        *kept = NULL;
        self->sampled = rows->index;
    }
    if (*kept == NULL) {
        const size_t lanes = vfl_lanes_of(&self->layout, rows->span.count).count;
        const vfl_indicators *indicators = vfl_indicators_for(rows->x, rows->span.count);
        const vfl_matrix *x = indicators != NULL ? &indicators->marks : rows->x;
        status = vfl_matrix_fold(&folded, x, rows->span.first, rows->span.count, lanes)
                     ? vfl_product_new(kept, self->cipher, &folded, 0, folded.rows, err)
                     : vfl_no_memory(err);
    }
    vfl_matrix_free(&folded);
    *out = *kept;
    return status;
}

static vfl_status open_layout(vfl_layout *layout, vfl_error *err)
{
    residuals *self = (residuals *)layout;
    const vfl_design *design = layout->design;
    vfl_party *party = design->party;
    const vfl_lanes lanes = vfl_lanes_of(layout, design->rows);
    const size_t words = vfl_cipher_words(party);

    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++) {
        VFL_TRY(vfl_key_of(&self->keys[owner], party, decryptor_of(party, owner),
                           vfl_has_data(party) ? TYPICAL_PASSES * lanes.plaintexts : 0, err));
        self->room = vfl_max(self->room, (design->blocks[owner].columns + 1) * lanes.count);
    }
    /* Fewer rows have no more lanes, but may have a few more plaintexts. */
    self->room = vfl_max(self->room, vfl_min(MAX_CHUNK, design->rows));
    self->wire =
        vfl_device_buffer_new(&party->device, self->room * words * 3 / 2 * sizeof(uint64_t));
    self->products = VFL_NEW(&layout->arena, vfl_product *, design->batches + 2);
    if (self->wire == NULL || layout->arena.failed)
        return vfl_no_memory(err);
    self->plain = self->wire + self->room * words;
    if (!vfl_has_data(party))
        return VFL_OK;

    VFL_TRY(vfl_crypt_cipher(&self->cipher, self->keys[party->self], err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->mine, self->room, err));
    VFL_TRY(self->cipher->ops->vector_new(self->cipher, &self->theirs, self->room, err));
    /* Sorting the columns leaves a GPU idle, and a lone host's scores need full randomisers. */
    if (party->job->two_party && party->self != VFL_GUEST && design->slot == VFL_TRAINING &&
        self->cipher->ops->stock != NULL)
        VFL_TRY(self->cipher->ops->stock(self->cipher, STOCKED_PASSES * lanes.plaintexts, err));
    for (uint32_t batch = 0; batch < design->batches && design->blocks[party->self].columns > 0;
         batch++) {
        vfl_product *prepared = NULL;
        vfl_subset rows;
        vfl_design_subset(&rows, design, batch);
        VFL_TRY(find_product(&prepared, self, &rows, err));
    }
    return VFL_OK;
}

/* Our shares in some of the plaintexts, into self->plain. A share is wider than its lane, and the
 * other parties' cancel that. The guest rounds a half up and the hosts down. */
static void pack_shares(const product *p, vfl_span chunk)
{
    const unsigned dropped = VFL_SHARE_BITS - p->lanes.fraction_bits;
    const vfl_i128 half = (((vfl_i128)1 << dropped) - (p->party->self != VFL_GUEST)) / 2;

#pragma omp parallel for if (chunk.count > PARALLEL)
    for (size_t at = 0; at < chunk.count; at++) {
        uint64_t *plain = p->self->plain + at * p->words;
        size_t shift = 0;
        memset(plain, 0, p->words * sizeof *plain);
        for (size_t row = chunk.first + at; row < p->task->rows.span.count;
             row += p->lanes.plaintexts, shift += p->lanes.bits)
            vfl_plain_add(plain, p->words, (p->task->shares[row] + half) >> dropped, shift);
    }
}

static size_t ciphertext_bytes(const product *p)
{
    return 2 * p->words * sizeof *p->self->wire;
}

/* A host's shares go to the guest. So do the guest's to a lone host, under the guest's own key. */
static vfl_status send_shares(const product *p, vfl_span chunk, vfl_error *err)
{
    const size_t to = p->party->self == VFL_GUEST ? VFL_FIRST_HOST : VFL_GUEST;

    pack_shares(p, chunk);
    VFL_TRY(vfl_crypt_encrypt(p->self->keys[to], p->self->wire, p->self->plain, p->words,
                              chunk.count, err));
    return vfl_net_send(p->party->net, to, "encrypted-shares", p->self->wire, chunk.count,
                        ciphertext_bytes(p), err);
}

static vfl_status receive(const product *p, vfl_vector *out, size_t from, const char *kind,
                          size_t count, vfl_error *err)
{
    vfl_cipher *cipher = p->self->cipher;

    VFL_TRY(
        vfl_net_receive(p->party->net, from, kind, p->self->wire, count, ciphertext_bytes(p), err));
    return cipher->ops->from_wire(cipher, out, p->self->wire, count, err);
}

/* The sum of everybody's shares, into self->mine. */
static vfl_status add_shares(const product *p, vfl_span chunk, vfl_error *err)
{
    residuals *self = p->self;
    const vfl_cipher_ops *ops = self->cipher->ops;
    bool begun = contributes(p, p->party->self);

    if (begun) {
        pack_shares(p, chunk);
        VFL_TRY(ops->encrypt(self->cipher, self->mine, self->plain, p->words, chunk.count,
                             VFL_BY_TABLE, err));
    }
    for (size_t from = VFL_GUEST; from < p->party->job->party_count; from++) {
        if (from == p->party->self || !contributes(p, from))
            continue;
        VFL_TRY(receive(p, begun ? self->theirs : self->mine, from, "encrypted-shares", chunk.count,
                        err));
        if (begun)
            VFL_TRY(ops->add(self->cipher, self->mine, self->mine, self->theirs, chunk.count, err));
        begun = true;
    }
    return VFL_OK;
}

/* [[r]], into self->mine. Under an arbiter's key, the guest adds it up for all the hosts. */
static vfl_status find_residuals(const product *p, vfl_span chunk, vfl_error *err)
{
    residuals *self = p->self;

    if (p->party->job->two_party)
        return add_shares(p, chunk, err);
    if (p->party->self != VFL_GUEST)
        return receive(p, self->mine, VFL_GUEST, "encrypted-residuals", chunk.count, err);
    VFL_TRY(add_shares(p, chunk, err));
    VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine, chunk.count, err));
    return vfl_broadcast(p->party, VFL_GUEST, VFL_GUEST, "encrypted-residuals", self->wire,
                         chunk.count, ciphertext_bytes(p), err);
}

/* The rows travel in chunks, so that all the parties work at once. `columns` may be NULL. */
static vfl_status sweep(const product *p, vfl_product *columns, vfl_error *err)
{
    const size_t self = p->party->self, all = p->lanes.plaintexts, step = chunk_of(p->lanes);
    const bool two_party = p->party->job->two_party;
    const bool sends = contributes(p, self) && (two_party || self != VFL_GUEST);

    for (size_t first = 0, sent = sends ? 0 : all; first < all; first += step) {
        const vfl_span chunk = {first, vfl_min(step, all - first)};
        for (; sent < vfl_min(all, first + LOOKAHEAD * step); sent += step)
            VFL_TRY(send_shares(p, (vfl_span){sent, vfl_min(step, all - sent)}, err));
        if (!two_party || is_raised(p, self))
            VFL_TRY(find_residuals(p, chunk, err));
        if (columns != NULL)
            VFL_TRY(vfl_product_feed(columns, p->self->mine, chunk.first, chunk.count, err));
    }
    return VFL_OK;
}

/* Add the wanted lanes of self->plain to each of an owner's columns' sums, or subtract them. */
static void add_lanes(vfl_u128 *sums, const product *p, size_t owner, bool subtract)
{
    for (size_t at = 0; at < p->design->blocks[owner].columns * p->lanes.count; at++) {
        const vfl_u128 lane = vfl_plain_bits(p->self->plain + at * p->words, p->words,
                                             at % p->lanes.count * p->lanes.bits);
        sums[at / p->lanes.count] += subtract ? -lane : lane;
    }
}

/* Our shares of the numbers to add to a closed host's sums. */
static void add_extra(vfl_u128 *sums, const product *p, size_t host)
{
    const size_t first = vfl_penalty_rows_before(p->design, host);

    for (size_t j = 0; j < p->design->blocks[host].penalty_rows && p->task->extra != NULL; j++)
        sums[j] +=
            (vfl_u128)(p->task->extra[first + j] >> (VFL_SHARE_BITS - p->lanes.fraction_bits));
}

/* Give the guest our shares of an owner's sums. Nothing above a lane's own bits may leave. */
static vfl_status tell_guest(const product *p, vfl_u128 *sums, size_t owner, const char *kind,
                             vfl_error *err)
{
    const size_t columns = p->design->blocks[owner].columns;

    if (p->party->self == VFL_GUEST)
        return VFL_OK;
    for (size_t j = 0; j < columns; j++) {
        sums[j] += randombytes_uniform(UINT32_C(1) << NOISE_BITS);
        sums[j] = (sums[j] - (UINT32_C(1) << (NOISE_BITS - 1))) % ((vfl_u128)1 << p->lanes.bits);
    }
    return vfl_net_send(p->party->net, VFL_GUEST, kind, sums, columns, sizeof *sums, err);
}

/* Our `count` products, into self->wire. There is one more mark than there are columns. */
static vfl_status finish_columns(const product *p, vfl_product *columns, size_t count,
                                 vfl_error *err)
{
    residuals *self = p->self;
    const vfl_indicators *indicators =
        vfl_indicators_for(p->task->rows.x, p->task->rows.span.count);

    VFL_TRY(vfl_product_finish(columns, self->mine, err));
    VFL_TRY(self->cipher->ops->to_wire(self->cipher, self->wire, self->mine,
                                       count + (indicators != NULL ? p->lanes.count : 0), err));
    if (indicators == NULL)
        return VFL_OK;
    return vfl_effects_on_sums(self->keys[p->party->self], self->wire, self->wire, indicators,
                               p->lanes.count, err);
}

/* The owner's part. `sums` is for its own columns. */
static vfl_status raise_columns(vfl_u128 *sums, const product *p, vfl_error *err)
{
    residuals *self = p->self;
    const size_t owner = p->party->self, count = p->design->blocks[owner].columns * p->lanes.count;
    vfl_product *columns = NULL;

    if (is_raised(p, owner) && count > 0)
        VFL_TRY(find_product(&columns, self, &p->task->rows, err));
    VFL_TRY(sweep(p, columns, err));
    if (columns == NULL)
        return VFL_OK;
    VFL_TRY(finish_columns(p, columns, count, err));
    VFL_TRY(vfl_crypt_mask(self->keys[owner], self->wire, self->plain, count, err));
    VFL_TRY(vfl_net_send(p->party->net, decryptor_of(p->party, owner), "masked-sums", self->wire,
                         count, ciphertext_bytes(p), err));
    add_lanes(sums, p, owner, true);
    add_extra(sums, p, owner);
    return tell_guest(p, sums, owner, "sum-shares", err);
}

static vfl_status decrypt_sums(vfl_u128 *sums, const product *p, size_t owner, vfl_error *err)
{
    residuals *self = p->self;
    const size_t count = p->design->blocks[owner].columns * p->lanes.count;

    VFL_TRY(vfl_net_receive(p->party->net, owner, "masked-sums", self->wire, count,
                            ciphertext_bytes(p), err));
    VFL_TRY(vfl_crypt_decrypt(self->keys[owner], self->plain, self->wire, count, err));
    add_lanes(sums, p, owner, false);
    return tell_guest(p, sums, owner, "decrypted-sums", err);
}

/* The guest adds a party's shares of an owner's sums to its own. */
static vfl_status hear_shares(vfl_u128 *sums, const product *p, size_t owner, size_t from,
                              vfl_error *err)
{
    const size_t columns = p->design->blocks[owner].columns;

    if (from == VFL_GUEST)
        return VFL_OK;
    VFL_TRY(vfl_net_receive(p->party->net, from, from == owner ? "sum-shares" : "decrypted-sums",
                            p->self->plain, columns, sizeof *sums, err));
    for (size_t j = 0; j < columns; j++)
        sums[j] += vfl_plain_bits(p->self->plain + 2 * j, 2, 0);
    return VFL_OK;
}

/* Open the sums that were raised, from the guest's shares of them and the others'. */
static vfl_status open_sums(vfl_u128 *sums, const product *p, vfl_error *err)
{
    const size_t parties = p->party->job->party_count;
    const int fraction_bits = (int)p->lanes.fraction_bits + VFL_FEATURE_BITS;
    double *out = p->task->out;
    size_t end = 0;
    bool sound = true;

    for (size_t owner = parties; owner-- > VFL_GUEST;) {
        const size_t first = vfl_columns_before(p->design, owner);
        const size_t columns = p->design->blocks[owner].columns;
        if (!is_raised(p, owner) || columns == 0)
            continue;
        VFL_TRY(hear_shares(sums + first, p, owner, owner, err));
        VFL_TRY(hear_shares(sums + first, p, owner, decryptor_of(p->party, owner), err));
        add_extra(sums + first, p, owner);
        for (size_t j = first; j < first + columns; j++) {
            out[j] =
                ldexp((double)vfl_share_narrow((vfl_i128)sums[j], p->lanes.bits), -fraction_bits);
            sound &= fabs(out[j]) < ldexp(1, (int)p->lanes.whole_bits);
        }
        end = vfl_max(end, first + columns);
    }
    for (size_t j = 0; j < end && !sound; j++)
        out[j] = NAN;
    return VFL_OK;
}

static vfl_status multiply_in(const product *p, vfl_arena *arena, vfl_error *err)
{
    const size_t self = p->party->self;
    vfl_u128 *sums = VFL_NEW(arena, vfl_u128, vfl_design_columns(p->design));

    VFL_TRY(vfl_arena_check(arena, err));
    if (vfl_has_data(p->party))
        VFL_TRY(raise_columns(sums + vfl_columns_before(p->design, self), p, err));
    if (self == VFL_GUEST && !is_raised(p, self) && p->design->blocks[self].columns > 0)
        VFL_TRY(vfl_sum_own_columns(p->task, arena, err));
    for (size_t owner = p->party->job->party_count; owner-- > VFL_GUEST;)
        if (decryptor_of(p->party, owner) == self && is_raised(p, owner) &&
            p->design->blocks[owner].columns > 0)
            VFL_TRY(decrypt_sums(sums + vfl_columns_before(p->design, owner), p, owner, err));
    return self == VFL_GUEST ? open_sums(sums, p, err) : VFL_OK;
}

static vfl_status multiply(vfl_layout *layout, const vfl_product_task *task, vfl_error *err)
{
    const product p = {.self = (residuals *)layout,
                       .task = task,
                       .design = layout->design,
                       .party = layout->design->party,
                       .lanes = vfl_lanes_of(layout, task->rows.span.count),
                       .words = vfl_cipher_words(layout->design->party) / 2};
    vfl_arena arena = {0};
    const vfl_status status = multiply_in(&p, &arena, err);

    vfl_arena_free(&arena);
    return status;
}

static void release(vfl_layout *layout)
{
    residuals *self = (residuals *)layout;

    for (size_t at = 0; self->products != NULL && at < layout->design->batches + 2; at++)
        vfl_product_free(self->products[at]);
    vfl_device_buffer_free(&layout->design->party->device, self->wire);
    if (self->cipher != NULL) {
        self->cipher->ops->vector_free(self->cipher, self->mine);
        self->cipher->ops->vector_free(self->cipher, self->theirs);
    }
}

const vfl_layout_ops vfl_packed_residuals_layout = {.kind = VFL_LAYOUT_RESIDUALS,
                                                    .size = sizeof(residuals),
                                                    .open = open_layout,
                                                    .multiply = multiply,
                                                    .release = release};
