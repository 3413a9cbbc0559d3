#include "fl/service/http.h"

#include "core/base/basics.h"
#include "core/base/log.h"
#include "core/table/buffer.h"
#include "fl/job/address.h"
#include "fl/service/http_access.h"
#include "fl/service/http_connections.h"
#include "fl/service/metrics.h"

#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BODY_BYTES ((size_t)4 << 20)
#define TOO_LARGE "the request is over the limit of 4 MiB"
#define MOST_SOCKETS 640U /* with those that are giving way */
#define IDLE_SECONDS 30U
#define QUIET_SECONDS 0.25 /* before a stop, for a request that is on its way */
#define STOP_SECONDS 10.0
#define TLS_VERSIONS "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"
#define STATUS_END 600

/* The server's own routes come first, and the owner's follow. */
enum {
    HEALTH,
    METRICS,
    OWN_ROUTES,
    ROUTE_END = OWN_ROUTES + VFL_HTTP_MOST_ROUTES,
    NO_ROUTE = ROUTE_END,
};

struct vfl_http {
    vfl_http_options options;
    vfl_http_route routes[ROUTE_END + 1];
    vfl_http_access *first_access; /* which the daemon was started with */
    vfl_address address;
    bool loopback;
    time_t started;
    struct MHD_Daemon *daemon;
    vfl_http_connections connections;
    atomic_bool stopping;
    atomic_bool access_is_stale; /* its files were bad when they were last read */
    pthread_mutex_t lock;        /* over the rest */
    vfl_http_access *access;
    uint64_t answers[ROUTE_END + 1][STATUS_END];
    vfl_durations durations[ROUTE_END + 1];
};

/* What is kept for each connection. */
typedef struct {
    vfl_http_connection *place;
    vfl_http_access *access; /* whose certificate it was shown */
} client;

/* One request, from its headers to its answer. */
typedef struct {
    vfl_http *server;
    struct MHD_Connection *connection;
    size_t route;
    double start;
    bool authorised;
    unsigned refusal; /* a status that the headers have earned, or 0 */
    cJSON *json;
    vfl_buffer body;
    size_t body_bytes; /* with those that were not kept */
} exchange;

unsigned vfl_http_error(cJSON **out, unsigned status, const char *message)
{
    *out = cJSON_CreateObject();
    cJSON_AddStringToObject(*out, "error", message);
    return status;
}

static const char *header(const exchange *x, const char *name)
{
    const char *value = MHD_lookup_connection_value(x->connection, MHD_HEADER_KIND, name);

    return value != NULL ? value : "";
}

static void mark(const exchange *x, vfl_http_state state)
{
    const client *c =
        MHD_get_connection_info(x->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    if (c != NULL)
        vfl_http_connection_mark(&x->server->connections, c->place, state);
}

/* The caller releases it. */
static vfl_http_access *access_now(vfl_http *server)
{
    pthread_mutex_lock(&server->lock);
    vfl_http_access *access = server->access;
    access->users++;
    pthread_mutex_unlock(&server->lock);
    return access;
}

static bool takes_posts(const vfl_http_route *route)
{
    return strcmp(route->method, "POST") == 0;
}

static unsigned list_routes(exchange *x)
{
    char text[512] = "there is";

    for (const vfl_http_route *route = x->server->routes; route->path != NULL; route++)
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s %s %s",
                 route == x->server->routes ? "" : ",", route->method, route->path);
    return vfl_http_error(&x->json, MHD_HTTP_NOT_FOUND, text);
}

/* The status of a refusal, or 0. With no token, a web page in the user's browser must not be able
 * to ask: neither from its own origin, nor under a name of its own that it points at loopback. */
static unsigned judge_headers(exchange *x, const char *method)
{
    const vfl_http *server = x->server;
    vfl_http_access *access = access_now(x->server);
    const bool has_token = access->token != NULL;

    x->authorised = !has_token || vfl_http_bears_token(access, header(x, "Authorization"));
    vfl_http_access_release(access);
    if (!x->authorised && x->route != HEALTH)
        return vfl_http_error(&x->json, MHD_HTTP_UNAUTHORIZED,
                              "give the token, as \"Authorization: Bearer TOKEN\"");
    if (!has_token && *header(x, "Origin") != '\0')
        return vfl_http_error(&x->json, MHD_HTTP_FORBIDDEN,
                              "a server with no token takes no requests from web pages");
    if (!has_token && server->loopback &&
        !vfl_http_host_is_local(header(x, "Host"), server->address.host))
        return vfl_http_error(&x->json, MHD_HTTP_FORBIDDEN,
                              "a server with no token needs a Host header that names loopback");
    if (x->route == NO_ROUTE)
        return list_routes(x);
    const vfl_http_route *route = &server->routes[x->route];
    if (strcmp(method, route->method) != 0 && (takes_posts(route) || strcmp(method, "HEAD") != 0))
        return vfl_http_error(&x->json, MHD_HTTP_METHOD_NOT_ALLOWED,
                              takes_posts(route) ? "use POST" : "use GET");
    return 0;
}

