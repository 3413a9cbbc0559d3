#include "fl/mpc/psi.h"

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
    const vfl_party_options *options;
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

/* From now on, `ids` are the ones that we blind. */
static vfl_status blind_ours(psi *self, vfl_curve_point **points, vfl_ids ids, vfl_error *err)
{
    self->curve->close(self->blinder);
    self->blinder = NULL;
    self->order = VFL_NEW(&self->arena, uint32_t, ids.count);
    *points = VFL_NEW(&self->arena, vfl_curve_point, ids.count);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(self->curve->open(&self->blinder, &self->scalar, ids, err));
    shuffle_rows(self->order, ids.count);
    return self->curve->blind_ids(self->blinder, *points, (vfl_rows){ids.count, self->order}, err);
}

/* Whether the host's id is only the first parts of the guest's, so that one of its rows may join
 * several of the guest's. */
static bool joins_many(const psi *self, size_t host)
{
    return self->options[host].id_parts < self->options[VFL_GUEST].id_parts;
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
    size_t sent;      /* our ids, cut down to the host's parts */
    uint32_t *order;  /* of those */
    uint32_t *number; /* each of our rows' among them, or NULL if they are whole */
    size_t count;     /* of its ids */
    uint32_t *match;  /* for each of those that we sent, its position among the host's */
} host_ids;

static uint32_t match_of(const host_ids *host, size_t row)
{
    return host->match[host->number != NULL ? host->number[row] : row];
}

static vfl_status send_to_hosts(psi *self, host_ids *hosts, vfl_error *err)
{
    vfl_curve_point *points = NULL;

    for (size_t host = VFL_FIRST_HOST; host < self->job->party_count; host++) {
        vfl_ids ids = self->ids;
        if (host > VFL_FIRST_HOST &&
            self->options[host].id_parts == self->options[host - 1].id_parts) {
            hosts[host] = hosts[host - 1];
        } else {
            if (joins_many(self, host))
                VFL_TRY(vfl_ids_shorten(&ids, &hosts[host].number, &self->arena, ids,
                                        self->options[host].id_parts, err));
            VFL_TRY(blind_ours(self, &points, ids, err));
            hosts[host].sent = ids.count;
            hosts[host].order = self->order;
        }
        VFL_TRY(vfl_net_send(self->net, host, "blinded-ids", points, hosts[host].sent,
                             sizeof *points, err));
    }
    return VFL_OK;
}

static vfl_status match_host(psi *self, host_ids *out, size_t host, vfl_error *err)
{
    const size_t count = out->sent;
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
        out->match[out->order[i]] = *find_slot(slots, capacity, theirs, ours[i]);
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

static vfl_status run_guest(psi *self, uint32_t **out, size_t *count, vfl_arena *arena,
                            vfl_error *err)
{
    const size_t parties = self->job->party_count;
    host_ids *hosts = VFL_NEW(&self->arena, host_ids, parties);
    uint32_t *rows = *out = VFL_NEW(arena, uint32_t, self->ids.count);

    if (hosts == NULL || rows == NULL)
        return vfl_no_memory(err);
    VFL_TRY(send_to_hosts(self, hosts, err));
    for (*count = 0; *count < self->ids.count; ++*count)
        rows[*count] = (uint32_t)*count;
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        size_t kept = 0, held = 0;
        VFL_TRY(match_host(self, &hosts[host], host, err));
        for (size_t i = 0; i < hosts[host].sent; i++)
            held += hosts[host].match[i] != NO_MATCH;
        for (size_t i = 0; i < *count; i++)
            if (match_of(&hosts[host], rows[i]) != NO_MATCH)
                rows[kept++] = rows[i];
        *count = kept;
        if (kept == 0)
            return no_common_ids(
                self, held == 0 ? self->job->parties[host].name : "all the hosts at once", err);
    }
    for (size_t host = VFL_FIRST_HOST; host < parties; host++) {
        uint32_t *joined = VFL_NEW(&self->arena, uint32_t, hosts[host].count);
        VFL_TRY(vfl_arena_check(&self->arena, err));
        for (size_t i = 0; i < *count; i++)
            joined[match_of(&hosts[host], rows[i])]++;
        VFL_TRY(vfl_net_send(self->net, host, "common-ids", joined, hosts[host].count,
                             sizeof *joined, err));
    }
    return VFL_OK;
}

static vfl_status run_host(psi *self, uint32_t **rows, size_t *count, vfl_arena *arena,
                           vfl_error *err)
{
    uint32_t *joined = VFL_NEW(&self->arena, uint32_t, self->ids.count);
    vfl_curve_point *points = NULL;
    tag *tags = NULL;
    size_t guest_count = 0, total = 0;

    VFL_TRY(blind_ours(self, &points, self->ids, err));
    VFL_TRY(vfl_net_send(self->net, VFL_GUEST, "blinded-ids", points, self->ids.count,
                         sizeof *points, err));
    VFL_TRY(tag_their_ids(self, &tags, &guest_count, VFL_GUEST, err));
    VFL_TRY(
        vfl_net_send(self->net, VFL_GUEST, "reblinded-ids", tags, guest_count, sizeof *tags, err));
    VFL_TRY(vfl_net_receive(self->net, VFL_GUEST, "common-ids", joined, self->ids.count,
                            sizeof *joined, err));
    for (size_t i = 0; i < self->ids.count; i++)
        total += joined[i];
    if (total > (joins_many(self, vfl_net_party(self->net)) ? MOST_IDS : guest_count))
        return vfl_fail(err, VFL_EPROTO, "the guest joins more rows than it has");
    *rows = VFL_NEW(arena, uint32_t, total);
    VFL_TRY(vfl_arena_check(arena, err));
    *count = 0;
    for (size_t i = 0; i < self->ids.count; i++)
        for (size_t k = 0; k < joined[i]; k++)
            (*rows)[(*count)++] = self->order[i];
    return VFL_OK;
}

vfl_status vfl_psi(uint32_t **rows, size_t *count, vfl_arena *arena, vfl_party *party, vfl_ids ids,
                   vfl_error *err)
{
    psi self = {.job = party->job,
                .net = party->net,
                .options = party->options,
                .ids = ids,
                .curve = vfl_curve_on(&party->device)};

    crypto_core_ristretto255_scalar_random(self.scalar.bytes);
    const vfl_status status = party->self == VFL_GUEST ? run_guest(&self, rows, count, arena, err)
                                                       : run_host(&self, rows, count, arena, err);
    self.curve->close(self.blinder);
    sodium_memzero(&self.scalar, sizeof self.scalar);
    vfl_arena_free(&self.arena);
    return status;
}
