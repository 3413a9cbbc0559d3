/* Who may ask an HTTP server (http.h): its token, its certificate, and the rules that keep a web
 * page from asking a server on loopback that has neither. */
#ifndef VFL_SERVICE_HTTP_ACCESS_H
#define VFL_SERVICE_HTTP_ACCESS_H

#include "fl/service/http.h"

#include <gnutls/gnutls.h>
#include <sys/socket.h>

/* One reading of the files. A connection that began with it may outlast the next. */
typedef struct {
    char *token, *certificate, *key;              /* the files' text, or NULL */
    double expiry;                                /* of the certificate, in seconds since 1970 */
    gnutls_certificate_credentials_t credentials; /* the certificate and its key, or NULL */
    _Atomic size_t users;
} vfl_http_access;

/* VFL_EINPUT for a short token, or a certificate that is not valid today or is not the key's. *out
 * has one user, who releases it even after a failure. */
VFL_MUST_USE vfl_status vfl_http_access_read(vfl_http_access **out, vfl_http_files files,
                                             vfl_error *err);
void vfl_http_access_release(vfl_http_access *access); /* accepts NULL */

/* Whether an Authorization header bears the token, which must be set. */
bool vfl_http_bears_token(const vfl_http_access *access, const char *authorization);

bool vfl_is_loopback(const struct sockaddr *address);

/* Whether a Host header names loopback in a way that no outsider's DNS can: as localhost, by its
 * number, or by the name that the server was told to listen at. */
bool vfl_http_host_is_local(const char *header, const char *own_name);

#endif