static void write_own_metrics(FILE *out, vfl_http *server)
{
    static const char answers[] = "vfl_http_requests_total";
    static const char durations[] = "vfl_http_request_duration_seconds";

    vfl_metrics_of_process(out);
    vfl_metric_single(out, "process_start_time_seconds", "gauge", "When the server started.",
                      (double)server->started);
    vfl_metric_single(out, "vfl_http_connections", "gauge", "Open HTTP connections.",
                      (double)vfl_http_connections_count(&server->connections));
    pthread_mutex_lock(&server->lock);
    if (server->access->certificate != NULL)
        vfl_metric_single(out, "vfl_http_certificate_expiry_timestamp_seconds", "gauge",
                          "When the HTTPS certificate expires.", server->access->expiry);
    if (server->routes[OWN_ROUTES].path != NULL)
        vfl_metric_single(out, "vfl_http_access_stale", "gauge",
                          "1 if the token or the certificate was bad when it was last read.",
                          server->access_is_stale);
    vfl_metric_declare(out, answers, "counter", "HTTP requests that were answered.");
    for (size_t route = 0; route <= NO_ROUTE; route++) {
        const char *path = route != NO_ROUTE ? server->routes[route].path : "other";
        for (unsigned status = 0; status < STATUS_END; status++) {
            char code[8];
            if (server->answers[route][status] == 0)
                continue;
            snprintf(code, sizeof code, "%u", status);
            vfl_metric_sample(out, answers, VFL_LABELS("path", path, "code", code),
                              (double)server->answers[route][status]);
        }
    }
    if (server->routes[OWN_ROUTES].path != NULL)
        vfl_metric_declare(out, durations, "histogram", "From a request's headers to its answer.");
    for (size_t route = OWN_ROUTES; server->routes[route].path != NULL; route++)
        vfl_metric_durations(out, durations, VFL_LABELS("path", server->routes[route].path),
                             &server->durations[route]);
    pthread_mutex_unlock(&server->lock);
}

/* NULL when memory runs out. */
static char *metrics_text(vfl_http *server)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);

    if (out == NULL)
        return NULL;
    server->options.metrics(out, server->options.context);
    write_own_metrics(out, server);
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

static bool add_headers(struct MHD_Response *response, const exchange *x, unsigned status,
                        const char *type)
{
    bool ok = MHD_add_response_header(response, "Content-Type", type) &&
              MHD_add_response_header(response, "Cache-Control", "no-store");

    if (status == MHD_HTTP_UNAUTHORIZED)
        ok = ok && MHD_add_response_header(response, "WWW-Authenticate", "Bearer realm=\"vfl\"");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        ok = ok && MHD_add_response_header(response, "Allow",
                                           takes_posts(&x->server->routes[x->route]) ? "POST"
                                                                                     : "GET, HEAD");
    if (x->server->stopping)
        ok = ok && MHD_add_response_header(response, "Connection", "close");
    return ok;
}

/* It frees `text`, which is NULL if memory ran out. */
static enum MHD_Result send_text(const exchange *x, unsigned status, char *text, const char *type)
{
    vfl_http *server = x->server;
    struct MHD_Response *response =
        text != NULL ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY)
                     : NULL;

    free(text);
    mark(x, VFL_HTTP_WRITING);
    pthread_mutex_lock(&server->lock);
    server->answers[x->route][status]++;
    vfl_durations_add(&server->durations[x->route], vfl_now() - x->start);
    pthread_mutex_unlock(&server->lock);
    if (response == NULL)
        return MHD_NO;
    const enum MHD_Result queued = add_headers(response, x, status, type)
                                       ? MHD_queue_response(x->connection, status, response)
                                       : MHD_NO;
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result send_json(const exchange *x, unsigned status)
{
    return send_text(x, status, cJSON_PrintUnformatted(x->json), "application/json");
}

static enum MHD_Result answer(exchange *x)
{
    vfl_http *server = x->server;

