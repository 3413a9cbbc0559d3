/* What a rank shows of itself, and what it checks the others against. */
#ifndef VFL_NET_CREDENTIALS_H
#define VFL_NET_CREDENTIALS_H

#include "fl/net/identity.h"
#include "fl/net/rank.h"

#include <openssl/ssl.h>

typedef struct {
    const vfl_job *job;
    size_t rank;
    SSL_CTX *context;      /* TLS 1.3, with our certificate or a throwaway one */
    vfl_key_pair identity; /* zeros if we have none */
    X509_STORE **issuers;  /* by party; NULL for one that is not known by a certificate */
    bool standing;         /* we expect a call (call.h) on each connection */
} vfl_credentials;

/* Whether the job says how to recognise the parties. */
bool vfl_job_authenticates(const vfl_job *job);

/* Read this rank's keys, and the others' certificate authorities. Free them even if this fails; if
 * `context` is set then, they serve to show the others that our keys are at fault. */
VFL_MUST_USE vfl_status vfl_credentials_read(vfl_credentials *out, const vfl_job *job, size_t rank,
                                             vfl_notes *notes, vfl_error *err);
void vfl_credentials_free(vfl_credentials *credentials);

/* VFL_EPROTO, with the cause, unless the identity that a rank shows and the session's certificate
 * are those of its party. It must still prove that it holds the identity. */
VFL_MUST_USE vfl_status vfl_credentials_check(const vfl_credentials *credentials, size_t rank,
                                              const uint8_t identity[VFL_IDENTITY_BYTES], SSL *ssl,
                                              vfl_error *err);

/* The same for the certificate alone, which may be revoked while its session lasts. */
VFL_MUST_USE vfl_status vfl_credentials_check_certificate(const vfl_credentials *credentials,
                                                          size_t rank, SSL *ssl, vfl_error *err);

/* VFL_EINPUT, with the cause, if parties with this job would refuse our own certificate. */
VFL_MUST_USE vfl_status vfl_credentials_check_own(const vfl_credentials *credentials,
                                                  vfl_error *err);

#endif
