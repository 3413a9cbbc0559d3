/* Held features. Each data party packs its rows, encrypts them under its own key, and sends them to
 * the other data parties once. For a product, those raise the rows to their shares and add up the
 * results. The owner decrypts that and adds its own shares' part, and the shares' masks cancel.
 *
 * The guest first adds a mask, uniform mod n, to a host's sums. So the host decrypts noise, and
 * sends it back for the guest to unmask. */
#include "fl/mpc/layout.h"

#include "core/paillier/fixed_point.h"
#include "fl/mpc/row_packing.h"
#include "fl/mpc/shards.h"

#include <math.h>
#include <string.h>

#define CHUNK 32768 /* ciphertexts in a message */
#define LAG 2       /* messages that we send before we take the first */
#define PARALLEL 100000

typedef struct {
    vfl_layout layout;
    vfl_row_packings rows;
    vfl_crypt *keys[VFL_MAX_PARTIES];
    vfl_store stores[VFL_MAX_PARTIES]; /* the others' rows */
    vfl_i128 *scattered;               /* the sample's shares, among zeros for the other rows */
    const uint32_t *scattered_for;     /* which sample that is */
} features;

static vfl_status trade_rows(features *self, uint64_t *plain, uint64_t *wire, size_t step,
                             vfl_error *err)
{
    const vfl_design *design = self->layout.design;
    vfl_party *party = design->party;
    const vfl_packing *packing = &self->rows.packings[party->self];
    const size_t size = vfl_cipher_words(party) * sizeof *wire;

    for (size_t first = 0; first < design->rows + LAG * step; first += step) {
        if (first < design->rows && packing->width > 0) {
            const size_t count = vfl_min(step, design->rows - first);
            vfl_packing_rows(packing, plain, design->own.x, first, count);
            VFL_TRY(vfl_shards_encrypt(party, wire, plain, count * packing->width, err));
            VFL_TRY(vfl_broadcast(party, party->self, VFL_GUEST, "encrypted-rows", wire,
                                  count * packing->width, size, err));
        }
        if (first < LAG * step)
            continue;
        const size_t start = first - LAG * step;
        const vfl_span span = {start, vfl_min(step, design->rows - start)};
        for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++) {
            if (self->stores[owner].width == 0)
                continue;
            VFL_TRY(vfl_net_receive(party->net, owner, "encrypted-rows", wire,
                                    span.count * self->rows.widths[owner], size, err));
            VFL_TRY(vfl_store_add(&self->stores[owner], wire, span, err));
        }
    }
    return VFL_OK;
}

static vfl_status open_layout(vfl_layout *layout, vfl_error *err)
{
    features *self = (features *)layout;
    const vfl_design *design = layout->design;
    vfl_party *party = design->party;
    size_t widest = 1;

    if (!vfl_has_data(party))
        return VFL_OK;
    VFL_TRY(vfl_row_packings_agree(&self->rows, layout, err));
    for (size_t owner = VFL_GUEST; owner < party->job->party_count; owner++) {
        const size_t width = self->rows.widths[owner];
        const bool ours = owner == party->self;
        VFL_TRY(vfl_key_of(&self->keys[owner], party, owner, ours ? design->rows * width : 0, err));
        if (!ours && width > 0)
            VFL_TRY(vfl_store_open(&self->stores[owner], party, design->slot, owner, design->rows,
                                   width, err));
        if (width > widest)
            widest = width;
    }

    const size_t step = vfl_min(vfl_max(1, CHUNK / widest), design->rows);
    const size_t bytes = step * widest * vfl_cipher_words(party) * sizeof(uint64_t);
    uint64_t *wire = vfl_device_buffer_new(&party->device, bytes + bytes / 2);
    if (wire == NULL)
        return vfl_no_memory(err);
    const vfl_status status = trade_rows(self, wire + bytes / sizeof *wire, wire, step, err);
    vfl_device_buffer_free(&party->device, wire);
    return status;
}

