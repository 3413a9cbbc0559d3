/* Which HTTP proxy, if any, a party dials through. */
#ifndef VFL_JOB_PROXY_H
#define VFL_JOB_PROXY_H

#include "core/base/error.h"
#include "fl/job/address.h"

typedef struct {
    char address[sizeof(vfl_address) + 4]; /* HOST:PORT; empty for no proxy */
    char login[1024];                      /* USER:PASSWORD, or empty. It is secret */
} vfl_proxy;

/* Read [http://][USER:PASSWORD@]HOST[:PORT][/], where the port is 80 unless given; or "none".
 * `name` is what a message calls the text, which it never quotes. */
VFL_MUST_USE vfl_status vfl_proxy_parse(vfl_proxy *out, const char *text, const char *name,
                                        vfl_error *err);

/* Whether a list such as $no_proxy has this address. Its entries, between commas or spaces, are
 * "*", names, which stand for the names under them too, IP addresses and networks such as
 * 10.0.0.0/8. A name or an address may have a port. */
bool vfl_proxy_is_bypassed(const char *list, const vfl_address *target);

/* The proxy for `target`: the job's `proxy`, unless that is NULL; or else $https_proxy, less
 * $no_proxy. A proxy on another machine cannot reach our loopback, so one from the environment is
 * not asked to. */
VFL_MUST_USE vfl_status vfl_proxy_choose(vfl_proxy *out, const char *given,
                                         const vfl_address *target, vfl_error *err);

#endif
