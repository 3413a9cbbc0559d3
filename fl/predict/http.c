#include "fl/predict/http.h"

#include "core/table/buffer.h"
#include "fl/job/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <omp.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BODY_BYTES ((size_t)4 << 20)
#define MOST_CONNECTIONS 256U
#define IDLE_SECONDS 30U
#define LEAST_TOKEN 16
#define TOO_LARGE "the request is over the limit of 4 MiB"

typedef struct {
    vfl_service *service;
    char *token, *certificate, *key; /* NULL if the job gives none */
} server;

static enum MHD_Result send_json(struct MHD_Connection *connection, unsigned status, cJSON *json)
{
    char *text = cJSON_PrintUnformatted(json);
    struct MHD_Response *response =
        text != NULL ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY)
                     : NULL;
    const enum MHD_Result queued =
        response != NULL &&
                MHD_add_response_header(response, "Content-Type", "application/json") == MHD_YES
            ? MHD_queue_response(connection, status, response)
            : MHD_NO;

    if (response != NULL)
        MHD_destroy_response(response);
    cJSON_free(text);
    cJSON_Delete(json);
    return queued;
}

static const char *header(struct MHD_Connection *connection, const char *name)
{
    const char *value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);

    return value != NULL ? value : "";
}

static bool holds_token(const server *s, const char *given)
{
    const char *token = strchr(given, ' ');

    return token != NULL && strncasecmp(given, "Bearer ", strlen("Bearer ")) == 0 &&
           strlen(token + 1) == strlen(s->token) &&
           sodium_memcmp(token + 1, s->token, strlen(s->token)) == 0;
}

/* With no token, a web page in the user's browser must not be able to ask. */
static unsigned route(cJSON **out, const server *s, struct MHD_Connection *connection,
                      const char *url, const char *method, const vfl_buffer *body)
{
    const bool score = strcmp(url, "/score") == 0, health = strcmp(url, "/health") == 0;

    if (s->token != NULL && !health && !holds_token(s, header(connection, "Authorization")))
        return vfl_answer_error(out, MHD_HTTP_UNAUTHORIZED,
                                "give the token, as \"Authorization: Bearer TOKEN\"");
    if (s->token == NULL && *header(connection, "Origin") != '\0')
        return vfl_answer_error(out, MHD_HTTP_FORBIDDEN,
                                "requests from web pages need serve.token_file");
    if (!score && !health && strcmp(url, "/drift") != 0)
        return vfl_answer_error(out, MHD_HTTP_NOT_FOUND,
                                "there is POST /score, GET /health and GET /drift");
    if (strcmp(method, score ? "POST" : "GET") != 0)
        return vfl_answer_error(out, MHD_HTTP_METHOD_NOT_ALLOWED, score ? "use POST" : "use GET");
    if (!score)
        return (health ? vfl_answer_health : vfl_answer_drift)(out, s->service);
    if (body->bytes > MOST_BODY_BYTES + 1)
        return vfl_answer_error(out, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
    omp_set_num_threads(1); /* each connection has a thread already */
    return vfl_answer_score(out, s->service, body->data, body->bytes - 1);
}

/* A body that is a little too large is read to its end, or the client would miss the refusal. */
static enum MHD_Result handle(void *context, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *piece,
                              size_t *length, void **state)
{
    vfl_buffer *body = *state;
    cJSON *json = NULL;

    (void)version;
    if (body == NULL &&
        strtod(header(connection, "Content-Length"), NULL) > 32.0 * MOST_BODY_BYTES) {
        const unsigned status = vfl_answer_error(&json, MHD_HTTP_CONTENT_TOO_LARGE, TOO_LARGE);
        return send_json(connection, status, json);
    }
    if (body == NULL)
        return (*state = calloc(1, sizeof *body)) != NULL ? MHD_YES : MHD_NO;
    if (body->bytes <= MOST_BODY_BYTES + 1 &&
        !vfl_buffer_append(body, *length > 0 ? piece : "", vfl_max(*length, 1)))
        return MHD_NO;
    if (*length > 0) {
        *length = 0;
        return MHD_YES;
    }
    const unsigned status = route(&json, context, connection, url, method, body);
    return send_json(connection, status, json);
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode code)
{
    (void)context;
    (void)connection;
    (void)code;
    if (*state != NULL)
        vfl_buffer_free(*state);
    free(*state);
}

static vfl_status read_text(char **out, const char *path, vfl_error *err)
{
    FILE *file = path != NULL ? fopen(path, "r") : NULL;
    size_t room = 0;

    if (path == NULL)
        return VFL_OK;
    const bool whole = file != NULL && getdelim(out, &room, '\0', file) > 0;
    if (file != NULL)
        fclose(file);
    return whole ? VFL_OK
                 : vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path,
                            file == NULL ? strerror(errno) : "it is empty");
}

