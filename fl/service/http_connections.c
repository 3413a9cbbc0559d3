#include "fl/service/http_connections.h"

#include "core/base/basics.h"

#include <stdlib.h>
#include <sys/socket.h>

struct vfl_http_connection {
    vfl_http_connection *next;
    int socket;
    vfl_http_state state;
    double since;
    bool dismissed;
};

/* Its thread sees the end of the stream, and closes it. */
static void dismiss_oldest(vfl_http_connections *all)
{
    vfl_http_connection *oldest = NULL;

    for (vfl_http_connection *c = all->first; c != NULL; c = c->next)
        if (!c->dismissed && c->state != VFL_HTTP_WORKING &&
            (oldest == NULL || c->since < oldest->since))
            oldest = c;
    if (oldest == NULL)
        return;
    shutdown(oldest->socket, SHUT_RDWR);
    oldest->dismissed = true;
    all->count--;
}

vfl_http_connection *vfl_http_connection_add(vfl_http_connections *all, int socket)
{
    vfl_http_connection *connection = malloc(sizeof *connection);

    if (connection == NULL)
        return NULL;
    pthread_mutex_lock(&all->lock);
    if (all->count >= VFL_HTTP_CONNECTIONS)
        dismiss_oldest(all);
    *connection = (vfl_http_connection){.next = all->first, .socket = socket, .since = vfl_now()};
    all->first = connection;
    all->count++;
    pthread_mutex_unlock(&all->lock);
    return connection;
}

void vfl_http_connection_mark(vfl_http_connections *all, vfl_http_connection *connection,
                              vfl_http_state state)
{
    if (connection == NULL)
        return;
    pthread_mutex_lock(&all->lock);
    connection->state = state;
    connection->since = vfl_now();
    pthread_mutex_unlock(&all->lock);
}

void vfl_http_connection_remove(vfl_http_connections *all, vfl_http_connection *connection)
{
    vfl_http_connection **link = &all->first;

    if (connection == NULL)
        return;
    pthread_mutex_lock(&all->lock);
    while (*link != connection)
        link = &(*link)->next;
    *link = connection->next;
    all->count -= !connection->dismissed;
    pthread_mutex_unlock(&all->lock);
    free(connection);
}

size_t vfl_http_connections_count(vfl_http_connections *all)
{
    pthread_mutex_lock(&all->lock);
    const size_t count = all->count;
    pthread_mutex_unlock(&all->lock);
    return count;
}

bool vfl_http_connections_are_quiet(vfl_http_connections *all, double seconds)
{
    bool quiet = true;

    pthread_mutex_lock(&all->lock);
    const double now = vfl_now();
    for (const vfl_http_connection *c = all->first; c != NULL; c = c->next)
        quiet &= c->state == VFL_HTTP_IDLE && now - c->since >= seconds;
    pthread_mutex_unlock(&all->lock);
    return quiet;
}
