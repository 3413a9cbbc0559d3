#include "fl/standing/relay.h"

#include "core/base/basics.h"

#include <math.h>
#include <poll.h>
#include <sodium.h>

#define BUFFER_BYTES (64 << 10)
#define LINGER_SECONDS 3.0 /* for the last bytes of an end that has closed */

/* One direction. */
typedef struct {
    vfl_line from, to;
    struct pollfd *from_event, *to_event;
    size_t start, end; /* of the bytes that are yet to be written */
    uint8_t bytes[BUFFER_BYTES];
} flow;

static void wait_on(struct pollfd *event, vfl_line line, vfl_line_state state)
{
    event->fd = line.socket;
    event->events |= state == VFL_LINE_WANTS_READ ? POLLIN : POLLOUT;
}

/* Do one read or write. If neither can go on, say in the events what to wait for. */
static vfl_line_state advance(flow *f)
{
    size_t step = 0;

    if (f->start < f->end) {
        const vfl_line_state written =
            vfl_line_move(f->to, f->bytes + f->start, f->end - f->start, true, &step);
        f->start += step;
        wait_on(f->to_event, f->to, written);
        return written;
    }
    const vfl_line_state read = vfl_line_move(f->from, f->bytes, sizeof f->bytes, false, &step);
    f->start = 0;
    f->end = step;
    if (read == VFL_LINE_MOVED)
        return read;
    const vfl_line_state flushed = vfl_line_flush(f->to);
    if (read != VFL_LINE_BROKEN)
        wait_on(f->from_event, f->from, read);
    if (flushed == VFL_LINE_MOVED)
        return read;
    wait_on(f->to_event, f->to, flushed);
    return flushed;
}

void vfl_relay(vfl_line caller, vfl_line worker, bool (*may_stay)(void *context), void *context)
{
    struct pollfd events[2];
    flow in = {.from = caller, .to = worker, .from_event = &events[0], .to_event = &events[1]};
    flow out = {.from = worker, .to = caller, .from_event = &events[1], .to_event = &events[0]};
    double deadline = INFINITY;

    /* The worker closes a line that is silent, so only its last bytes need a deadline. */
    while ((deadline == INFINITY || vfl_now() < deadline) && may_stay(context)) {
        const bool closing = deadline < INFINITY;
        events[0] = (struct pollfd){.fd = -1};
        events[1] = (struct pollfd){.fd = closing ? -1 : worker.socket};
        const vfl_line_state inward = closing ? VFL_LINE_WANTS_READ : advance(&in);
        const vfl_line_state outward = advance(&out);
        if (outward == VFL_LINE_BROKEN || (inward == VFL_LINE_BROKEN && in.start == in.end))
            break;
        if (inward != VFL_LINE_MOVED && inward != VFL_LINE_BROKEN && outward != VFL_LINE_MOVED)
            poll(events, VFL_COUNT(events), 1000);
        if (!closing && (inward == VFL_LINE_BROKEN || (events[1].revents & POLLHUP) != 0))
            deadline = vfl_now() + LINGER_SECONDS;
    }
    sodium_memzero(in.bytes, sizeof in.bytes);
    sodium_memzero(out.bytes, sizeof out.bytes);
}
