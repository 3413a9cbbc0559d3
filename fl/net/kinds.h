/* The table of messages: every kind that may travel, who may send it to whom, in what form, and
 * what its receiver learns. The transport refuses anything else. The audit log names these kinds,
 * a report's page for the reviewer quotes their rows, and a test holds docs/messages.md to them. */
#ifndef VFL_NET_KINDS_H
#define VFL_NET_KINDS_H

#include "fl/job/job.h"

#define VFL_MAX_MESSAGE_KINDS 160

typedef enum {
    VFL_FORM_PLAIN,     /* the receiver can read it */
    VFL_FORM_RANDOM,    /* it depends on nobody's data */
    VFL_FORM_BLINDED,   /* hashes, under a secret exponent */
    VFL_FORM_MASKED,    /* numbers under a mask, or shares of them */
    VFL_FORM_ENCRYPTED, /* ciphertexts */
    VFL_FORM_OBLIVIOUS, /* part of an oblivious transfer */
} vfl_message_form;

typedef struct {
    const char *name;
    unsigned senders, receivers; /* sets of roles */
    vfl_message_form form;
    /* Whether received items are well formed. NULL if only the receiver's own code can tell. */
    bool (*check)(const vfl_job *job, const void *items, size_t count, size_t size);
    const char *discloses; /* one sentence */
} vfl_message_kind;

extern const vfl_message_kind vfl_message_kinds[];
extern const size_t vfl_message_kind_count;

/* The row for a message from one party to another, or between two shards if the parties are the
 * same. VFL_EPROTO if the table has no such row, or does not let it go that way. */
VFL_MUST_USE vfl_status vfl_message_kind_find(const vfl_message_kind **out, const vfl_job *job,
                                              const char *name, size_t from, size_t to,
                                              vfl_error *err);

/* The form's name in the report and in the manual. */
const char *vfl_message_form_name(vfl_message_form form);

typedef struct {
    uint64_t messages, bytes; /* the bytes are the items', without frames */
} vfl_message_count;

/* What one rank has traded, by the other party and the kind's place in the table. */
typedef struct {
    vfl_message_count sent[VFL_FIRST_HOST + VFL_MAX_HOSTS][VFL_MAX_MESSAGE_KINDS];
    vfl_message_count received[VFL_FIRST_HOST + VFL_MAX_HOSTS][VFL_MAX_MESSAGE_KINDS];
} vfl_traffic;

#endif
