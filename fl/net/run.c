/* The life of a rank: join, open a channel to every other rank, work, and leave. */
#include "fl/job/exit.h"
#include "fl/net/channel.h"
#include "fl/net/handshake.h"
#include "fl/net/launch.h"
#include "fl/net/wire.h"

#include <sodium.h>
#include <string.h>

/* The first rank from `rank` on that is not ours. */
static size_t other(const vfl_net *net, size_t rank)
{
    return rank + (rank == net->rank);
}

static vfl_status send_hello(vfl_net *net, size_t rank, const vfl_hello *hello, vfl_error *err)
{
    const vfl_frame frame = vfl_frame_of("hello", 1, sizeof *hello);

    VFL_TRY(vfl_audit_log(&net->audit, "sent", net->channels[rank].name.text, &frame, err));
    vfl_piece *piece = vfl_piece_new(sizeof *hello);
    if (piece == NULL)
        return vfl_no_memory(err);
    memcpy(piece->bytes, hello, sizeof *hello);
    piece->ends_message = true;
    net->bytes_sent += sizeof *hello;
    vfl_wire_put(rank, &piece, 1);
    return VFL_OK;
}

static vfl_status receive_hello(vfl_net *net, size_t rank, const vfl_handshake *handshake,
                                vfl_error *err)
{
    vfl_channel *channel = &net->channels[rank];
    const vfl_frame frame = vfl_frame_of("hello", 1, sizeof(vfl_hello));
    vfl_piece *piece = NULL;

    vfl_wire_take(rank, &piece, 1);
    const vfl_status status = vfl_handshake_finish(
        handshake, &channel->sending, &channel->receiving, rank, piece->bytes, piece->length, err);
    vfl_piece_free(piece);
    VFL_TRY(status);
    return vfl_audit_log(&net->audit, "received", channel->name.text, &frame, err);
}

