/* The transport between ranks that are threads of one process. Nothing is encrypted, because
 * nothing leaves the process. */
#ifndef VFL_NET_MEMORY_H
#define VFL_NET_MEMORY_H

#include "fl/net/mailbox.h"

/* Link two mailboxes that share a lock. Neither may be freed while the other is in use. */
VFL_MUST_USE vfl_status vfl_memory_join(vfl_mailbox *a, vfl_mailbox *b, vfl_error *err);

#endif
