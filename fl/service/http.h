/* An HTTP server for a long-running command, on libmicrohttpd. It has GET /health, GET /metrics,
 * and any routes that its owner adds. Each connection has a thread, which takes no signals, so the
 * owner's functions may be called on several threads at once. */
#ifndef VFL_SERVICE_HTTP_H
#define VFL_SERVICE_HTTP_H

#include "core/base/error.h"

#include <cjson/cJSON.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    const char *body; /* followed by a NUL */
    size_t length;
    const char *id;  /* its X-Request-Id header, which may be any bytes; or "" */
    bool authorised; /* false only for a /health that lacks the token which the server has */
} vfl_http_request;

/* Gives an HTTP status, and JSON that the server deletes, or NULL when memory runs out. */
typedef unsigned vfl_http_answer(cJSON **out, void *context, const vfl_http_request *request);

typedef struct {
    const char *method, *path; /* "GET", which stands for HEAD too, or "POST" */
    vfl_http_answer *answer;
} vfl_http_route;

#define VFL_HTTP_MOST_ROUTES 4

/* Any may be NULL, but a server with routes listens beyond loopback only if it has all three. With
 * a token, every request but /health must bear it. */
typedef struct {
    const char *token, *certificate, *certificate_key;
} vfl_http_files;

/* The strings and the context must outlive the server. */
typedef struct {
    const char *speaker; /* in the log */
    const char *address; /* HOST:PORT; an empty host is 127.0.0.1 */
    void *context;
    vfl_http_answer *health;
    void (*metrics)(FILE *out, void *context); /* the server adds its own, and the process's */
    /* The rest may be left out. */
    vfl_http_route routes[VFL_HTTP_MOST_ROUTES];
    vfl_http_files files;
} vfl_http_options;

typedef struct vfl_http vfl_http;

/* On failure *out is NULL. */
VFL_MUST_USE vfl_status vfl_http_start(vfl_http **out, const vfl_http_options *options,
                                       vfl_error *err);

/* Read these files in place of the last. The token holds from the next request, and the certificate
 * from the next connection. If one is bad, it logs why, and both stay as they were. One thread
 * calls it at a time. */
void vfl_http_renew(vfl_http *server, vfl_http_files files);

/* Take no more connections, finish the requests that have begun, and free it. Accepts NULL. */
void vfl_http_stop(vfl_http *server);

/* Make *out {"error": message}, and give `status` back. */
unsigned vfl_http_error(cJSON **out, unsigned status, const char *message);

#endif
