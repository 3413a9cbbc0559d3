/* Whether a certificate is a party's, by RFC 5280 and RFC 9525. */
#ifndef VFL_NET_CERTIFICATE_H
#define VFL_NET_CERTIFICATE_H

#include "fl/job/job.h"

#include <openssl/x509.h>

/* NULL if the certificate is the party's, or else what is wrong with it. It must come from one of
 * `issuers`, bear the party's name, be meant for TLS, and be on no revocation list in the party's
 * certificate_authority. That file is read again each time, so a new list needs no restart. */
const char *vfl_certificate_fault(X509_STORE *issuers, const vfl_job_party *party,
                                  X509 *certificate, STACK_OF(X509) * intermediates);

/* Whether it has the party's name anywhere. That proves nothing, but shows whose it is meant to be.
 */
bool vfl_certificate_names(const vfl_job_party *party, X509 *certificate);

#endif