static vfl_status exchange_keys(vfl_net *net, vfl_handshake *handshake, vfl_notes *notes,
                                vfl_error *err)
{
    VFL_TRY(vfl_handshake_start(handshake, net->job, net->rank, notes, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        VFL_TRY(send_hello(net, rank, &handshake->hello, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        VFL_TRY(receive_hello(net, rank, handshake, err));
    return VFL_OK;
}

/* These are the first sealed messages, so they also prove that each side holds its keys. */
static vfl_status compare_settings(vfl_net *net, const char *command, vfl_error *err)
{
    size_t our_length = 0, their_length = 0;
    const char *ours = vfl_settings_pack(&net->arena, &our_length, command, net->job);
    char *theirs = VFL_NEW(&net->arena, char, VFL_SETTINGS_LIMIT);

    VFL_TRY(vfl_arena_check(&net->arena, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        VFL_TRY(
            vfl_net_send(net, vfl_net_peer_at(net, rank), "settings", ours, our_length, 1, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1)) {
        const size_t peer = vfl_net_peer_at(net, rank);
        VFL_TRY(vfl_net_peek(net, peer, "settings", &their_length, VFL_SETTINGS_LIMIT, 1, err));
        VFL_TRY(vfl_net_receive(net, peer, "settings", theirs, their_length, 1, err));
        VFL_TRY(vfl_settings_compare(ours, our_length, theirs, their_length,
                                     net->channels[rank].name.text, err));
    }
    return VFL_OK;
}

/* Every party's report says it. On one machine the ranks share a terminal, so only one prints it.
 */
static void describe_channels(const vfl_net *net, vfl_notes *notes)
{
    const char *speaker = notes->speaker;

    if (vfl_net_party(net) != VFL_GUEST && vfl_launched_on_one_machine(net->ranks))
        notes->speaker = NULL;
    if (net->job->parties[VFL_GUEST].identity != NULL)
        vfl_note(notes, "the channels are encrypted, and authenticated by the pinned identities");
    else
        vfl_note(notes, "the channels are encrypted but unauthenticated, because the job pins no "
                        "identities (see vfl identity)");
    notes->speaker = speaker;
}

static vfl_status open_channels(vfl_net *net, const char *command, vfl_notes *notes, vfl_error *err)
{
    const vfl_job *job = net->job;
    vfl_handshake handshake;

    if (net->ranks != vfl_rank_count(job))
        return vfl_fail(
            err, VFL_EINPUT,
            "this job needs %zu ranks, but has %zu: %zu each for the arbiter, the guest "
            "and %zu host%s. Use mpirun -np %zu",
            vfl_rank_count(job), net->ranks, job->shards, job->party_count - VFL_FIRST_HOST,
            job->party_count == VFL_FIRST_HOST + 1 ? "" : "s", vfl_rank_count(job));
    net->channels = VFL_NEW(&net->arena, vfl_channel, net->ranks);
    VFL_TRY(vfl_arena_check(&net->arena, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        net->channels[rank].name = vfl_rank_named(job, rank);
    if (job->audit)
        VFL_TRY(vfl_audit_open(&net->audit, job, net->rank, err));

    const vfl_status status = exchange_keys(net, &handshake, notes, err);
    sodium_memzero(&handshake, sizeof handshake);
    VFL_TRY(status);
    VFL_TRY(compare_settings(net, command, err));
    if (net->rank % job->shards == 0)
        describe_channels(net, notes);
    return VFL_OK;
}

/* A rank that still waits for a message gets this one instead, and one that was never read stands
 * in its way. So ranks that are out of step fail, and do not hang or succeed. */
static vfl_status close_channels(vfl_net *net, vfl_error *err)
{
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        VFL_TRY(vfl_net_send(net, vfl_net_peer_at(net, rank), "goodbye", NULL, 0, 0, err));
    for (size_t rank = other(net, 0); rank < net->ranks; rank = other(net, rank + 1))
        VFL_TRY(vfl_net_receive(net, vfl_net_peer_at(net, rank), "goodbye", NULL, 0, 0, err));
    return VFL_OK;
}

static vfl_status take_part(vfl_net *net, const char *command, vfl_rank_main rank_main,
                            vfl_error *err)
{
    const vfl_rank_name name = vfl_rank_named(net->job, net->rank);
    vfl_notes notes = {.speaker = name.text};
    vfl_status status = open_channels(net, command, &notes, err);

    if (status == VFL_OK)
        status = rank_main(net->job, net, &notes, err);
    if (status == VFL_OK)
        status = close_channels(net, err);
    vfl_notes_free(&notes);
    vfl_audit_close(&net->audit);
    vfl_arena_free(&net->arena);
    return status;
}

static vfl_status read_job(vfl_job **out, vfl_names arguments, vfl_error *err)
{
    VFL_TRY(vfl_job_from_arguments(out, arguments, err));
    if ((*out)->party_count > VFL_FIRST_HOST)
        return VFL_OK;
    vfl_job_free(*out);
    *out = NULL;
    return vfl_fail(err, VFL_EINPUT,
                    "the job has no hosts: list at least one, or use vfl fit for the guest alone");
}

static int run_as_rank(const char *command, vfl_names arguments, vfl_rank_main rank_main)
{
    vfl_job *job = NULL;
    vfl_error err;
    vfl_status status = vfl_launch_without_spinning(command, arguments, &err);

    if (status == VFL_OK)
        status = read_job(&job, arguments, &err);

    /* Join even with a bad job, so that the ranks can agree on who reports it. */
    vfl_net net = {.job = job};
    vfl_wire_start(job, &net.rank, &net.ranks);
    if (status == VFL_OK)
        status = take_part(&net, command, rank_main, &err);
    if (status != VFL_OK)
        vfl_wire_fail(status, &err);
    vfl_wire_leave();
    vfl_job_free(job);
    return 0;
}

int vfl_net_run(const char *command, vfl_names arguments, vfl_rank_main rank_main)
{
    vfl_job *job = NULL;
    vfl_error err;
    int exit_status = 0;

    if (vfl_launched_as_rank())
        return run_as_rank(command, arguments, rank_main);
    vfl_status status = read_job(&job, arguments, &err);
    if (status == VFL_OK)
        status = vfl_launch(&exit_status, vfl_rank_count(job), command, arguments, &err);
    vfl_job_free(job);
    return status == VFL_OK ? exit_status : vfl_exit_status(status, "vfl", &err);
}
