#include "fl/cli/check_keys.h"

#include "fl/net/credentials.h"

#include <openssl/pem.h>
#include <stdio.h>

static bool has_channel_keys(const vfl_job_party *party)
{
    return party->identity_file != NULL || party->certificate != NULL ||
           party->certificate_key != NULL;
}

bool vfl_check_has_keys(const vfl_job *job, size_t party)
{
    return has_channel_keys(&job->parties[party]) ||
           (party == VFL_GUEST && job->http_certificate != NULL);
}

typedef struct {
    char text[32];
} shown_time;

static shown_time show_time(const ASN1_TIME *time)
{
    shown_time shown = {""};
    struct tm parts;

    if (ASN1_TIME_to_tm(time, &parts))
        strftime(shown.text, sizeof shown.text, "%Y-%m-%d %H:%M UTC", &parts);
    return shown;
}

static bool is_current(const X509 *certificate)
{
    return X509_cmp_timeframe(NULL, X509_get0_notBefore(certificate),
                              X509_get0_notAfter(certificate)) == 0;
}

/* Of the first certificate in a PEM file, which is the holder's own. */
static vfl_status check_dates(const char *path, vfl_error *err)
{
    BIO *file = BIO_new_file(path, "r");
    X509 *certificate = file != NULL ? PEM_read_bio_X509_AUX(file, NULL, NULL, "") : NULL;
    vfl_status status = VFL_OK;

    BIO_free(file);
    if (certificate == NULL)
        return vfl_fail(err, VFL_EINPUT, "cannot read a PEM certificate from %s", path);
    const shown_time start = show_time(X509_get0_notBefore(certificate));
    const shown_time end = show_time(X509_get0_notAfter(certificate));
    if (is_current(certificate))
        printf("  the certificate %s is valid until %s\n", path, end.text);
    else if (X509_cmp_current_time(X509_get0_notAfter(certificate)) < 0)
        status = vfl_fail(err, VFL_EINPUT, "the certificate %s expired on %s", path, end.text);
    else
        status =
            vfl_fail(err, VFL_EINPUT, "the certificate %s is not valid until %s", path, start.text);
    X509_free(certificate);
    return status;
}

/* A file of issuers may keep old ones beside their successors. */
static vfl_status check_issuers(X509_STORE *issuers, const vfl_job_party *party, vfl_error *err)
{
    STACK_OF(X509) *certificates = X509_STORE_get1_all_certs(issuers);
    bool any = false;

    for (int i = 0; i < sk_X509_num(certificates); i++)
        any |= is_current(sk_X509_value(certificates, i));
    sk_X509_pop_free(certificates, X509_free);
    if (!any)
        return vfl_fail(err, VFL_EINPUT,
                        "every certificate in %s, the certificate_authority of %s, has expired or "
                        "is not yet valid",
                        party->certificate_authority, party->name);
    return VFL_OK;
}

static vfl_status check_channel_keys(const vfl_job *job, size_t party, vfl_error *err)
{
    const vfl_job_party *own = &job->parties[party];
    vfl_notes notes = {.speaker = own->name};
    vfl_credentials credentials;
    vfl_status status = vfl_credentials_read(&credentials, job, party * job->shards, &notes, err);

    if (status == VFL_OK && own->identity != NULL)
        printf("  %s holds the identity that the job pins\n", own->identity_file);
    if (status == VFL_OK && own->certificate != NULL)
        status = check_dates(own->certificate, err);
    for (size_t other = 0; other < job->party_count && status == VFL_OK; other++)
        if (credentials.issuers[other] != NULL)
            status = check_issuers(credentials.issuers[other], &job->parties[other], err);
    if (status == VFL_OK)
        status = vfl_credentials_check_own(&credentials, err);
    vfl_credentials_free(&credentials);
    vfl_notes_free(&notes);
    return status;
}

vfl_status vfl_check_keys(const vfl_job *job, size_t party, vfl_error *err)
{
    printf("%s: keys\n", job->parties[party].name);
    if (has_channel_keys(&job->parties[party]))
        VFL_TRY(check_channel_keys(job, party, err));
    if (party == VFL_GUEST && job->http_certificate != NULL)
        VFL_TRY(check_dates(job->http_certificate, err));
    return VFL_OK;
}
