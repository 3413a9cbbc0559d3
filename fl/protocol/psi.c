#include "fl/protocol/psi.h"

#include "core/curve/blind.h"

#include <sodium.h>
#include <string.h>

#define NO_MATCH UINT32_MAX
#define MOST_IDS ((size_t)UINT32_MAX - 1)

/* Half of a twice-blinded point: enough that no two of 2^32 ids meet by chance. */
typedef struct {
    uint64_t words[2];
} tag;

typedef struct {
    vfl_arena arena;
    const vfl_job *job;
    vfl_net *net;
    vfl_ids ids;
    vfl_scalar scalar;
    const vfl_curve_ops *curve;
    void *blinder;
    uint32_t *order; /* our rows, as we sent them */
} psi;

static tag tag_of(const vfl_curve_point *point)
{
    tag half;

    memcpy(&half, point->bytes + 8, sizeof half); /* the first and last bytes have fixed bits */
    return half;
}

static void shuffle_rows(uint32_t *order, size_t count)
{
    uint64_t draws[512];

    for (size_t i = 0; i < count; i++) {
        if (i % VFL_COUNT(draws) == 0)
            randombytes_buf(draws, sizeof draws);
        const size_t j = (size_t)((vfl_u128)draws[i % VFL_COUNT(draws)] * (i + 1) >> 64);
        order[i] = order[j];
        order[j] = (uint32_t)i;
    }
    sodium_memzero(draws, sizeof draws);
}

/* Send our blinded ids to the parties from `first` up to `end`. */
static vfl_status send_our_ids(psi *self, size_t first, size_t end, vfl_error *err)
{
    const size_t count = self->ids.count;
    vfl_curve_point *points = VFL_NEW(&self->arena, vfl_curve_point, count);

    VFL_TRY(vfl_arena_check(&self->arena, err));
    shuffle_rows(self->order, count);
    VFL_TRY(self->curve->blind_ids(self->blinder, points, (vfl_rows){count, self->order}, err));
    for (size_t party = first; party < end; party++)
        VFL_TRY(vfl_net_send(self->net, party, "blinded-ids", points, count, sizeof *points, err));
    return VFL_OK;
}

/* Receive a party's blinded ids, and blind them again. */
static vfl_status tag_their_ids(psi *self, tag **out, size_t *count, size_t party, vfl_error *err)
{
    VFL_TRY(vfl_net_peek(self->net, party, "blinded-ids", count, MOST_IDS, sizeof(vfl_curve_point),
                         err));
    vfl_curve_point *points = VFL_NEW(&self->arena, vfl_curve_point, *count);
    *out = VFL_NEW(&self->arena, tag, *count);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(vfl_net_receive(self->net, party, "blinded-ids", points, *count, sizeof *points, err));
    bool valid = false;
    VFL_TRY(self->curve->blind_points(self->blinder, points, &valid, *count, err));
    if (!valid)
        return vfl_fail(err, VFL_EPROTO, "%s sent a blinded id that is not a point of the group",
                        self->job->parties[party].name);
    for (size_t i = 0; i < *count; i++)
        (*out)[i] = tag_of(&points[i]);
    return VFL_OK;
}

/* The slot of an open-addressed table that holds `wanted`, or else the empty one where it belongs.
 * A slot holds a position in `tags`, or NO_MATCH. */
static uint32_t *find_slot(uint32_t *slots, size_t capacity, const tag *tags, tag wanted)
{
    size_t at = (size_t)((vfl_u128)wanted.words[0] * capacity >> 64);

    while (slots[at] != NO_MATCH && memcmp(&tags[slots[at]], &wanted, sizeof wanted) != 0)
        at = at + 1 < capacity ? at + 1 : 0;
    return &slots[at];
}

/* What the guest knows of one host. */
typedef struct {
    size_t count;    /* of its ids */
    uint32_t *match; /* for each id that we sent, its position among those the host sent */
} host_ids;

