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
    if (whole)
        return VFL_OK;
    free(*out); /* getdelim has put no text in it */
    *out = NULL;
    return vfl_fail(err, VFL_EINPUT, "cannot read %s: %s", path,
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

static gnutls_datum_t datum_of(char *text)
{
    return (gnutls_datum_t){.data = (unsigned char *)text, .size = (unsigned)strlen(text)};
}

static vfl_status make_credentials(vfl_http_access *access, vfl_http_files files, vfl_error *err)
{
    const gnutls_datum_t certificate = datum_of(access->certificate), key = datum_of(access->key);

    if (gnutls_certificate_allocate_credentials(&access->credentials) < 0)
        return vfl_no_memory(err);
    const int code = gnutls_certificate_set_x509_key_mem(access->credentials, &certificate, &key,
                                                         GNUTLS_X509_FMT_PEM);
    if (code < 0)
        return vfl_fail(err, VFL_EINPUT, "cannot use %s as the key of %s: %s",
                        files.certificate_key, files.certificate, gnutls_strerror(code));
    return VFL_OK;
}

vfl_status vfl_http_access_read(vfl_http_access **out, vfl_http_files files, vfl_error *err)
{
    vfl_http_access *access = *out = calloc(1, sizeof *access);

    if (access == NULL)
        return vfl_no_memory(err);
    access->users = 1;
    VFL_TRY(read_text(&access->token, files.token, err));
    VFL_TRY(read_text(&access->certificate, files.certificate, err));
    VFL_TRY(read_text(&access->key, files.certificate_key, err));
    if (access->token != NULL)
        access->token[strcspn(access->token, " \r\n")] = '\0';
    if (access->token != NULL && strlen(access->token) < LEAST_TOKEN)
        return vfl_fail(err, VFL_EINPUT, "the token in %s needs at least %d characters",
                        files.token, LEAST_TOKEN);
    if (access->certificate == NULL && access->key == NULL)
        return VFL_OK;
    if (access->certificate == NULL || access->key == NULL)
        return vfl_fail(err, VFL_EINPUT, "serve.certificate and serve.certificate_key go together");
    VFL_TRY(check_dates(access, files.certificate, err));
    return make_credentials(access, files, err);
}

static void wipe(char *text)
{
    if (text != NULL)
        sodium_memzero(text, strlen(text));
    free(text);
}

void vfl_http_access_release(vfl_http_access *access)
{
    if (access == NULL || --access->users > 0)
        return;
    if (access->credentials != NULL)
        gnutls_certificate_free_credentials(access->credentials);
    wipe(access->token);
    wipe(access->key);
    free(access->certificate);
    free(access);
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
