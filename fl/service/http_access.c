#include "fl/service/http_access.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sodium.h>
#include <string.h>

#define LEAST_TOKEN 16

static vfl_status read_text(char **out, const char *path, vfl_error *err)
{
    if (path == NULL)
        return VFL_OK;
    FILE *file = fopen(path, "re");
    size_t room = 0;
    const bool whole = file != NULL && getdelim(out, &room, '\0', file) > 0;
    if (file != NULL)
        fclose(file);
    return whole ? VFL_OK
                 : vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path,
                            file == NULL ? strerror(errno) : "it is empty");
}

static vfl_status check_dates(vfl_http_access *access, const char *path, vfl_error *err)
{
    BIO *text = BIO_new_mem_buf(access->certificate, -1);
    X509 *certificate = text != NULL ? PEM_read_bio_X509(text, NULL, NULL, NULL) : NULL;
    struct tm from, until;
    const bool read = certificate != NULL &&
                      ASN1_TIME_to_tm(X509_get0_notBefore(certificate), &from) &&
                      ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &until);
    char date[32];

    X509_free(certificate);
    BIO_free(text);
    ERR_clear_error();
    if (!read)
        return vfl_fail(err, VFL_EINPUT, "%s is not a certificate in PEM form", path);
    access->expiry = (double)timegm(&until);
    const bool expired = timegm(&until) < time(NULL);
    if (!expired && timegm(&from) <= time(NULL))
        return VFL_OK;
    strftime(date, sizeof date, "%Y-%m-%d %H:%M UTC", expired ? &until : &from);
    return vfl_fail(err, VFL_EINPUT, "the certificate %s %s %s", path,
                    expired ? "expired on" : "is not valid until", date);
}

vfl_status vfl_http_access_read(vfl_http_access *out, const vfl_http_options *options,
                                vfl_error *err)
{
    VFL_TRY(read_text(&out->token, options->token_file, err));
    VFL_TRY(read_text(&out->certificate, options->certificate, err));
    VFL_TRY(read_text(&out->key, options->certificate_key, err));
    if (out->token != NULL)
        out->token[strcspn(out->token, " \r\n")] = '\0';
    if (out->token != NULL && strlen(out->token) < LEAST_TOKEN)
        return vfl_fail(err, VFL_EINPUT, "the token in %s needs at least %d characters",
                        options->token_file, LEAST_TOKEN);
    if ((out->certificate == NULL) != (out->key == NULL))
        return vfl_fail(err, VFL_EINPUT, "serve.certificate and serve.certificate_key go together");
    return out->certificate != NULL ? check_dates(out, options->certificate, err) : VFL_OK;
}

static void wipe(char *text)
{
    if (text != NULL)
        sodium_memzero(text, strlen(text));
    free(text);
}

void vfl_http_access_free(vfl_http_access *access)
{
    wipe(access->token);
    wipe(access->key);
    free(access->certificate);
}

bool vfl_http_bears_token(const vfl_http_access *access, const char *authorization)
{
    static const char scheme[] = "Bearer ";

    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *given = authorization + strlen(scheme);
    given += strspn(given, " ");
    return strlen(given) == strlen(access->token) &&
           sodium_memcmp(given, access->token, strlen(given)) == 0;
}

static bool is_loopback_4(struct in_addr address)
{
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool vfl_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return is_loopback_4(((const struct sockaddr_in *)address)->sin_addr);
}

/* No browser leaves the header out, so a request without one is no web page's. */
bool vfl_http_host_is_local(const char *header, const char *own_name)
{
    const bool bracketed = header[0] == '[';
    char name[256];
    struct in_addr four;
    struct in6_addr six;

    header += bracketed;
    snprintf(name, sizeof name, "%.*s", (int)strcspn(header, bracketed ? "]" : ":"), header);
    if (inet_pton(AF_INET, name, &four) == 1)
        return is_loopback_4(four);
    if (inet_pton(AF_INET6, name, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six);
    return name[0] == '\0' || strcasecmp(name, "localhost") == 0 || strcasecmp(name, own_name) == 0;
}