/* One product. Its arrays are by the owner of the columns. */
typedef struct {
    features *self;
    const vfl_product_task *task;
    vfl_party *party;
    size_t words;   /* in a plaintext */
    size_t owners;  /* the parties before this number have their columns summed */
    unsigned zeros; /* that were taken off the end of our shares */
    uint64_t *wire[VFL_MAX_PARTIES], *plain[VFL_MAX_PARTIES], *more[VFL_MAX_PARTIES];
} product;

static bool contributes(const product *p, size_t party)
{
    return p->task->from == VFL_EVERYONE || p->task->from == party;
}

static size_t width_of(const product *p, size_t owner)
{
    return p->self->rows.widths[owner];
}

/* Short exponents are quick, so the zeros that all of them end in are left for the results. */
static unsigned strip_zeros(vfl_i128 *shares, size_t count)
{
    uint32_t any = UINT32_C(1) << 31;

#pragma omp parallel for reduction(| : any) if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        any |= (uint32_t)shares[i];
    const unsigned zeros = (unsigned)__builtin_ctz(any);
    if (zeros == 0)
        return 0;
#pragma omp parallel for if (count > PARALLEL)
    for (size_t i = 0; i < count; i++)
        shares[i] >>= zeros;
    return zeros;
}

static vfl_status scatter(features *self, const vfl_product_task *task, vfl_error *err)
{
    const size_t rows = self->layout.design->rows;

    if (self->scattered == NULL)
        self->scattered = VFL_NEW(&self->layout.arena, vfl_i128, rows);
    else if (self->scattered_for != task->rows.index)
        memset(self->scattered, 0, rows * sizeof *self->scattered);
    VFL_TRY(vfl_arena_check(&self->layout.arena, err));
    self->scattered_for = task->rows.index;
    for (size_t i = 0; i < task->rows.span.count; i++)
        self->scattered[task->rows.index[i]] = task->shares[i];
    return VFL_OK;
}

/* Our shares' part of another party's sums, into its `wire`. */
static vfl_status raise_rows(const product *p, size_t owner, vfl_error *err)
{
    const vfl_public_key *key = vfl_crypt_key(p->self->keys[owner]);
    const vfl_store *store = &p->self->stores[owner];
    mpz_t value;

    if (p->task->rows.index != NULL)
        VFL_TRY(vfl_store_raise(store, p->wire[owner], p->self->scattered,
                                (vfl_span){0, store->rows}, err));
    else
        VFL_TRY(vfl_store_raise(store, p->wire[owner], p->task->shares, p->task->rows.span, err));
    mpz_init(value);
    for (size_t at = 0; at < store->width && p->zeros > 0; at++) {
        uint64_t *ciphertext = p->wire[owner] + at * 2 * p->words;
        vfl_number_read(value, ciphertext, 2 * p->words);
        mpz_powm_ui(value, value, 1UL << p->zeros, key->n_squared);
        vfl_number_write(ciphertext, 2 * p->words, value);
    }
    mpz_clear(value);
    return VFL_OK;
}

static vfl_status send_sums(const product *p, size_t owner, size_t to, const char *kind,
                            vfl_error *err)
{
    return vfl_net_send(p->party->net, to, kind, p->wire[owner], width_of(p, owner),
                        2 * p->words * sizeof(uint64_t), err);
}

static vfl_status receive_sums(const product *p, uint64_t *wire, size_t owner, size_t from,
                               const char *kind, vfl_error *err)
{
    return vfl_net_receive(p->party->net, from, kind, wire, width_of(p, owner),
                           2 * p->words * sizeof *wire, err);
}

/* The owner must not see the parts apart, so one party adds the other hosts' to its own. */
static vfl_status add_hosts_parts(const product *p, size_t owner, uint64_t *scratch, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < p->party->job->party_count; host++) {
        if (host == owner || host == p->party->self || !contributes(p, host))
            continue;
        VFL_TRY(receive_sums(p, scratch, owner, host, "encrypted-sums", err));
        VFL_TRY(
            vfl_crypt_add(p->self->keys[owner], p->wire[owner], scratch, width_of(p, owner), err));
    }
    return VFL_OK;
}

