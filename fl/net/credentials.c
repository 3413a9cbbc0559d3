#include "fl/net/credentials.h"

#include "fl/net/certificate.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <string.h>
#include <strings.h>

#define READ_AHEAD (256 << 10)

static const char *openssl_cause(void)
{
    const unsigned long code = ERR_peek_error();
    const char *text =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    return text != NULL ? text : "it is not a PEM file of that kind";
}

bool vfl_job_authenticates(const vfl_job *job)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST]; /* the job's rules: all or none */

    return guest->identity != NULL || guest->certificate_authority != NULL;
}

/* Which authority applies is known only once the peer has named itself. */
static int check_later(X509_STORE_CTX *chain, void *unused)
{
    (void)chain;
    (void)unused;
    return 1;
}

static bool use_throwaway(SSL_CTX *context)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    X509 *certificate = X509_new();
    const bool ok = key != NULL && certificate != NULL && X509_set_pubkey(certificate, key) &&
                    X509_gmtime_adj(X509_getm_notBefore(certificate), 0) &&
                    X509_gmtime_adj(X509_getm_notAfter(certificate), 0) &&
                    X509_sign(certificate, key, NULL) &&
                    SSL_CTX_use_cert_and_key(context, certificate, key, NULL, 1);

    X509_free(certificate);
    EVP_PKEY_free(key);
    return ok;
}

static SSL_CTX *new_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());

    if (context == NULL || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_num_tickets(context, 0)) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_cert_verify_callback(context, check_later, NULL);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
    SSL_CTX_set_default_passwd_cb_userdata(context, ""); /* never ask at the terminal */
    return context;
}

static vfl_status use_certificate(SSL_CTX *context, const vfl_job_party *party, vfl_error *err)
{
    if (party->certificate == NULL || party->certificate_key == NULL)
        return vfl_fail(
            err, VFL_EINPUT,
            "%s is known by a certificate, so give it both certificate and certificate_key",
            party->name);
    if (!SSL_CTX_use_certificate_chain_file(context, party->certificate))
        return vfl_fail(err, VFL_EINPUT, "cannot read the certificate %s: %s", party->certificate,
                        openssl_cause());
    if (!SSL_CTX_use_PrivateKey_file(context, party->certificate_key, SSL_FILETYPE_PEM) ||
        !SSL_CTX_check_private_key(context))
        return vfl_fail(
            err, VFL_EINPUT,
            "cannot use %s as the key of %s: %s. It must be in PEM form, with no passphrase",
            party->certificate_key, party->certificate, openssl_cause());
    return VFL_OK;
}

static vfl_status read_identity(vfl_key_pair *out, const vfl_job_party *party, vfl_notes *notes,
                                vfl_error *err)
{
    if (party->identity_file == NULL)
        return vfl_fail(err, VFL_EINPUT, "the job pins identities, but gives %s no identity_file",
                        party->name);
    VFL_TRY(vfl_identity_read(out, party->identity_file, notes, err));
    if (!vfl_identity_is_pinned(party, out->public_key))
        return vfl_fail(err, VFL_EINPUT, "%s holds the identity %s, but the job pins %s for %s",
                        party->identity_file, vfl_identity_show(out->public_key).text,
                        party->identity, party->name);
    return VFL_OK;
}

static vfl_status read_issuers(X509_STORE **out, const vfl_job_party *party, vfl_error *err)
{
    if (party->certificate_name == NULL && party->address == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "give %s a certificate_name, the DNS name that its certificate must bear",
                        party->name);
    if ((*out = X509_STORE_new()) == NULL)
        return vfl_no_memory(err);
    /* Whatever the file holds is trusted, be it an intermediate or the party's own certificate. */
    X509_STORE_set_flags(*out, X509_V_FLAG_PARTIAL_CHAIN);
    if (!X509_STORE_load_file(*out, party->certificate_authority))
        return vfl_fail(err, VFL_EINPUT, "cannot read the certificate_authority %s: %s",
                        party->certificate_authority, openssl_cause());
    return VFL_OK;
}

