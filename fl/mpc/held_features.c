/* Held features. Each data party packs its rows, encrypts them under its own key, and sends them to
 * the other data parties once. For a product, those raise the rows to their shares, add up the
 * results and seal them. The owner decrypts that and adds its own shares' part, and the shares'
 * masks cancel. */
#include "fl/mpc/layout.h"

#include "core/cipher/held.h"
#include "core/paillier/lanes.h"
#include "core/paillier/number.h"
#include "core/paillier/packing.h"
#include "fl/mpc/keys.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define CHUNK 32768 /* ciphertexts in a message */
#define LAG 2       /* messages that we send before we take the first */
#define UNBOUNDED_BITS 26

typedef struct {
    vfl_layout layout;
    vfl_packing packing;
    uint64_t widths[VFL_MAX_PARTIES];
    vfl_crypt *keys[VFL_MAX_PARTIES];
    vfl_held *held[VFL_MAX_PARTIES]; /* this shard's rows, batch after batch */
    size_t *batch_starts;
    vfl_i128 *scattered; /* a sample's shares, among zeros for the other rows */
    size_t scattered_lanes;
} features;

static unsigned residual_bits(const vfl_layout *layout)
{
    return VFL_SHARE_BITS + (layout->binding.bounded ? 0 : UNBOUNDED_BITS);
}

static vfl_status plain_packing(vfl_packing *out, const vfl_layout *layout, vfl_arena *arena,
                                size_t owner, vfl_error *err)
{
    return vfl_packing_plain(out, arena, layout->binding.rows, layout->binding.columns[owner],
                             residual_bits(layout), layout->party->job->key_bits, err);
}

/* Pack `count` rows of the batches laid end to end, from the `first` of them. */
static void pack_rows(const features *self, uint64_t *plain, size_t first, size_t count)
{
    for (size_t batch = 0; count > 0; batch++) {
        if (self->batch_starts[batch + 1] <= first)
            continue;
        const size_t rows = vfl_min(count, self->batch_starts[batch + 1] - first);
        vfl_packing_rows(&self->packing, plain, self->layout.binding.x,
                         vfl_layout_batch(&self->layout, batch).span.first + first -
                             self->batch_starts[batch],
                         rows);
        plain += rows * self->packing.width * self->packing.words;
        first += rows;
        count -= rows;
    }
}

static vfl_status trade_rows(features *self, uint64_t *plain, uint64_t *wire, size_t step,
                             vfl_error *err)
{
    vfl_party *party = self->layout.party;
    const size_t rows = self->batch_starts[self->layout.binding.batches],
                 size = vfl_cipher_words(party) * sizeof *wire;

    for (size_t first = 0; first < rows + LAG * step; first += step) {
        if (first < rows) {
            const size_t count = vfl_min(step, rows - first), items = count * self->packing.width;
            pack_rows(self, plain, first, count);
            VFL_TRY(vfl_crypt_encrypt(self->keys[party->self], wire, plain, self->packing.words,
                                      items, err));
            VFL_TRY(vfl_broadcast(party, party->self, VFL_GUEST, "encrypted-rows", wire, items,
                                  size, err));
        }
        for (size_t owner = VFL_GUEST; owner < party->job->party_count && first >= LAG * step;
             owner++) {
            const size_t start = first - LAG * step, count = vfl_min(step, rows - start);
            VFL_TRY(vfl_hand_over(party, owner, party->self, "encrypted-rows", wire,
                                  count * self->widths[owner], size, err));
            if (self->held[owner] != NULL)
                VFL_TRY(vfl_held_store(self->held[owner], wire, start, count, err));
        }
    }
    return VFL_OK;
}