    if (x->refusal != 0)
        return send_json(x, x->refusal);
    if (x->body_bytes > MOST_BODY_BYTES)
        return send_json(x, vfl_http_error(&x->json, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE));
    mark(x, VFL_HTTP_WORKING);
    if (x->route == METRICS)
        return send_text(x, MHD_HTTP_OK, metrics_text(server),
                         "text/plain; version=0.0.4; charset=utf-8");
    if (!vfl_buffer_append(&x->body, "", 1))
        return MHD_NO;
    const vfl_http_request request = {.body = x->body.data,
                                      .length = x->body_bytes,
                                      .id = header(x, "X-Request-Id"),
                                      .authorised = x->authorised};
    return send_json(x,
                     server->routes[x->route].answer(&x->json, server->options.context, &request));
}

static enum MHD_Result begin(exchange *x, const char *path, const char *method)
{
    for (size_t route = 0; x->server->routes[route].path != NULL; route++)
        if (strcmp(path, x->server->routes[route].path) == 0)
            x->route = route;
    mark(x, VFL_HTTP_READING);
    x->refusal = judge_headers(x, method);
    if (strtod(header(x, "Content-Length"), NULL) <= 32.0 * MOST_BODY_BYTES)
        return MHD_YES;
    x->body_bytes = SIZE_MAX;
    return answer(x);
}

/* It is called for the headers, for each piece of the body, and at its end. A refused body is read
 * too, unless it is huge, or the client would miss the refusal. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *piece,
                              size_t *length, void **state)
{
    exchange *x = *state;

    (void)version;
    if (x == NULL) {
        if ((*state = x = malloc(sizeof *x)) == NULL)
            return MHD_NO;
        *x = (exchange){
            .server = context, .connection = connection, .route = NO_ROUTE, .start = vfl_now()};
        return begin(x, path, method);
    }
    if (*length == 0)
        return answer(x);
    x->body_bytes += *length;
    if (x->refusal == 0 && x->body_bytes <= MOST_BODY_BYTES &&
        !vfl_buffer_append(&x->body, piece, *length))
        return MHD_NO;
    *length = 0;
    return MHD_YES;
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode code)
{
    exchange *x = *state;

    (void)context;
    (void)connection;
    (void)code;
    if (x == NULL)
        return;
    mark(x, VFL_HTTP_IDLE);
    cJSON_Delete(x->json);
    vfl_buffer_free(&x->body);
    free(x);
    *state = NULL;
}

/* The daemon knows only the first certificate, so each connection is given the present one before
 * its handshake. NULL when memory runs out. */
static client *new_client(vfl_http *server, struct MHD_Connection *connection)
{
    client *c = malloc(sizeof *c);

    if (c == NULL)
        return NULL;
    c->place = vfl_http_connection_add(
        &server->connections,
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd);
    c->access = access_now(server);
    if (c->access->credentials != NULL)
        gnutls_credentials_set(
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session,
            GNUTLS_CRD_CERTIFICATE, c->access->credentials);
    return c;
}

static void free_client(vfl_http *server, client *c)
{
    if (c == NULL)
        return;
    vfl_http_connection_remove(&server->connections, c->place);
    vfl_http_access_release(c->access);
    free(c);
}

static void track(void *context, struct MHD_Connection *connection, void **state,
                  enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_CLOSED)
        free_client(context, *state);
    else
        *state = new_client(context, connection);
}

/* Its threads inherit the mask of the thread that starts it. */
static struct MHD_Daemon *start_daemon(vfl_http *server, const struct addrinfo *at)
{
    const bool secure = server->access->certificate != NULL;
    const struct MHD_OptionItem tls[] = {
        {secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, server->access->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, server->access->key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_VERSIONS},
        {MHD_OPTION_END, 0, NULL}};
    const unsigned flags = MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                           MHD_USE_ITC | (secure ? MHD_USE_TLS : 0) |
                           (at->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0);
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    struct MHD_Daemon *daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, handle, server, MHD_OPTION_SOCK_ADDR, at->ai_addr,
        MHD_OPTION_NOTIFY_COMPLETED, forget, NULL, MHD_OPTION_NOTIFY_CONNECTION, track, server,
        MHD_OPTION_CONNECTION_LIMIT, MOST_SOCKETS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return daemon;
}