static vfl_status match_host(psi *self, host_ids *out, size_t host, vfl_error *err)
{
    const size_t count = self->ids.count;
    tag *theirs = NULL, *ours = VFL_NEW(&self->arena, tag, count);

    VFL_TRY(tag_their_ids(self, &theirs, &out->count, host, err));
    const size_t capacity = 2 * out->count + 1;
    uint32_t *slots = VFL_NEW(&self->arena, uint32_t, capacity);
    out->match = VFL_NEW(&self->arena, uint32_t, count);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    memset(slots, 0xff, capacity * sizeof *slots);
    for (size_t i = 0; i < out->count; i++)
        *find_slot(slots, capacity, theirs, theirs[i]) = (uint32_t)i;

    VFL_TRY(vfl_net_receive(self->net, host, "reblinded-ids", ours, count, sizeof *ours, err));
#pragma omp parallel for
    for (size_t i = 0; i < count; i++)
        out->match[i] = *find_slot(slots, capacity, theirs, ours[i]);
    return VFL_OK;
}

static vfl_status no_common_ids(const psi *self, const char *with, vfl_error *err)
{
    return vfl_refuse(
        err, "there are no common ids. Ids are compared as text",
        "no common ids between the guest and %s. Ids are compared as text, so 007 and "
        "7.0 are not 7, and case matters; the guest's first id is \"%.80s\"",
        with, self->ids.count > 0 ? self->ids.text + self->ids.start[0] : "");
}

static vfl_status run_guest(psi *self, uint32_t *rows, size_t *count, vfl_error *err)
{
    const size_t parties = self->job->party_count;
    host_ids *hosts = VFL_NEW(&self->arena, host_ids, parties);

    VFL_TRY(send_our_ids(self, VFL_FIRST_HOST, parties, err));

    /* Until the end, `rows` holds positions in what we sent; each host thins them out. */
    for (*count = 0; *count < self->ids.count; ++*count)
        rows[*count] = (uint32_t)*count;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        size_t kept = 0, held = 0;
        VFL_TRY(match_host(self, &hosts[host], host, err));
        for (size_t i = 0; i < self->ids.count; i++)
            held += hosts[host].match[i] != NO_MATCH;
        for (size_t i = 0; i < *count; i++)
            if (hosts[host].match[rows[i]] != NO_MATCH)
                rows[kept++] = rows[i];
        *count = kept;
        if (kept == 0)
            return no_common_ids(
                self, held == 0 ? self->job->parties[host].name : "all the hosts at once", err);
    }

    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        uint8_t *common = VFL_NEW(&self->arena, uint8_t, hosts[host].count);
        VFL_TRY(vfl_arena_check(&self->arena, err));
        for (size_t i = 0; i < *count; i++)
            common[hosts[host].match[rows[i]]] = 1;
        VFL_TRY(vfl_net_send(self->net, host, "common-ids", common, hosts[host].count, 1, err));
    }
    for (size_t i = 0; i < *count; i++)
        rows[i] = self->order[rows[i]];
    return VFL_OK;
}

static vfl_status run_host(psi *self, uint32_t *rows, size_t *count, vfl_error *err)
{
    uint8_t *common = VFL_NEW(&self->arena, uint8_t, self->ids.count);
    tag *tags = NULL;
    size_t guest_count = 0;

    VFL_TRY(send_our_ids(self, VFL_GUEST, VFL_GUEST + 1, err));
    VFL_TRY(tag_their_ids(self, &tags, &guest_count, VFL_GUEST, err));
    VFL_TRY(
        vfl_net_send(self->net, VFL_GUEST, "reblinded-ids", tags, guest_count, sizeof *tags, err));
    VFL_TRY(vfl_net_receive(self->net, VFL_GUEST, "common-ids", common, self->ids.count, 1, err));
    *count = 0;
    for (size_t i = 0; i < self->ids.count; i++)
        if (common[i] != 0)
            rows[(*count)++] = self->order[i];
    return VFL_OK;
}

vfl_status vfl_psi(uint32_t *rows, size_t *count, const vfl_job *job, vfl_net *net,
                   const vfl_device *device, vfl_ids ids, vfl_error *err)
{
    psi self = {.job = job, .net = net, .ids = ids, .curve = vfl_curve_on(device)};

    self.order = VFL_NEW(&self.arena, uint32_t, ids.count);
    crypto_core_ristretto255_scalar_random(self.scalar.bytes);
    vfl_status status = self.curve->open(&self.blinder, &self.scalar, ids, err);
    if (status == VFL_OK)
        status = (vfl_net_party(net) == VFL_GUEST ? run_guest : run_host)(&self, rows, count, err);
    self.curve->close(self.blinder);
    sodium_memzero(&self.scalar, sizeof self.scalar);
    vfl_arena_free(&self.arena);
    return status;
}
