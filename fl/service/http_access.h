/* Who may ask an HTTP server (http.h): its token, its certificate, and the rules that keep a web
 * page from asking a server on loopback that has neither. */
#ifndef VFL_SERVICE_HTTP_ACCESS_H
#define VFL_SERVICE_HTTP_ACCESS_H

#include "fl/service/http.h"

#include <sys/socket.h>

/* Start it as {0}, and free it even after a failure. */
typedef struct {
    char *token, *certificate, *key; /* the files' text, or NULL */
    double expiry;                   /* of the certificate, in seconds since 1970 */
} vfl_http_access;

/* VFL_EINPUT for a short token, or a certificate that is not valid today. */
VFL_MUST_USE vfl_status vfl_http_access_read(vfl_http_access *out, const vfl_http_options *options,
                                             vfl_error *err);
void vfl_http_access_free(vfl_http_access *access);

/* Whether an Authorization header bears the token, which must be set. */
bool vfl_http_bears_token(const vfl_http_access *access, const char *authorization);

bool vfl_is_loopback(const struct sockaddr *address);

/* Whether a Host header names loopback in a way that no outsider's DNS can: as localhost, by its
 * number, or by the name that the server was told to listen at. */
bool vfl_http_host_is_local(const char *header, const char *own_name);

#endif