/* Our shares of the numbers to add to a host's sums, as plaintexts in its `more`. */
static void pack_extra(const product *p, uint64_t *out, size_t host)
{
    const vfl_design *design = p->self->layout.design;

    memset(out, 0, width_of(p, host) * p->words * sizeof *out);
    if (p->task->extra != NULL && design->blocks[host].penalty_rows > 0)
        vfl_packing_values(&p->self->rows.packings[host], out,
                           p->task->extra + vfl_penalty_rows_before(design, host),
                           vfl_crypt_key(p->self->keys[host]));
}

/* Our shares' part of our own sums goes to `more`. Then they are made ready to be exponents. */
static vfl_status sum_own_columns(product *p, vfl_error *err)
{
    const vfl_product_task *task = p->task;
    const size_t self = p->party->self;

    if (self < p->owners && width_of(p, self) > 0 &&
        !vfl_packing_sum(&p->self->rows.packings[self], p->more[self], task->rows.x,
                         task->rows.span.first, task->rows.span.count, task->shares,
                         vfl_crypt_key(p->self->keys[self])))
        return vfl_no_memory(err);
    p->zeros = strip_zeros(task->shares, task->rows.span.count);
    return task->rows.index != NULL ? scatter(p->self, task, err) : VFL_OK;
}

static vfl_status host_contributes(const product *p, size_t owner, uint64_t *scratch,
                                   vfl_error *err)
{
    const size_t first_host = p->task->from == VFL_EVERYONE ? VFL_FIRST_HOST : p->task->from;
    const size_t adder = owner == VFL_GUEST ? first_host : VFL_GUEST;

    VFL_TRY(raise_rows(p, owner, err));
    VFL_TRY(vfl_crypt_seal(p->self->keys[owner], p->wire[owner], p->plain[owner],
                           width_of(p, owner), err));
    if (p->party->self != adder)
        return send_sums(p, owner, adder, "encrypted-sums", err);
    VFL_TRY(add_hosts_parts(p, owner, scratch, err));
    return send_sums(p, owner, VFL_GUEST, "encrypted-gradient", err);
}

static vfl_status host_multiplies(product *p, uint64_t *scratch, vfl_error *err)
{
    const size_t self = p->party->self, width = width_of(p, self);
    vfl_crypt *crypt = p->self->keys[self];

    /* Backwards, since the guest wants the hosts' sums before its own. */
    for (size_t owner = p->owners; owner-- > VFL_GUEST && contributes(p, self);)
        if (owner != self && width_of(p, owner) > 0)
            VFL_TRY(host_contributes(p, owner, scratch, err));
    if (self >= p->owners || width == 0)
        return VFL_OK;
    VFL_TRY(receive_sums(p, p->wire[self], self, VFL_GUEST, "masked-sums", err));
    VFL_TRY(vfl_crypt_decrypt(crypt, p->plain[self], p->wire[self], width, err));
    pack_extra(p, scratch, self);
    vfl_crypt_add_plain(crypt, p->plain[self], p->more[self], width);
    vfl_crypt_add_plain(crypt, p->plain[self], scratch, width);
    return vfl_net_send(p->party->net, VFL_GUEST, "decrypted-sums", p->plain[self], width,
                        p->words * sizeof *scratch, err);
}

/* Leaves an owner's sums as the residues in its `plain`, plus the signed plaintexts in its `more`.
 */