static bool is_loopback(const struct addrinfo *at)
{
    if (at->ai_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)at->ai_addr)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)at->ai_addr)->sin_addr.s_addr) >> 24 ==
           IN_LOOPBACKNET;
}

static vfl_status listen_at(server *s, const struct addrinfo *at, const char *address,
                            vfl_error *err)
{
    const bool secure = s->certificate != NULL;
    const struct MHD_OptionItem tls[] = {
        {secure ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, s->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, s->key},
        {MHD_OPTION_END, 0, NULL}};

    if (!is_loopback(at) && (s->token == NULL || !secure))
        return vfl_fail(err, VFL_EINPUT,
                        "--http %s is not a loopback address, so it needs serve.token_file, "
                        "serve.certificate and serve.certificate_key",
                        address);
    errno = 0;
    if (MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
                             (secure ? MHD_USE_TLS : 0) |
                             (at->ai_family == AF_INET6 ? MHD_USE_IPv6 : 0),
                         0, NULL, NULL, handle, s, MHD_OPTION_SOCK_ADDR, at->ai_addr,
                         MHD_OPTION_NOTIFY_COMPLETED, forget, NULL, MHD_OPTION_CONNECTION_LIMIT,
                         MOST_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
                         MHD_OPTION_ARRAY, tls, MHD_OPTION_END) == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot serve at %s: %s", address,
                        secure && errno != EADDRINUSE
                            ? "check the address, serve.certificate and serve.certificate_key"
                            : strerror(errno));
    fprintf(stderr, "guest: listening at http%s://%s\n", secure ? "s" : "", address);
    return VFL_OK;
}

vfl_status vfl_http_start(vfl_service *service, const vfl_job *job, vfl_error *err)
{
    static server s;
    const char *address = job->http != NULL ? job->http : "127.0.0.1:8080";
    struct addrinfo *found = NULL;
    vfl_address parsed;

    s.service = service;
    VFL_TRY(read_text(&s.token, job->token_file, err));
    VFL_TRY(read_text(&s.certificate, job->http_certificate, err));
    VFL_TRY(read_text(&s.key, job->http_key, err));
    if (s.token != NULL)
        s.token[strcspn(s.token, " \r\n")] = '\0';
    if (s.token != NULL && strlen(s.token) < LEAST_TOKEN)
        return vfl_fail(err, VFL_EINPUT, "the token in %s needs at least %d characters",
                        job->token_file, LEAST_TOKEN);
    if ((s.certificate == NULL) != (s.key == NULL))
        return vfl_fail(err, VFL_EINPUT, "serve.certificate and serve.certificate_key go together");
    if (!vfl_address_parse(&parsed, address) ||
        getaddrinfo(*parsed.host ? parsed.host : "127.0.0.1", parsed.port,
                    &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return vfl_fail(err, VFL_EINPUT, "--http %s: give ADDRESS:PORT, such as 127.0.0.1:8080",
                        address);
    const vfl_status status = listen_at(&s, found, address, err);
    freeaddrinfo(found);
    return status;
}
