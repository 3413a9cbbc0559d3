/* A job file, validated and with its defaults filled in. docs/job-file.md describes each key. */
#ifndef VFL_JOB_JOB_H
#define VFL_JOB_JOB_H

#include "core/encode/encoder.h"
#include "core/family/family.h"
#include "core/link/link.h"
#include "core/solver/minibatch.h"

/* Parties are numbered so: the arbiter, the guest, then the hosts in the job's order. */
enum {
    VFL_ARBITER = 0,
    VFL_GUEST = 1,
    VFL_FIRST_HOST = 2,
};

#define VFL_MAX_REASONS 8
#define VFL_MAX_NAME 64       /* bytes in a party's name */
#define VFL_IDENTITY_BYTES 32 /* in a public identity, which a job gives in hexadecimal */

/* What the guest may learn of a host's columns. Each level includes those before it. */
typedef enum {
    VFL_DISCLOSE_NOTHING, /* sums in the host's secret basis */
    VFL_DISCLOSE_SUMS,    /* sums by numbered column and bin */
    VFL_DISCLOSE_MODEL,   /* also the names, cuts, levels and scales */
} vfl_disclosure;

/* Paths are ready to open. A party's copy of the job may leave out the other parties' paths, so
 * whoever opens one checks that it is not NULL, with vfl_job_need_data. */
typedef struct {
    const char *name; /* "arbiter", "guest", or the host's: safe as a folder name */
    const char *data, *validation;
    vfl_table_options table;
    vfl_encoder_options encoding;

    /* The guest's. */
    const char *event;
    size_t reasons;
    double event_rate; /* 0 for the training rows' own */
    bool proportions;
    bool guest_only;  /* "unmatched": "guest_only" */
    bool share_model; /* as the job gives it; vfl_job.share_model has the default filled in */

    /* A host's. */
    bool allow_scoring; /* true for the others */
    bool logged;        /* "lookups": "logged" */
    bool disclose_reasons, disclose_columns;
    double score_rounding; /* negative leaves it to the model */
    size_t max_scores;     /* a day; 0 leaves it to the policy */
    size_t min_rows;       /* the fewest people in a join that it accepts */
    size_t max_passes;     /* the most sums that it opens in a run */
    vfl_disclosure disclose;

    /* Which keys the job gives, of those whose defaults depend on vfl_job.one_machine. */
    struct {
        bool share_model, disclose, min_rows, max_passes;
    } given;

    const char *identity; /* the party's pinned public key, or NULL */
    const char *identity_file;
    const char *address, *listen; /* "HOST:PORT": where the others reach it, and where it binds */
    const char *certificate, *certificate_key; /* PEM files, which the party alone reads */
    /* What the others check its certificate against: a PEM file of issuers, and a DNS name. */
    const char *certificate_authority, *certificate_name;
} vfl_job_party;

/* What model.l2 is when it is no number. */
#define VFL_L2_DEFAULT (-1.0)
#define VFL_L2_AUTO (-2.0)

typedef enum {
    VFL_SOLVER_LBFGS,
    VFL_SOLVER_DIRECT, /* gaussian, by the normal equations */
    VFL_SOLVER_MINIBATCH,
} vfl_solver_kind;

/* What travels encrypted; docs/protocol.md compares the two. */
typedef enum {
    VFL_LAYOUT_AUTO,
    VFL_LAYOUT_FEATURES,  /* each party's columns, once */
    VFL_LAYOUT_RESIDUALS, /* the residuals, in every pass */
} vfl_layout_kind;

/* What encrypts the products over all the rows; see docs/lattice.md. */
typedef enum {
    VFL_CIPHER_PAILLIER,
    VFL_CIPHER_LATTICE,
} vfl_cipher_kind;