static vfl_status guest_collects(const product *p, size_t owner, vfl_error *err)
{
    const size_t width = width_of(p, owner);
    const size_t first_host = p->task->from == VFL_EVERYONE ? VFL_FIRST_HOST : p->task->from;

    if (owner != VFL_GUEST) {
        VFL_TRY(vfl_net_receive(p->party->net, owner, "decrypted-sums", p->plain[owner], width,
                                p->words * sizeof(uint64_t), err));
        vfl_crypt_unmask(p->self->keys[owner], p->plain[owner], p->more[owner], width);
        pack_extra(p, p->more[owner], owner);
    } else if (p->task->from != VFL_GUEST) {
        VFL_TRY(receive_sums(p, p->wire[owner], owner, first_host, "encrypted-gradient", err));
        VFL_TRY(
            vfl_crypt_decrypt(p->self->keys[owner], p->plain[owner], p->wire[owner], width, err));
    }
    return VFL_OK;
}

static vfl_status guest_multiplies(product *p, uint64_t *scratch, vfl_error *err)
{
    const vfl_design *design = p->self->layout.design;
    const vfl_row_packings *rows = &p->self->rows;
    bool sound = true;

    for (size_t host = p->owners; host-- > VFL_FIRST_HOST;) {
        if (width_of(p, host) == 0)
            continue;
        VFL_TRY(raise_rows(p, host, err));
        VFL_TRY(add_hosts_parts(p, host, scratch, err));
        VFL_TRY(vfl_crypt_mask(p->self->keys[host], p->wire[host], p->more[host], width_of(p, host),
                               err));
        VFL_TRY(send_sums(p, host, host, "masked-sums", err));
    }
    for (size_t owner = VFL_GUEST; owner < p->owners; owner++) {
        if (width_of(p, owner) == 0)
            continue;
        VFL_TRY(guest_collects(p, owner, err));
        sound &= vfl_packing_read(&rows->packings[owner],
                                  p->task->out + vfl_columns_before(design, owner), p->plain[owner],
                                  p->more[owner], &rows->outlines[owner], VFL_SHARE_BITS,
                                  vfl_crypt_key(p->self->keys[owner]));
    }
    for (size_t j = 0; j < vfl_columns_before(design, p->owners) && !sound; j++)
        p->task->out[j] = NAN;
    return VFL_OK;
}

static vfl_status multiply_in(product *p, vfl_arena *arena, vfl_error *err)
{
    size_t widest = 0;

    for (size_t owner = VFL_GUEST; owner < p->party->job->party_count; owner++) {
        p->wire[owner] = VFL_NEW(arena, uint64_t, (2 * width_of(p, owner) * p->words));
        p->plain[owner] = VFL_NEW(arena, uint64_t, (width_of(p, owner) * p->words));
        p->more[owner] = VFL_NEW(arena, uint64_t, (width_of(p, owner) * p->words));
        widest = vfl_max(widest, width_of(p, owner));
    }
    uint64_t *scratch = VFL_NEW(arena, uint64_t, (2 * widest * p->words));
    VFL_TRY(vfl_arena_check(arena, err));
    if (contributes(p, p->party->self))
        VFL_TRY(sum_own_columns(p, err));
    return p->party->self == VFL_GUEST ? guest_multiplies(p, scratch, err)
                                       : host_multiplies(p, scratch, err);
}

static vfl_status multiply(vfl_layout *layout, const vfl_product_task *task, vfl_error *err)
{
    vfl_party *party = layout->design->party;
    const bool from_host = task->from != VFL_EVERYONE && task->from != VFL_GUEST;
    product p = {.self = (features *)layout,
                 .task = task,
                 .party = party,
                 .words = vfl_cipher_words(party) / 2,
                 .owners = from_host ? VFL_FIRST_HOST : party->job->party_count};
    vfl_arena arena = {0};
    const vfl_status status = vfl_has_data(party) ? multiply_in(&p, &arena, err) : VFL_OK;

    vfl_arena_free(&arena);
    return status;
}

static void release(vfl_layout *layout)
{
    for (size_t owner = 0; owner < VFL_MAX_PARTIES; owner++)
        vfl_store_close(&((features *)layout)->stores[owner]);
}

const vfl_layout_ops vfl_held_features_layout = {.kind = VFL_LAYOUT_FEATURES,
                                                 .size = sizeof(features),
                                                 .open = open_layout,
                                                 .multiply = multiply,
                                                 .release = release};
