/* The connections of an HTTP server (http.h). When there are too many, the one that has waited
 * longest for its client gives way, so that idle clients lock nobody out. Any thread may call these
 * functions. */
#ifndef VFL_SERVICE_HTTP_CONNECTIONS_H
#define VFL_SERVICE_HTTP_CONNECTIONS_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

#define VFL_HTTP_CONNECTIONS 256

typedef enum {
    VFL_HTTP_IDLE,
    VFL_HTTP_READING, /* a request's body */
    VFL_HTTP_WORKING, /* the only state in which it does not wait for its client */
    VFL_HTTP_WRITING,
} vfl_http_state;

typedef struct vfl_http_connection vfl_http_connection;

/* Start it as {0}, with its lock initialised. */
typedef struct {
    pthread_mutex_t lock;
    vfl_http_connection *first;
    size_t count; /* less those that have been told to give way */
} vfl_http_connections;

/* The socket must stay open until the connection is removed. NULL when memory runs out, which the
 * next two accept. */
vfl_http_connection *vfl_http_connection_add(vfl_http_connections *all, int socket);
void vfl_http_connection_mark(vfl_http_connections *all, vfl_http_connection *connection,
                              vfl_http_state state);
void vfl_http_connection_remove(vfl_http_connections *all, vfl_http_connection *connection);

size_t vfl_http_connections_count(vfl_http_connections *all);

/* Whether every connection has been idle for that long. */
bool vfl_http_connections_are_quiet(vfl_http_connections *all, double seconds);

#endif
