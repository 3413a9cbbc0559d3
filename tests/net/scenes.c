/* Ranks that act out a scene on the real channels, with no training:
 *
 *     scenes SCENE[:PARTY] JOB.json [--set KEY=VALUE]...
 *
 * PARTY names the one that misbehaves; the default is the first host. */
#include "fl/mpc/align.h"
#include "fl/net/chunk.h"
#include "fl/net/launch.h"

#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    const vfl_job *job;
    vfl_net *net;
    vfl_notes *notes;
    vfl_arena arena;
    size_t party, actor;
} stage;

/* Bytes that differ with the length, the sender and the receiver. */
static uint8_t *pattern(stage *on, size_t length, size_t from, size_t to)
{
    const uint64_t seed[randombytes_SEEDBYTES / 8] = {length, from, to};
    uint8_t *bytes = VFL_NEW(&on->arena, uint8_t, length);

    if (bytes != NULL)
        randombytes_buf_deterministic(bytes, length, (const uint8_t *)seed);
    return bytes;
}

/* Both ends fill the window before either receives. */
static vfl_status trade(stage *on, size_t peer, size_t us, size_t them, vfl_error *err)
{
    const size_t chunk = VFL_CHUNK_BYTES;
    /* The first pair's longest is more than is copied at once, and than its credit. */
    const size_t longest = us + them == 1 && on->job->shards == 1 ? 130 * chunk : 3 * chunk;
    const size_t lengths[VFL_NET_WINDOW] = {0, 1, 8192, longest, chunk - 1, chunk, chunk + 1, 0};

    for (size_t i = 0; i < VFL_NET_WINDOW; i++) {
        const uint8_t *sent = pattern(on, lengths[i], us, them);
        VFL_TRY(vfl_arena_check(&on->arena, err));
        VFL_TRY(vfl_net_send(on->net, peer, "settings", sent, lengths[i], 1, err));
        vfl_arena_free(&on->arena);
    }
    for (size_t i = 0, count = 0; i < VFL_NET_WINDOW; i++) {
        const uint8_t *wanted = pattern(on, lengths[i], them, us);
        uint8_t *got = VFL_NEW(&on->arena, uint8_t, lengths[i]);
        VFL_TRY(vfl_arena_check(&on->arena, err));
        VFL_TRY(vfl_net_peek(on->net, peer, "settings", &count, lengths[i], 1, err));
        VFL_TRY(vfl_net_receive(on->net, peer, "settings", got, count, 1, err));
        if (count != lengths[i] || memcmp(got, wanted, count) != 0)
            return vfl_fail(err, VFL_EPROTO, "%zu bytes arrived changed", lengths[i]);
        vfl_arena_free(&on->arena);
    }
    return VFL_OK;
}

static vfl_status exchange(stage *on, vfl_error *err)
{
    const size_t shards = on->job->shards, shard = vfl_net_shard(on->net);
    const size_t us = on->party * shards + shard;

    for (size_t party = 0; party < on->job->party_count; party++)
        if (party != on->party)
            VFL_TRY(trade(on, party, us, party * shards + shard, err));
    for (size_t other = 0; other < shards; other++)
        if (other != shard)
            VFL_TRY(trade(on, vfl_net_sibling(on->net, other), us, us - shard + other, err));
    vfl_note(on->notes, "local rank %u", vfl_net_local_rank(on->net));
    return VFL_OK;
}

/* The actor sends everyone `count` numbers of this kind; they expect "ready", and three. */
static vfl_status announce(stage *on, const char *kind, size_t count, vfl_error *err)
{
    double numbers[4] = {0};

    if (on->party != on->actor)
        return vfl_net_receive(on->net, on->actor, "ready", numbers, 3, sizeof *numbers, err);
    for (size_t party = 0; party < on->job->party_count && kind != NULL; party++)
        if (party != on->party)
            VFL_TRY(vfl_net_send(on->net, party, kind, numbers, count, sizeof *numbers, err));
    return VFL_OK;
}

static vfl_status greet(stage *on, vfl_error *err)
{
    VFL_TRY(announce(on, "ready", 3, err));
    vfl_note(on->notes, "greeted after sending %zu bytes", (size_t)vfl_net_bytes_sent(on->net));
    return VFL_OK;
}

static vfl_status wrong_kind(stage *on, vfl_error *err)
{
    return announce(on, "stance", 3, err);
}

static vfl_status wrong_count(stage *on, vfl_error *err)
{
    return announce(on, "ready", 4, err);
}

static vfl_status unsent(stage *on, vfl_error *err)
{
    return announce(on, NULL, 0, err);
}

static vfl_status unread(stage *on, vfl_error *err)
{
    return on->party == on->actor ? greet(on, err) : VFL_OK;
}

static vfl_status bad_data(stage *on, vfl_error *err)
{
    if (on->party == on->actor)
        return vfl_fail(err, VFL_EINPUT, "line %d is bad", 7);
    sleep(600); /* as if deep in arithmetic */
    return VFL_OK;
}

static vfl_status all_fail(stage *on, vfl_error *err)
{
    (void)on;
    return vfl_fail(err, VFL_EDEVICE, "no GPU");
}

static vfl_status killed(stage *on, vfl_error *err)
{
    if (on->party == on->actor)
        raise(SIGKILL);
    return greet(on, err);
}