static vfl_status open_stores(features *self, size_t *widest, size_t rows, vfl_error *err)
{
    vfl_party *party = self->layout.party;
    char folder[PATH_MAX];
    vfl_cipher *cipher = NULL;

    snprintf(folder, sizeof folder, "%s/%s", party->job->output, party->name);
    self->widths[party->self] = self->packing.width;
    VFL_TRY(vfl_broadcast(party, party->self, VFL_GUEST, "row-width", &self->widths[party->self], 1,
                          sizeof *self->widths, err));
    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++) {
        VFL_TRY(vfl_hand_over(party, owner, party->self, "row-width", &self->widths[owner], 1,
                              sizeof *self->widths, err));
        if (self->widths[owner] > self->layout.binding.columns[owner] + 1)
            return vfl_out_of_range(party, owner, "row-width", err);
        *widest = vfl_max(*widest, self->widths[owner]);
    }
    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++)
        VFL_TRY(vfl_key_of(&self->keys[owner], party, owner,
                           owner == party->self ? rows * self->packing.width : 0, err));
    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++) {
        if (owner == party->self || self->widths[owner] == 0)
            continue;
        VFL_TRY(vfl_crypt_cipher(&cipher, self->keys[owner], err));
        VFL_TRY(vfl_held_new(&self->held[owner], cipher, rows, self->widths[owner], folder, err));
    }
    return VFL_OK;
}

static vfl_status bind(vfl_layout *layout, vfl_error *err)
{
    features *self = (features *)layout;
    vfl_party *party = layout->party;
    const size_t batches = layout->binding.batches;
    size_t widest = 1;

    if (!vfl_has_data(party))
        return VFL_OK;
    self->batch_starts = VFL_NEW(&layout->arena, size_t, batches + 1);
    VFL_TRY(vfl_arena_check(&layout->arena, err));
    for (size_t batch = 0; batch < batches; batch++)
        self->batch_starts[batch + 1] =
            self->batch_starts[batch] + vfl_layout_batch(layout, batch).span.count;
    VFL_TRY(layout->binding.noisy
                ? plain_packing(&self->packing, layout, &layout->arena, party->self, err)
                : vfl_packing_fit(&self->packing, &layout->arena, layout->binding.x,
                                  residual_bits(layout), party->job->key_bits, err));
    VFL_TRY(open_stores(self, &widest, self->batch_starts[batches], err));

    const size_t step = vfl_min(vfl_max(1, CHUNK / widest), self->batch_starts[batches]);
    const size_t bytes = step * widest * vfl_cipher_words(party) * sizeof(uint64_t);
    uint64_t *wire = vfl_device_buffer_new(&party->device, bytes + bytes / 2);
    const vfl_status status = wire != NULL
                                  ? trade_rows(self, wire + bytes / sizeof *wire, wire, step, err)
                                  : vfl_no_memory(err);
    vfl_device_buffer_free(&party->device, wire);
    return status;
}

/* Short exponents are quick, so the zeros that all of them end in are left for the results. */
static unsigned strip_zeros(vfl_i128 *shares, size_t count)
{
    uint32_t any = UINT32_C(1) << 31;

#pragma omp parallel for reduction(| : any) if (count > 100000)
    for (size_t i = 0; i < count; i++)
        any |= (uint32_t)shares[i];
    const unsigned zeros = (unsigned)__builtin_ctz(any);
#pragma omp parallel for if (count > 100000)
    for (size_t i = 0; i < (zeros > 0 ? count : 0); i++)
        shares[i] >>= zeros;
    return zeros;
}

static vfl_status raise_rows(features *self, uint64_t *wire, size_t owner,
                             const vfl_multiplying *task, unsigned zeros, vfl_error *err)
{
    const vfl_subset *rows = &task->rows;
    const size_t first = self->batch_starts[rows->batch],
                 count = self->batch_starts[rows->batch + 1] - first;
    const vfl_public_key *key = vfl_crypt_key(self->keys[owner]);
    mpz_t value;

    VFL_TRY(vfl_held_product(self->held[owner], wire,
                             rows->index != NULL ? self->scattered : task->shares, task->lanes,
                             count, first, count, err));
    mpz_init(value);
    for (size_t at = 0; at < task->lanes * self->widths[owner] && zeros > 0; at++) {
        vfl_number_read(value, wire + at * 2 * key->words, 2 * key->words);
        mpz_powm_ui(value, value, 1UL << zeros, key->n_squared);
        vfl_number_write(wire + at * 2 * key->words, 2 * key->words, value);
    }
    mpz_clear(value);
    return vfl_crypt_gather(self->keys[owner], wire, task->lanes * self->widths[owner], err);
}