typedef struct {
    vfl_arena arena; /* owns everything below */
    size_t party_count;
    vfl_job_party *parties;
    struct {
        vfl_family_kind family;
        double l2, l1;
        double power, theta;
        double max_vif; /* 0 drops no column */
        bool taylor;    /* "sigmoid": "taylor" */
        bool balanced;  /* "class_weight": "balanced" */
        bool standard_errors, robust;
    } model;
    struct {
        vfl_solver_kind solver;
        vfl_minibatch_rule rule; /* of VFL_SOLVER_MINIBATCH */
        const char *solver_name;
        size_t max_passes, batch_size;
        bool passes_given;
        double max_score, learning_rate;
        size_t seed;            /* public: deals the rows into batches, folds and the holdout */
        const char *warm_start; /* an earlier run's output folder, or NULL */
    } train;
    struct {
        double fraction;    /* held out; 0 for none */
        const char *after;  /* a date: later rows are held out; or NULL */
        size_t folds;       /* 0 for no cross-validation */
        vfl_numbers l2, l1; /* the penalties to try; an empty list means the model's own */
    } validation;
    struct {
        bool warn;             /* "policy": "warn" */
        double epsilon, delta; /* of the labels; an epsilon of 0 adds no noise */
    } privacy;
    struct {
        bool wanted;
        double points, odds, pdo;
    } scorecard;
    unsigned key_bits;
    vfl_layout_kind layout;
    vfl_cipher_kind cipher;
    bool two_party; /* "protocol": "two_party": party VFL_ARBITER keeps its number, but is absent */
    bool same_order; /* "align": "same_order" */
    vfl_device_kind device;
    size_t shards;     /* ranks in each party */
    double timeout;    /* seconds of silence after which a peer counts as frozen */
    double wait;       /* seconds for which a party waits for the others to start, or to return */
    const char *proxy; /* NULL leaves it to the environment */
    const char *output;
    const char *state; /* the folder of state.db; NULL if unset and the user has no home */
    bool one_machine;  /* one command runs every party here, so one person has all the files */
    bool share_model;  /* the guest gives each host its coefficients */
    const char *predictions; /* where predict writes; NULL for the guest's folder */
    bool allow_unconverged;
    bool audit;
    bool fallback;          /* "serve.fallback": "guest_only" */
    const char *http;       /* --http, or NULL */
    const char *token_file; /* these three are for that server */
    const char *http_certificate, *http_key;
    const char *served_run; /* serve.run; NULL for the latest */
    const char *decisions;  /* serve.decisions, or NULL */
    const char *text;       /* the job file, as compact JSON */
    vfl_names settings;     /* each --set */
    bool resume;            /* --resume */
    bool one_party;         /* --party was given */
    size_t party;           /* the party that it names */
    bool serving;           /* see vfl_job_for_serving */
    /* At a standing party, which makes a job of each call: its policy's name for the guest, and the
     * most runs that the guest may have in 30 days. The name is NULL elsewhere. */
    const char *guest_name;
    size_t max_runs;
    /* "key=value", in a fixed order, for every setting on which the parties must agree. */
    vfl_names agreed;
    vfl_names agreed_for_scoring; /* those of them that predict uses */
    /* The command's arguments, to hand to the processes that it starts. A job that came through a
     * pipe stands here as its text. */
    vfl_names arguments;
} vfl_job;

/* Read the job that a command's arguments name: JOB.json [--set KEY=VALUE]... [--resume]
 * [--party NAME]. `arguments` holds those alone. The JSON itself may stand for JOB.json.
 * A bad job is VFL_EINPUT, and names the key. */
VFL_MUST_USE vfl_status vfl_job_from_arguments(vfl_job **out, vfl_names arguments, vfl_error *err);
void vfl_job_free(vfl_job *job); /* accepts NULL */

/* A copy whose own fields and parties may be changed. The original must outlive it. NULL when
 * memory runs out. */
vfl_job *vfl_job_copy(const vfl_job *job);

/* Make it the job of `vfl serve`: no arbiter, no shards, and hosts that speak to the guest alone.
 */
void vfl_job_for_serving(vfl_job *job);

/* Set job->one_machine, and the defaults that depend on it. Reading a job does so, taking every
 * run without --party for one on one machine. Whoever knows better calls this again. */
void vfl_job_place(vfl_job *job, bool one_machine);

/* Whether a figure over a few people would tell the guest scores that it may not have. On one
 * machine that is so only if a host turns allow_scoring off. */
bool vfl_job_hides_scores(const vfl_job *job);

/* What a party tells the others of its own settings, which their copies of the job may lack. Each
 * but the counts and `disclose` is 0 or 1. */
typedef struct {
    uint8_t warns; /* its policy */
    uint8_t one_machine;
    uint8_t binned, auto_bins, monotone, woe, min_iv, validation_file, id_parts;
    uint8_t weighted, noisy, reasons;                   /* the guest's */
    uint8_t logged, disclose_reasons, disclose_columns; /* a host's */
    uint8_t share_model;                                /* the guest's */
    uint8_t disclose;                                   /* a host's: a vfl_disclosure */
    /* The entries of `match`, with the vfl_match_kind and the vfl_digest_kind of each. */
    uint8_t match_keys, match_kinds[VFL_MAX_MATCH_KEYS], match_digests[VFL_MAX_MATCH_KEYS];
    uint8_t file_size; /* the guest's, as vfl_file_size_class gives it */
} vfl_party_options;

vfl_party_options vfl_job_party_options(const vfl_job *job, size_t party);

/* Whether every option that a peer sent is in its range. */
bool vfl_party_options_is_valid(vfl_party_options party_options);

/* The family, with its parameter. */
vfl_distribution vfl_job_distribution(const vfl_job *job);

/* VFL_EINPUT, naming the key, if this copy of the job gives no data file for the party. */
VFL_MUST_USE vfl_status vfl_job_need_data(const vfl_job *job, size_t party, vfl_error *err);

#endif