vfl_status vfl_credentials_read(vfl_credentials *out, const vfl_job *job, size_t rank,
                                vfl_notes *notes, vfl_error *err)
{
    const vfl_job_party *us = &job->parties[vfl_rank_party(job, rank)];
    const bool certified =
        us->certificate_authority != NULL || us->certificate != NULL || us->certificate_key != NULL;

    *out = (vfl_credentials){.job = job, .rank = rank};
    if ((out->issuers = calloc(job->party_count, sizeof(X509_STORE *))) == NULL ||
        (out->context = new_context()) == NULL)
        return vfl_no_memory(err);
    vfl_status status = certified ? use_certificate(out->context, us, err) : VFL_OK;
    if ((!certified || status != VFL_OK) && !use_throwaway(out->context))
        status = vfl_fail(err, VFL_EIO, "OpenSSL cannot make a key: %s", openssl_cause());
    if (status == VFL_OK && us->identity != NULL)
        status = read_identity(&out->identity, us, notes, err);
    for (size_t party = vfl_rank_party(job, vfl_rank_first(job));
         party < job->party_count && status == VFL_OK; party++)
        if (job->parties[party].certificate_authority != NULL &&
            (&job->parties[party] != us || job->shards > 1))
            status = read_issuers(&out->issuers[party], &job->parties[party], err);
    return status;
}

void vfl_credentials_free(vfl_credentials *credentials)
{
    for (size_t party = 0; credentials->issuers != NULL && party < credentials->job->party_count;
         party++)
        X509_STORE_free(credentials->issuers[party]);
    free((void *)credentials->issuers);
    SSL_CTX_free(credentials->context);
    sodium_memzero(credentials, sizeof *credentials);
}

vfl_status vfl_credentials_check(const vfl_credentials *credentials, size_t rank,
                                 const uint8_t identity[VFL_IDENTITY_BYTES], SSL *ssl,
                                 vfl_error *err)
{
    const vfl_job *job = credentials->job;
    const vfl_job_party *party = &job->parties[vfl_rank_party(job, rank)];
    const bool shows_one = !sodium_is_zero(identity, VFL_IDENTITY_BYTES);

    if (party->identity != NULL && !shows_one)
        return vfl_fail(err, VFL_EPROTO,
                        "%s shows no identity: its job pins none, or it cannot read its key file",
                        party->name);
    if (party->identity != NULL && !vfl_identity_is_pinned(party, identity))
        return vfl_fail(err, VFL_EPROTO, "%s shows the identity %s, but the job here pins %s",
                        party->name, vfl_identity_show(identity).text, party->identity);
    return vfl_credentials_check_certificate(credentials, rank, ssl, err);
}

vfl_status vfl_credentials_check_certificate(const vfl_credentials *credentials, size_t rank,
                                             SSL *ssl, vfl_error *err)
{
    const vfl_job *job = credentials->job;
    const vfl_job_party *party = &job->parties[vfl_rank_party(job, rank)];

    if (party->certificate_authority == NULL)
        return VFL_OK;
    const char *fault =
        vfl_certificate_fault(credentials->issuers[vfl_rank_party(job, rank)], party,
                              SSL_get0_peer_certificate(ssl), SSL_get_peer_cert_chain(ssl));
    if (fault != NULL)
        return vfl_fail(err, VFL_EPROTO, "the certificate that %s shows is not accepted: %s",
                        party->name, fault);
    return VFL_OK;
}

vfl_status vfl_credentials_check_own(const vfl_credentials *credentials, vfl_error *err)
{
    const vfl_job_party *us =
        &credentials->job->parties[vfl_rank_party(credentials->job, credentials->rank)];
    STACK_OF(X509) *intermediates = NULL;
    X509_STORE *issuers = NULL;
    const char *fault = NULL;

    if (us->certificate_authority == NULL)
        return VFL_OK;
    const vfl_status status = read_issuers(&issuers, us, err);
    SSL_CTX_get0_chain_certs(credentials->context, &intermediates);
    if (status == VFL_OK)
        fault = vfl_certificate_fault(issuers, us, SSL_CTX_get0_certificate(credentials->context),
                                      intermediates);
    X509_STORE_free(issuers);
    if (fault != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the other parties would not accept the certificate %s: %s",
                        us->certificate, fault);
    return status;
}