/* There is one sample, so the rows outside it stay 0. */
static vfl_status scatter(features *self, const vfl_multiplying *task, vfl_error *err)
{
    const vfl_span span = task->rows.span, all = vfl_layout_batch(&self->layout, 0).span;

    if (self->scattered_lanes < task->lanes)
        self->scattered = VFL_NEW(&self->layout.arena, vfl_i128, (task->lanes * all.count));
    VFL_TRY(vfl_arena_check(&self->layout.arena, err));
    self->scattered_lanes = vfl_max(self->scattered_lanes, task->lanes);
    for (size_t at = 0; at < task->lanes * span.count; at++)
        self->scattered[at / span.count * all.count +
                        task->rows.index[span.first + at % span.count] - all.first] =
            task->shares[at];
    return VFL_OK;
}

static bool contributes(const vfl_multiplying *task, size_t party)
{
    return task->from == VFL_EVERYONE || task->from == party;
}

/* Who adds up the others' ciphertexts for `owner`, which must not see them apart. `owner` if
 * nobody. */
static size_t adder_for(const vfl_multiplying *task, size_t owner)
{
    return task->from != VFL_EVERYONE ? task->from
           : owner == VFL_GUEST       ? VFL_FIRST_HOST
                                      : VFL_GUEST;
}

/* Our shares' part of `owner`'s sums. */
static vfl_status contribute(features *self, vfl_arena *arena, size_t owner,
                             const vfl_multiplying *task, unsigned zeros, vfl_error *err)
{
    vfl_party *party = self->layout.party;
    const size_t count = task->lanes * self->widths[owner], words = vfl_cipher_words(party),
                 adder = adder_for(task, owner);
    uint64_t *wire = VFL_NEW(arena, uint64_t, (count * words)),
             *more = VFL_NEW(arena, uint64_t, (count * words));
    vfl_packing theirs;

    VFL_TRY(vfl_arena_check(arena, err));
    VFL_TRY(raise_rows(self, wire, owner, task, zeros, err));
    if (!party->leader)
        return VFL_OK;
    if (task->noise != NULL) {
        VFL_TRY(plain_packing(&theirs, &self->layout, arena, owner, err));
        vfl_packing_values(&theirs, more,
                           task->noise + vfl_columns_before(self->layout.binding.columns, owner));
    }
    VFL_TRY(vfl_crypt_seal(self->keys[owner], wire, more, count, err));
    for (size_t other = VFL_GUEST; other < party->job->party_count && party->self == adder;
         other++) {
        if (other == owner || other == adder || !contributes(task, other))
            continue;
        VFL_TRY(vfl_hand_over(party, other, adder, "encrypted-sums", more, count,
                              words * sizeof *more, err));
        VFL_TRY(vfl_crypt_add(self->keys[owner], wire, more, count, err));
    }
    return vfl_hand_over(party, party->self, party->self == adder ? owner : adder,
                         party->self == adder ? "encrypted-gradient" : "encrypted-sums", wire,
                         count, words * sizeof *wire, err);
}

/* sums += more, mod n, on signed plaintexts. */
static void add_plaintexts(uint64_t *sums, const uint64_t *more, size_t count,
                           const vfl_public_key *key)
{
    mpz_t a;
    mpz_t b;

    mpz_inits(a, b, NULL);
    for (size_t at = 0; at < count * key->words; at += key->words) {
        vfl_number_read_signed(a, sums + at, key->words);
        vfl_number_read_signed(b, more + at, key->words);
        mpz_add(a, a, b);
        vfl_plain_from_residue(sums + at, a, key);
    }
    mpz_clears(a, b, NULL);
}

