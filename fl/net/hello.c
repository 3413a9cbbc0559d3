#include "fl/net/hello.h"

#include <math.h>
#include <string.h>

#define FIRST_REMINDER 1.0 /* seconds; later ones are ever rarer */

/* Its layout never changes. */
typedef struct {
    uint64_t protocol;
    char release[32];
} hello;

/* The value that some settings give to the key of `line`. */
static const char *value_in(const char *settings, size_t length, const char *line)
{
    const size_t key = strcspn(line, "=") + 1;

    for (size_t at = 0; at < length; at += strlen(settings + at) + 1)
        if (strncmp(settings + at, line, key) == 0)
            return settings + at + key;
    return "not set";
}

/* The first of these lines whose key has different values in the two settings, or NULL. */
static const char *first_difference(const char *lines, size_t length, const char *others,
                                    size_t other_length)
{
    for (size_t at = 0; at < length; at += strlen(lines + at) + 1) {
        const char *line = lines + at;
        if (strcmp(value_in(lines, length, line), value_in(others, other_length, line)) != 0)
            return line;
    }
    return NULL;
}

vfl_status vfl_settings_compare(const char *ours, size_t our_length, const char *theirs,
                                size_t their_length, const char *sender, vfl_error *err)
{
    for (size_t at = 0; at < their_length; at += strlen(theirs + at) + 1)
        if (!vfl_is_printable(theirs + at, their_length - at) || strchr(theirs + at, '=') == NULL)
            return vfl_fail(err, VFL_EPROTO, "%s sent a malformed list of settings", sender);

    const char *line = first_difference(ours, our_length, theirs, their_length);
    if (line == NULL)
        line = first_difference(theirs, their_length, ours, our_length);
    if (line == NULL)
        return VFL_OK;

    const char *here = value_in(ours, our_length, line);
    const char *there = value_in(theirs, their_length, line);
    const int key = (int)strcspn(line, "=");
    vfl_explain(err, "the parties' jobs differ: %.*s is %s here, but %s at %s", key, line, here,
                there, sender);
    /* The reason goes to the other parties. They have all been sent these settings. */
    snprintf(err->reason, sizeof err->reason,
             "the parties' jobs differ: %.*s is %s there, but %s at %s", key, line, here, there,
             sender);
    return VFL_EINPUT;
}

typedef struct {
    vfl_net *net;
    char *ours, *theirs; /* settings */
    size_t length;
    bool *awaited; /* by rank */
} meeting;

bool vfl_command_scores(const char *command)
{
    return strcmp(command, "predict") == 0 || strcmp(command, "serve") == 0 ||
           strncmp(command, "match", strlen("match")) == 0;
}

static vfl_status pack_settings(meeting *meet, const char *command, vfl_error *err)
{
    const vfl_job *job = meet->net->mailbox.job;
    const vfl_names lines = vfl_command_scores(command) ? job->agreed_for_scoring : job->agreed;

    meet->length = (size_t)snprintf(meet->ours, VFL_SETTINGS_LIMIT, "the command=%s", command) + 1;
    for (size_t i = 0; i < lines.count; i++) {
        const size_t length = strlen(lines.items[i]) + 1;
        if (meet->length + length > VFL_SETTINGS_LIMIT)
            return vfl_fail(err, VFL_EINPUT, "the job's settings take more than %d bytes",
                            VFL_SETTINGS_LIMIT);
        memcpy(meet->ours + meet->length, lines.items[i], length);
        meet->length += length;
    }
    return VFL_OK;
}

static vfl_status hear(meeting *meet, size_t rank, vfl_error *err)
{
    const vfl_rank_name sender = vfl_rank_named(meet->net->mailbox.job, rank);
    const size_t peer = vfl_net_peer_at(meet->net, rank);
    size_t length = 0;
    hello theirs;

    VFL_TRY(vfl_net_receive(meet->net, peer, "hello", &theirs, 1, sizeof theirs, err));
    if (!vfl_is_printable(theirs.release, sizeof theirs.release))
        return vfl_fail(err, VFL_EPROTO, "%s sent a malformed hello", sender.text);
    if (theirs.protocol != VFL_PROTOCOL_VERSION)
        return vfl_refuse(err, "the parties' releases speak different protocols",
                          "%s runs vfl %s, which speaks protocol %llu, but this is vfl %s, which "
                          "speaks protocol %d: upgrade the older",
                          sender.text, theirs.release, (unsigned long long)theirs.protocol,
                          VFL_VERSION, VFL_PROTOCOL_VERSION);
    VFL_TRY(vfl_net_peek(meet->net, peer, "settings", &length, VFL_SETTINGS_LIMIT, 1, err));
    VFL_TRY(vfl_net_receive(meet->net, peer, "settings", meet->theirs, length, 1, err));
    return vfl_settings_compare(meet->ours, meet->length, meet->theirs, length, sender.text, err);
}

/* The names of the awaited ranks. False if there are none. */
static bool list_awaited(char *text, size_t capacity, const meeting *meet)
{
    const vfl_job *job = meet->net->mailbox.job;
    size_t length = 0;

    for (size_t rank = 0; rank < vfl_rank_end(job) && length < capacity; rank++)
        if (meet->awaited[rank])
            length += (size_t)snprintf(text + length, capacity - length, "%s%s",
                                       length > 0 ? " and " : "", vfl_rank_named(job, rank).text);
    return length > 0;
}