static vfl_status listen_at(vfl_http *server, const struct addrinfo *at, vfl_error *err)
{
    const char *address = server->options.address;
    const bool secure = server->access->certificate != NULL;

    server->loopback = vfl_is_loopback(at->ai_addr);
    if (server->routes[OWN_ROUTES].path != NULL && !server->loopback &&
        (server->access->token == NULL || !secure))
        return vfl_fail(err, VFL_EINPUT,
                        "--http %s is not a loopback address, so it needs serve.token_file, "
                        "serve.certificate and serve.certificate_key",
                        address);
    errno = 0;
    if ((server->daemon = start_daemon(server, at)) == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot serve at %s: %s", address,
                        secure && errno != EADDRINUSE
                            ? "check the address, serve.certificate and serve.certificate_key"
                            : strerror(errno));
    vfl_log(server->options.speaker, "listening at http%s://%s", secure ? "s" : "", address);
    return VFL_OK;
}

static vfl_status open_server(vfl_http *server, vfl_error *err)
{
    const vfl_address *address = &server->address;
    struct addrinfo *found = NULL;

    VFL_TRY(vfl_http_access_read(&server->access, server->options.files, err));
    server->first_access = access_now(server);
    if (!vfl_address_parse(&server->address, server->options.address) ||
        getaddrinfo(*address->host ? address->host : "127.0.0.1", address->port,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return vfl_fail(err, VFL_EINPUT,
                        "cannot serve HTTP at %s: give ADDRESS:PORT, such as 127.0.0.1:8080",
                        server->options.address);
    const vfl_status status = listen_at(server, found, err);
    freeaddrinfo(found);
    return status;
}

vfl_status vfl_http_start(vfl_http **out, const vfl_http_options *options, vfl_error *err)
{
    vfl_http *server = calloc(1, sizeof *server);

    *out = NULL;
    if (server == NULL)
        return vfl_no_memory(err);
    server->options = *options;
    server->started = time(NULL);
    server->routes[HEALTH] = (vfl_http_route){"GET", "/health", options->health};
    server->routes[METRICS] = (vfl_http_route){"GET", "/metrics", NULL};
    memcpy(server->routes + OWN_ROUTES, options->routes, sizeof options->routes);
    pthread_mutex_init(&server->lock, NULL);
    pthread_mutex_init(&server->connections.lock, NULL);
    const vfl_status status = open_server(server, err);
    if (status == VFL_OK)
        *out = server;
    else
        vfl_http_stop(server);
    return status;
}

static vfl_status read_again(vfl_http_access **out, const vfl_http_access *old,
                             vfl_http_files files, vfl_error *err)
{
    if ((files.certificate == NULL) != (old->certificate == NULL) ||
        (files.token == NULL && old->token != NULL))
        return vfl_fail(err, VFL_EINPUT,
                        "only a restart can turn HTTPS on or off, or do without the token");
    return vfl_http_access_read(out, files, err);
}

void vfl_http_renew(vfl_http *server, vfl_http_files files)
{
    vfl_http_access *old = server->access, *fresh = NULL;
    vfl_error err;
    const vfl_status status = read_again(&fresh, old, files, &err);

    server->access_is_stale = status != VFL_OK;
    if (status != VFL_OK) {
        vfl_log(server->options.speaker, "warning: the earlier token and certificate stay: %s",
                err.message);
        vfl_http_access_release(fresh);
        return;
    }
    pthread_mutex_lock(&server->lock);
    server->access = fresh;
    pthread_mutex_unlock(&server->lock);
    vfl_http_access_release(old);
    if (files.token != NULL)
        vfl_log(server->options.speaker, "read the token again");
    if (files.certificate != NULL)
        vfl_log(server->options.speaker, "read the HTTPS certificate again");
}

/* The listening socket may be closed only once the daemon has stopped. Shutting it down refuses new
 * callers meanwhile, so that they try another server at once. */
static void drain(vfl_http *server)
{
    const double deadline = vfl_now() + STOP_SECONDS;

    server->stopping = true;
    const int listener = MHD_quiesce_daemon(server->daemon);
    shutdown(listener, SHUT_RDWR);
    while (!vfl_http_connections_are_quiet(&server->connections, QUIET_SECONDS) &&
           vfl_now() < deadline)
        poll(NULL, 0, 10);
    MHD_stop_daemon(server->daemon);
    close(listener);
}

void vfl_http_stop(vfl_http *server)
{
    if (server == NULL)
        return;
    if (server->daemon != NULL)
        drain(server);
    vfl_http_access_release(server->access);
    vfl_http_access_release(server->first_access);
    free(server);
}