/* Our shares' part of our own sums, at the leader. */
static vfl_status sum_own(features *self, uint64_t *own, uint64_t *scratch,
                          const vfl_multiplying *task, vfl_error *err)
{
    vfl_party *party = self->layout.party;
    const vfl_public_key *key = vfl_crypt_key(self->keys[party->self]);
    const size_t width = self->packing.width, count = task->lanes * width;
    const vfl_span span = task->rows.span;

    for (size_t lane = 0; lane < task->lanes; lane++)
        if (!vfl_packing_sum(&self->packing, own + lane * width * key->words, task->rows.x,
                             span.first, span.count, task->shares + lane * span.count, key))
            return vfl_no_memory(err);
    if (!party->leader)
        return vfl_net_send(party->net, vfl_net_sibling(party->net, 0), "partial-sums", own, count,
                            key->words * sizeof *own, err);
    for (size_t shard = 1; shard < party->job->shards; shard++) {
        VFL_TRY(vfl_net_receive(party->net, vfl_net_sibling(party->net, shard), "partial-sums",
                                scratch, count, key->words * sizeof *own, err));
        add_plaintexts(own, scratch, count, key);
    }
    if (task->noise != NULL) {
        vfl_packing_values(&self->packing, scratch, task->noise);
        add_plaintexts(own, scratch, count, key);
    }
    return VFL_OK;
}

static vfl_status multiply_in(features *self, vfl_arena *arena, const vfl_multiplying *task,
                              vfl_error *err)
{
    vfl_party *party = self->layout.party;
    vfl_crypt *crypt = self->keys[party->self];
    const vfl_packing *packing = &self->packing;
    const size_t count = task->lanes * packing->width, stride = packing->width * packing->words,
                 adder = adder_for(task, party->self);
    uint64_t *own = VFL_NEW(arena, uint64_t, (count * packing->words)),
             *theirs = VFL_NEW(arena, uint64_t, (count * packing->words));
    uint64_t *wire = VFL_NEW(arena, uint64_t, (2 * count * packing->words));
    bool sound = true;

    VFL_TRY(vfl_arena_check(arena, err));
    if (contributes(task, party->self)) {
        VFL_TRY(sum_own(self, own, wire, task, err));
        const unsigned zeros = strip_zeros(task->shares, task->lanes * task->rows.span.count);
        if (task->rows.index != NULL)
            VFL_TRY(scatter(self, task, err));
        /* Backwards, since the guest wants what it adds up for the hosts before its own. */
        for (size_t owner = party->job->party_count; owner-- > VFL_GUEST;)
            if (self->held[owner] != NULL)
                VFL_TRY(contribute(self, arena, owner, task, zeros, err));
    }
    if (!party->leader || count == 0)
        return VFL_OK;
    if (adder != party->self) {
        VFL_TRY(vfl_hand_over(party, adder, party->self, "encrypted-gradient", wire, count,
                              2 * packing->words * sizeof *wire, err));
        VFL_TRY(vfl_crypt_decrypt(crypt, theirs, wire, count, err));
    }
    for (size_t lane = 0; lane < task->lanes; lane++)
        sound &= vfl_packing_read(packing, task->out + lane * packing->columns,
                                  theirs + lane * stride, own + lane * stride, task->rows.x,
                                  VFL_SHARE_BITS, vfl_crypt_key(crypt));
    for (size_t at = 0; at < task->lanes * packing->columns && !sound; at++)
        task->out[at] = NAN;
    return VFL_OK;
}

static vfl_status multiply(vfl_layout *layout, const vfl_multiplying *task, vfl_error *err)
{
    vfl_arena arena = {0};
    const vfl_status status =
        vfl_has_data(layout->party) ? multiply_in((features *)layout, &arena, task, err) : VFL_OK;

    vfl_arena_free(&arena);
    return status;
}

static void release(vfl_layout *layout)
{
    for (size_t owner = 0; owner < VFL_MAX_PARTIES; owner++)
        vfl_held_free(((features *)layout)->held[owner]);
}

const vfl_layout_ops vfl_features_layout = {VFL_LAYOUT_FEATURES, sizeof(features), bind, multiply,
                                            release};
