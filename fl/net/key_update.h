/* One key may protect only so many TLS records: 2^24.5 under AES-GCM (RFC 8446, 5.5). OpenSSL
 * leaves it to its caller to change the key in time. Each end does so for what it sends. */
#ifndef VFL_NET_KEY_UPDATE_H
#define VFL_NET_KEY_UPDATE_H

#include <openssl/ssl.h>

#define VFL_RECORDS_A_KEY ((size_t)1 << 18) /* 4 GiB at the most */

/* SSL_write_ex on a session whose socket does not block, under a new key if one is due. It gives
 * SSL_ERROR_NONE, or what SSL_get_error would. It keeps its count in the session's app data. */
int vfl_tls_write(SSL *ssl, const void *bytes, size_t length, size_t *written);

#endif