static vfl_status frozen(stage *on, vfl_error *err)
{
    if (on->party == on->actor)
        raise(SIGSTOP);
    return greet(on, err);
}

/* The others, who wait, check that they do not spin. */
static vfl_status slow(stage *on, vfl_error *err)
{
    const unsigned seconds = (unsigned)on->job->timeout + 1;
    const clock_t start = clock();

    if (on->party == on->actor)
        sleep(seconds);
    VFL_TRY(greet(on, err));
    const double used = (double)(clock() - start) / CLOCKS_PER_SEC;
    if (used > 0.25 * seconds)
        return vfl_fail(err, VFL_EPROTO, "waiting took %g s of processor time", used);
    return VFL_OK;
}

/* Everyone trades messages in step with everyone else until the file "enough" appears. */
static vfl_status chatter(stage *on, vfl_error *err)
{
    const size_t first = on->job->two_party ? VFL_GUEST : VFL_ARBITER, length = 300000;
    uint8_t enough = 0;

    vfl_note(on->notes, "chattering%s", on->job->resume ? " again" : "");
    for (size_t round = 0; !enough; round++) {
        enough = on->party == VFL_GUEST && access("enough", F_OK) == 0;
        for (size_t party = first; party < on->job->party_count; party++) {
            if (party == on->party)
                continue;
            const uint8_t *sent = pattern(on, length + round, on->party, party),
                          *wanted = pattern(on, length + round, party, on->party);
            uint8_t *got = VFL_NEW(&on->arena, uint8_t, length + round), theirs = 0;
            VFL_TRY(vfl_arena_check(&on->arena, err));
            VFL_TRY(vfl_net_send(on->net, party, "settings", sent, length + round, 1, err));
            VFL_TRY(vfl_net_send(on->net, party, "ready", &enough, 1, 1, err));
            VFL_TRY(vfl_net_receive(on->net, party, "settings", got, length + round, 1, err));
            VFL_TRY(vfl_net_receive(on->net, party, "ready", &theirs, 1, 1, err));
            if (memcmp(got, wanted, length + round) != 0)
                return vfl_fail(err, VFL_EPROTO, "round %zu arrived changed", round);
            enough = party == VFL_GUEST ? theirs : enough;
            vfl_arena_free(&on->arena);
        }
        usleep(5000);
    }
    return VFL_OK;
}

static vfl_status list_common_ids(stage *on, vfl_dataset *data, vfl_error *err)
{
    vfl_rows rows = {0};

    vfl_party party = {on->job, on->net, on->notes, .self = on->party, .device = *VFL_CPU};

    for (size_t p = VFL_GUEST; p < on->job->party_count; p++)
        party.options[p] = vfl_job_party_options(on->job, p);
    VFL_TRY(vfl_dataset_read(data, err));
    VFL_TRY(vfl_align(&rows, &party, data, err));
    const vfl_ids ids = vfl_table_ids(data->table);
    FILE *list = fopen(on->job->parties[on->party].name, "w");
    if (list == NULL)
        return vfl_fail(err, VFL_EIO, "cannot write the list");
    for (size_t i = 0; i < rows.count; i++)
        fprintf(list, "%s\n", ids.text + ids.start[rows.index[i]]);
    fclose(list);
    return VFL_OK;
}

/* Each data party lists the common ids in a file of its own name. */
static vfl_status align(stage *on, vfl_error *err)
{
    vfl_dataset data = {.job = on->job, .party = on->party, .notes = on->notes};

    if (on->party == VFL_ARBITER)
        return VFL_OK;
    const vfl_status status = list_common_ids(on, &data, err);
    vfl_dataset_free(&data);
    return status;
}

static vfl_status act(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                      vfl_error *err)
{
    const char *scene_name = context;
    static const struct {
        const char *name;
        vfl_status (*play)(stage *on, vfl_error *err);
    } scenes[] = {
        {"exchange", exchange}, {"greet", greet},       {"wrong-kind", wrong_kind},
        {"unsent", unsent},     {"unread", unread},     {"wrong-count", wrong_count},
        {"bad-data", bad_data}, {"all-fail", all_fail}, {"killed", killed},
        {"frozen", frozen},     {"slow", slow},         {"align", align},
        {"chatter", chatter},
    };
    const size_t length = strcspn(scene_name, ":");
    stage on = {job, net, notes, {0}, vfl_net_party(net), VFL_FIRST_HOST};
    vfl_status status = vfl_fail(err, VFL_EINPUT, "no such scene");

    for (size_t party = 0; party < job->party_count && scene_name[length] == ':'; party++)
        if (strcmp(job->parties[party].name, scene_name + length + 1) == 0)
            on.actor = party;
    for (size_t i = 0; i < VFL_COUNT(scenes); i++)
        if (strlen(scenes[i].name) == length && strncmp(scenes[i].name, scene_name, length) == 0)
            status = scenes[i].play(&on, err);
    vfl_arena_free(&on.arena);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2 || sodium_init() < 0)
        return 2;
    return vfl_launch(&(vfl_command){.name = argv[1], .run = act, .context = argv[1]},
                      (vfl_names){(size_t)argc - 2, (const char **)argv + 2});
}