/* An awaited rank that has spoken, or any of them if the job has ended; SIZE_MAX at the deadline.
 */
static size_t next_speaker(const meeting *meet, double deadline)
{
    vfl_mailbox *mailbox = &meet->net->mailbox;
    size_t found = SIZE_MAX;

    pthread_mutex_lock(mailbox->lock);
    do {
        for (size_t rank = 0; rank < vfl_rank_end(mailbox->job); rank++)
            if (meet->awaited[rank] &&
                (mailbox->peers[rank].inbox.count > 0 || (mailbox->ended && found == SIZE_MAX)))
                found = rank;
    } while (found == SIZE_MAX && vfl_mailbox_wait(mailbox, deadline));
    pthread_mutex_unlock(mailbox->lock);
    return found;
}

/* Trade hellos with the other shards of our own party, or else with the other parties. */
static vfl_status meet_ranks(meeting *meet, bool siblings, vfl_error *err)
{
    vfl_mailbox *mailbox = &meet->net->mailbox;
    const vfl_job *job = mailbox->job;
    const hello ours = {.protocol = VFL_PROTOCOL_VERSION, .release = VFL_VERSION};
    const double start = vfl_now();
    /* A sibling may itself be waiting for another party. */
    const double patience = job->wait + (siblings ? job->timeout : 0);
    double reminder = job->one_party && !siblings ? FIRST_REMINDER : patience;
    char names[512];

    for (size_t rank = 0; rank < vfl_rank_end(job); rank++) {
        const size_t peer = vfl_net_peer_at(meet->net, rank);
        meet->awaited[rank] =
            vfl_mailbox_link(mailbox, rank) != NULL &&
            siblings == (vfl_rank_party(job, rank) == vfl_rank_party(job, mailbox->rank));
        if (!meet->awaited[rank])
            continue;
        VFL_TRY(vfl_net_send(meet->net, peer, "hello", &ours, 1, sizeof ours, err));
        VFL_TRY(vfl_net_send(meet->net, peer, "settings", meet->ours, meet->length, 1, err));
    }
    while (list_awaited(names, sizeof names, meet)) {
        const size_t rank = next_speaker(meet, start + fmin(reminder, patience));
        if (rank != SIZE_MAX) {
            VFL_TRY(hear(meet, rank, err));
            meet->awaited[rank] = false;
        } else if (reminder < patience) {
            vfl_note(mailbox->notes, "waiting for %s", names);
            reminder = 4 * reminder + 10;
        } else {
            vfl_explain(err, "%s did not join within %g s, the job's wait", names, job->wait);
            vfl_set_reason(err, "another party did not join within its wait");
            return VFL_EPROTO;
        }
    }
    return VFL_OK;
}

vfl_status vfl_say_hello(vfl_net *net, const char *command, vfl_error *err)
{
    vfl_arena arena = {0};
    meeting meet = {
        .net = net,
        .ours = VFL_NEW(&arena, char, VFL_SETTINGS_LIMIT),
        .theirs = VFL_NEW(&arena, char, VFL_SETTINGS_LIMIT),
        .awaited = VFL_NEW(&arena, bool, vfl_rank_end(net->mailbox.job)),
    };
    vfl_status status = meet.ours == NULL || meet.theirs == NULL || meet.awaited == NULL
                            ? vfl_no_memory(err)
                            : VFL_OK;

    if (status == VFL_OK)
        status = pack_settings(&meet, command, err);
    /* Siblings come second, so that nothing is forwarded to a party whose job differs. */
    if (status == VFL_OK)
        status = meet_ranks(&meet, false, err);
    if (status == VFL_OK)
        status = meet_ranks(&meet, true, err);
    vfl_arena_free(&arena);
    return status;
}

static bool is_partner(const vfl_mailbox *mailbox, size_t rank, bool siblings)
{
    const vfl_job *job = mailbox->job;

    return vfl_ranks_talk(job, mailbox->rank, rank) &&
           siblings == (vfl_rank_party(job, rank) == vfl_rank_party(job, mailbox->rank));
}

static vfl_status trade_goodbyes(vfl_net *net, bool siblings, vfl_error *err)
{
    const size_t end = vfl_rank_end(net->mailbox.job);

    for (size_t rank = 0; rank < end; rank++)
        if (is_partner(&net->mailbox, rank, siblings))
            VFL_TRY(vfl_net_send(net, vfl_net_peer_at(net, rank), "goodbye", NULL, 0, 0, err));
    for (size_t rank = 0; rank < end; rank++)
        if (is_partner(&net->mailbox, rank, siblings))
            VFL_TRY(vfl_net_receive(net, vfl_net_peer_at(net, rank), "goodbye", NULL, 0, 0, err));
    return VFL_OK;
}

/* Siblings come last, so that the first shard stays while it has chunks to forward. */
vfl_status vfl_say_goodbye(vfl_net *net, vfl_error *err)
{
    VFL_TRY(trade_goodbyes(net, false, err));
    return trade_goodbyes(net, true, err);
}
