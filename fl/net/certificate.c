#include "fl/net/certificate.h"

#include "fl/job/address.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#define UNCHECKED "it could not be checked"
#define MOST_ISSUERS 16

typedef struct {
    X509_STORE *issuers;
    const char *name;
    X509 *certificate;
    STACK_OF(X509) * intermediates;
} claim;

/* An X509_V_ code. On success the caller frees *chain, which starts with the certificate. */
static int verify(STACK_OF(X509) * *chain, const claim *claimed, int purpose)
{
    X509_STORE_CTX *context = X509_STORE_CTX_new();
    int code = X509_V_ERR_UNSPECIFIED;

    if (context != NULL && X509_STORE_CTX_init(context, claimed->issuers, claimed->certificate,
                                               claimed->intermediates)) {
        X509_VERIFY_PARAM *wanted = X509_STORE_CTX_get0_param(context);
        X509_VERIFY_PARAM_set_auth_level(wanted, 2); /* 112 bits: no SHA-1, no short RSA */
        X509_VERIFY_PARAM_set_hostflags(wanted, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT |
                                                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        const bool set = X509_VERIFY_PARAM_set_purpose(wanted, purpose) &&
                         (X509_VERIFY_PARAM_set1_ip_asc(wanted, claimed->name) ||
                          X509_VERIFY_PARAM_set1_host(wanted, claimed->name, 0));
        if (set && X509_verify_cert(context) > 0)
            *chain = X509_STORE_CTX_get1_chain(context);
        if (*chain != NULL)
            code = X509_V_OK;
        else if (X509_STORE_CTX_get_error(context) != X509_V_OK)
            code = X509_STORE_CTX_get_error(context);
    }
    X509_STORE_CTX_free(context);
    return code;
}

static bool is_current(const X509_CRL *list)
{
    const ASN1_TIME *next = X509_CRL_get0_nextUpdate(list);

    return next == NULL || X509_cmp_current_time(next) > 0;
}

/* An issuer with no list in the file has revoked nothing. `issuer` is NULL if the file trusts the
 * certificate but lacks its issuer, and the list is then trusted as the file is. */
static const char *check_lists(X509_STORE_CTX *file, X509 *certificate, X509 *issuer, bool is_leaf)
{
    STACK_OF(X509_CRL) *lists = X509_STORE_CTX_get1_crls(file, X509_get_issuer_name(certificate));
    bool revoked = false, signed_list = false, current = false;
    const bool any = sk_X509_CRL_num(lists) > 0;

    for (int i = 0; i < sk_X509_CRL_num(lists); i++) {
        X509_CRL *list = sk_X509_CRL_value(lists, i);
        X509_REVOKED *entry = NULL;
        if (issuer != NULL && X509_CRL_verify(list, X509_get0_pubkey(issuer)) <= 0)
            continue;
        signed_list = true;
        revoked |= X509_CRL_get0_by_cert(list, &entry, certificate) == 1;
        current |= is_current(list);
    }
    sk_X509_CRL_pop_free(lists, X509_CRL_free);
    if (revoked)
        return is_leaf ? "it has been revoked" : "the certificate of its issuer has been revoked";
    if (any && !signed_list)
        return "the revocation list in certificate_authority is not signed by its issuer";
    if (any && !current)
        return "the revocation list in certificate_authority has expired: fetch a new one";
    return NULL;
}

/* OpenSSL's chain ends at the first certificate that the file trusts, and its own check of the
 * lists would end there too. But the file may have that one's issuer, and a list that revokes it.
 */
static const char *check_chain(X509_STORE_CTX *file, STACK_OF(X509) * chain)
{
    const char *fault = NULL;

    for (int i = 0; i < sk_X509_num(chain) && fault == NULL; i++) {
        X509 *certificate = sk_X509_value(chain, i), *above = NULL;
        if (X509_self_signed(certificate, 0) == 1)
            break;
        if (i + 1 == sk_X509_num(chain) && i < MOST_ISSUERS &&
            X509_STORE_CTX_get1_issuer(&above, file, certificate) > 0 &&
            sk_X509_push(chain, above) <= 0) {
            X509_free(above);
            return UNCHECKED;
        }
        fault = check_lists(file, certificate, sk_X509_value(chain, i + 1), i == 0);
    }
    return fault;
}

static const char *check_revocation(const char *path, STACK_OF(X509) * chain)
{
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *file = X509_STORE_CTX_new();
    const char *fault = "certificate_authority can no longer be read";

    if (store != NULL && file != NULL && X509_STORE_load_file(store, path) &&
        X509_STORE_CTX_init(file, store, NULL, NULL))
        fault = check_chain(file, chain);
    X509_STORE_CTX_free(file);
    X509_STORE_free(store);
    return fault;
}

static const char *describe(int code)
{
    if (code == X509_V_ERR_INVALID_PURPOSE)
        return "its key usage, or its issuer's, is not for TLS";
    if (code == X509_V_ERR_HOSTNAME_MISMATCH)
        return "hostname mismatch: its subjectAltName lacks the party's name";
    return X509_verify_cert_error_string(code);
}

/* The name that a party's certificate must bear, or NULL. It may lie in `address`. */
static const char *name_of(vfl_address *address, const vfl_job_party *party)
{
    if (party->certificate_name != NULL)
        return party->certificate_name;
    if (party->address != NULL && vfl_address_parse(address, party->address))
        return address->host;
    return NULL;
}

bool vfl_certificate_names(const vfl_job_party *party, X509 *certificate)
{
    vfl_address address;
    const char *name = name_of(&address, party);

    return certificate != NULL && name != NULL &&
           (X509_check_ip_asc(certificate, name, 0) == 1 ||
            X509_check_host(certificate, name, 0, 0, NULL) == 1);
}

/* Either party may dial, so a certificate for a TLS server will do, and so will one for a client.
 */
const char *vfl_certificate_fault(X509_STORE *issuers, const vfl_job_party *party,
                                  X509 *certificate, STACK_OF(X509) * intermediates)
{
    vfl_address address;
    const claim claimed = {issuers, name_of(&address, party), certificate, intermediates};
    STACK_OF(X509) *chain = NULL;

    if (issuers == NULL || certificate == NULL || claimed.name == NULL || claimed.name[0] == '\0')
        return UNCHECKED;
    int code = verify(&chain, &claimed, X509_PURPOSE_SSL_SERVER);
    if (code == X509_V_ERR_INVALID_PURPOSE)
        code = verify(&chain, &claimed, X509_PURPOSE_SSL_CLIENT);
    /* In TLS 1.3 the key only ever signs. */
    if (code == X509_V_OK && (X509_get_key_usage(certificate) & KU_DIGITAL_SIGNATURE) == 0)
        code = X509_V_ERR_INVALID_PURPOSE;
    const char *fault =
        code == X509_V_OK ? check_revocation(party->certificate_authority, chain) : describe(code);
    sk_X509_pop_free(chain, X509_free);
    ERR_clear_error();
    return fault;
}
