/* The table of a job's keys, and the reading of one value. For fl/job and its tests. */
#ifndef VFL_JOB_KEYS_H
#define VFL_JOB_KEYS_H

#include "fl/job/job.h"

/* The objects of a job file, as bits, because a key may belong in several. */
enum {
    VFL_IN_TOP = 1 << 0,
    VFL_IN_ARBITER = 1 << 1,
    VFL_IN_GUEST = 1 << 2,
    VFL_IN_HOST = 1 << 3,
    VFL_IN_MODEL = 1 << 4,
    VFL_IN_TRAIN = 1 << 5,
    VFL_IN_VALIDATION = 1 << 6,
    VFL_IN_CRYPTO = 1 << 7,
    VFL_IN_PRIVACY = 1 << 8,
    VFL_IN_SCORECARD = 1 << 9,
    VFL_IN_SERVE = 1 << 10,
    VFL_IN_DATA_PARTY = VFL_IN_GUEST | VFL_IN_HOST,
    VFL_IN_PARTY = VFL_IN_ARBITER | VFL_IN_DATA_PARTY,
};

/* Each type, with the C type that it is stored as. */
typedef enum {
    VFL_KEY_SECTION,  /* nothing: an object with keys of its own, or the list of hosts */
    VFL_KEY_FLAG,     /* bool */
    VFL_KEY_NUMBER,   /* double */
    VFL_KEY_COUNT,    /* size_t */
    VFL_KEY_BITS,     /* unsigned: one of `choices` */
    VFL_KEY_ENUM,     /* an enum: the position in `choices` */
    VFL_KEY_SWITCH,   /* bool: whether it is the second of two `choices` */
    VFL_KEY_WORD,     /* const char *: one of `choices` */
    VFL_KEY_TEXT,     /* const char * */
    VFL_KEY_INPUT,    /* const char *: a path that starts at the job file's folder */
    VFL_KEY_IDENTITY, /* const char *: a public key, in hexadecimal */
    VFL_KEY_NAMES,    /* vfl_names */
    VFL_KEY_NUMBERS,  /* vfl_numbers */
    VFL_KEY_PENALTY,  /* double: a number, VFL_L2_AUTO or VFL_L2_DEFAULT */
    VFL_KEY_DATE,     /* const char * */
    VFL_KEY_MATCH,    /* vfl_match_keys */
    /* vfl_by_column: an object with a value for each column, or one value for all. */
    VFL_KEY_COLUMN_BINS, /* a count, or a list of cuts */
    VFL_KEY_COLUMN_NUMBERS,
    VFL_KEY_COLUMN_TEXT, /* one of `choices`, if there are any */
} vfl_key_type;

typedef struct {
    const char *name;
    unsigned in; /* the objects that may hold it */
    vfl_key_type type;
    size_t offset; /* in vfl_job_party under VFL_IN_PARTY, and in vfl_job otherwise */
    size_t given;  /* unless 0, the offset of a bool that says whether the job gives the key */
    const char *fallback; /* the default, as --set would spell it; NULL for zero */
    double unset;         /* what a number without a default is */
    double least, most;
    const char *const *choices; /* ends with NULL */
    unsigned opens;             /* of a section: its own bit */
    bool agreed;                /* the parties must give it the same value */
    bool scoring;               /* and must do so for predict too */
    bool if_used; /* it is listed among the agreed ones only when it is not at its default */
} vfl_key;

extern const vfl_key vfl_keys[];
extern const size_t vfl_key_count;

/* The key called `name` in the object `in`, or NULL. */
const vfl_key *vfl_key_find(unsigned in, const char *name);

/* The key with its section, as "model.l2" or "hosts[].data". A key of several objects is put in the
 * one that `preferred` names, if it belongs there. */
const char *vfl_key_path(vfl_arena *arena, const vfl_key *key, unsigned preferred);

/* The path of the known key that is spelt most like `name`, which was found in the object `in`. */
const char *vfl_key_nearest(vfl_arena *arena, unsigned in, const char *name);

/* What `text` means for this key: JSON if it parses as the key's type, and a string otherwise.
 * The caller deletes it. NULL when memory runs out. */
cJSON *vfl_key_parse(const vfl_key *key, const char *text);

/* Store a value in `object`; a NULL or null value stores the default. `folder` is put before a
 * relative input path. A refusal reads on from the key's name, as in "must be a number". */
VFL_MUST_USE vfl_status vfl_key_store(const vfl_key *key, void *object, vfl_arena *arena,
                                      const cJSON *value, const char *folder, vfl_error *err);

/* The stored value of an agreed key, as text that is the same for equal values. */
const char *vfl_key_show(const vfl_key *key, const void *object, vfl_arena *arena);

#endif
