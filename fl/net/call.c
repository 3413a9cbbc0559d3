#include "fl/net/call.h"

#include "core/base/utf8.h"
#include "fl/net/frame.h"
#include "fl/net/hello.h"

#include <stdlib.h>
#include <string.h>

#define RUN_DIGITS 32

bool vfl_is_run_id(const char *text)
{
    return strspn(text, "0123456789abcdef") == RUN_DIGITS && text[RUN_DIGITS] == '\0';
}

static bool is_run_or_empty(const char text[VFL_CALL_RUN_BYTES])
{
    return vfl_is_printable(text, VFL_CALL_RUN_BYTES) && (text[0] == '\0' || vfl_is_run_id(text));
}

vfl_status vfl_call_check(const vfl_call_head *head, vfl_error *err)
{
    if (head->protocol != VFL_PROTOCOL_VERSION)
        return vfl_refuse(err,
                          "the two releases of vfl speak different protocols: upgrade the older",
                          "the caller speaks protocol %llu, but this is vfl %s, which speaks %d",
                          (unsigned long long)head->protocol, VFL_VERSION, VFL_PROTOCOL_VERSION);
    if (head->rejoining > 1 || head->resuming > 1 || head->proposal_bytes > VFL_PROPOSAL_LIMIT ||
        !vfl_is_printable(head->from, sizeof head->from) ||
        !vfl_is_printable(head->command, sizeof head->command) ||
        !is_run_or_empty(head->runs.run) || !is_run_or_empty(head->runs.resumed) ||
        !is_run_or_empty(head->runs.warm_start))
        return vfl_fail(err, VFL_EINPUT, "the call is malformed");
    return VFL_OK;
}

vfl_status vfl_call_read(vfl_call *out, vfl_line line, vfl_error *err)
{
    const double deadline = vfl_now() + VFL_CALL_SECONDS;

    *out = (vfl_call){0};
    if (!vfl_line_read(line, &out->head, sizeof out->head, deadline))
        return vfl_fail(err, VFL_EIO, "the caller hung up or was silent, as an older vfl would be");
    /* The proposal is read first, because closing a socket on unread bytes can lose the reply. */
    const size_t length = vfl_min(out->head.proposal_bytes, VFL_PROPOSAL_LIMIT);
    if ((out->proposal = calloc(length + 1, 1)) == NULL)
        return vfl_no_memory(err);
    if (!vfl_line_read(line, out->proposal, length, deadline))
        return vfl_fail(err, VFL_EIO, "the caller hung up, or was silent");
    return vfl_call_check(&out->head, err);
}

void vfl_call_free(vfl_call *call)
{
    free(call->proposal);
    call->proposal = NULL;
}

vfl_status vfl_call_make(vfl_reply *out, vfl_line line, const vfl_call *call, vfl_error *err)
{
    const double deadline = vfl_now() + VFL_CALL_SECONDS;

    if (!vfl_line_write(line, &call->head, sizeof call->head, deadline) ||
        !vfl_line_write(line, call->proposal, call->head.proposal_bytes, deadline) ||
        !vfl_line_read(line, out, sizeof *out, deadline))
        return vfl_fail(err, VFL_EIO, "it did not reply to our call");
    if (out->verdict > VFL_CALL_FORGOTTEN || !vfl_is_printable(out->reason, sizeof out->reason))
        return vfl_fail(err, VFL_EPROTO, "its reply to our call is malformed");
    return VFL_OK;
}

vfl_status vfl_refuse_openly(vfl_error *err)
{
    snprintf(err->reason, sizeof err->reason, "%.*s",
             vfl_utf8_cut(err->message, sizeof err->reason - 1), err->message);
    return VFL_EINPUT;
}

vfl_reply vfl_reply_of(vfl_verdict verdict, const char *reason)
{
    vfl_reply reply = {.verdict = verdict};

    snprintf(reply.reason, sizeof reply.reason, "%s", reason);
    for (char *letter = reply.reason; *letter != '\0'; letter++)
        if (!vfl_is_printable((const char[]){*letter, '\0'}, 2))
            *letter = '?';
    return reply;
}

vfl_reply vfl_reply_to_failure(vfl_status status, const vfl_error *err)
{
    return vfl_reply_of(status == VFL_EINPUT ? VFL_CALL_REFUSED : VFL_CALL_LATER, err->reason);
}

void vfl_reply_send(vfl_line line, vfl_reply reply)
{
    vfl_line_write(line, &reply, sizeof reply, vfl_now() + VFL_CALL_SECONDS);
}
