#include "fl/net/kinds.h"

#include <math.h>
#include <string.h>

/* Roles. SHARD is another rank of the same party. */
enum {
    ARBITER = 1,
    GUEST = 2,
    HOST = 4,
    SHARD = 8,
    DATA = GUEST | HOST,
    ALL = ARBITER | GUEST | HOST,
};

#define POINT_BYTES 32

static bool are_points(const vfl_job *job, const void *items, size_t count, size_t size)
{
    (void)job, (void)items, (void)count;
    return size == POINT_BYTES;
}

static bool are_ciphertexts(const vfl_job *job, const void *items, size_t count, size_t size)
{
    (void)items, (void)count;
    return size == 2 * job->key_bits / 8;
}

static bool are_finite(const vfl_job *job, const void *items, size_t count, size_t size)
{
    const double *numbers = items;
    bool finite = size == sizeof *numbers;

    (void)job;
    for (size_t i = 0; i < count && finite; i++)
        finite = isfinite(numbers[i]);
    return finite;
}

const vfl_message_kind vfl_message_kinds[] = {
    /* Starting and ending a run. */
    {"hello", ALL | SHARD, ALL | SHARD, VFL_FORM_PLAIN, NULL,
     "The release of vfl, and the version of its protocol."},
    {"settings", ALL | SHARD, ALL | SHARD, VFL_FORM_PLAIN, NULL,
     "The settings on which the parties must agree."},
    {"stance", ALL, ALL, VFL_FORM_PLAIN, NULL,
     "The sender's policy and consents, and which options it uses."},
    {"run-id", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL, "The name of the run."},
    {"row-counts", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL,
     "How many rows and columns the guest's file has."},
    {"checkpoints", DATA, ALL, VFL_FORM_PLAIN, NULL,
     "Which run can be resumed, and after how many passes."},
    {"ready", ALL, ALL, VFL_FORM_PLAIN, NULL,
     "That the sender has got this far, and how many bytes it has sent."},
    {"goodbye", ALL | SHARD, ALL | SHARD, VFL_FORM_PLAIN, NULL, "That the sender has finished."},
    {"mask-seed", GUEST, HOST, VFL_FORM_RANDOM, NULL,
     "The seed of the masks that hide numbers from the arbiter."},
    {"share-seed", ARBITER, HOST, VFL_FORM_RANDOM, NULL,
     "The seed of that host's shares, or of the masks with which hosts hide their scores in a "
     "sum."},
    {"public-key", ALL, DATA, VFL_FORM_RANDOM, NULL, "A Paillier key that was made for this run."},
    {"shard-task", SHARD, SHARD, VFL_FORM_PLAIN, NULL,
     "A party's own work, which stays within it."},
    {"shard-data", SHARD, SHARD, VFL_FORM_PLAIN, NULL,
     "A party's own numbers, which stay within it."},

    /* Matching. */
    {"key-count", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "How many ids the guest would put in a coded table, or 0 to match on the curve."},
    {"coded-table", GUEST, HOST, VFL_FORM_OBLIVIOUS, NULL, "Nothing: it hides the guest's ids."},
    {"table-challenge", HOST, GUEST, VFL_FORM_RANDOM, NULL,
     "Which rows of the coded table to add up."},
    {"table-sums", GUEST, HOST, VFL_FORM_MASKED, NULL, "That the coded table is well formed."},
    {"blinded-ids", GUEST, HOST, VFL_FORM_BLINDED, are_points,
     "How many ids the sender has, or looks up."},
    {"reblinded-ids", HOST, GUEST, VFL_FORM_BLINDED, NULL,
     "Which of the guest's ids the host holds."},
    {"tag-count", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "How many rows the host has, and the length of its ids that start with 0."},
    {"host-tags", HOST, GUEST, VFL_FORM_BLINDED, NULL,
     "A tag for each of the host's rows, which the guest can know only for its own ids."},
    {"best-claims", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "Which of the guest's rows join the same row of the host's."},
    {"common-ids", GUEST, HOST, VFL_FORM_PLAIN, NULL, "Which of the host's ids every party holds."},
    {"table-ticket", DATA, DATA, VFL_FORM_RANDOM, NULL,
     "Which sealed table the guest has kept, or may keep."},
    {"id-salt", GUEST, HOST, VFL_FORM_RANDOM, NULL, "The salt for a hash of the common ids."},
    {"id-digest", DATA, DATA, VFL_FORM_PLAIN, NULL,
     "One hash of all the common ids, in their order."},

    /* What the guest asks for, and what a host says of its columns. */
    {"request", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL,
     "The next step of the fit, with its sizes, and a link's range and precision."},
    {"rows", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "Which common rows a fit may use, and which are one person's."},
    {"exposure", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The counts that the guest's guards need, and whether the host pooled any levels."},
    {"consent", GUEST, HOST, VFL_FORM_PLAIN, NULL, "That the guest's guards let the job run."},
    {"column-outline", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The number of columns, the basis's gain to a power of two, and a keyed hash of the rows."},
    {"flat-directions", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "A few directions, in a wide host's secret basis, along which its columns vary little."},
    {"column-kinds", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "For each numbered column, its monotone sign, and whether it is one of several bins or "
     "levels."},
    {"gram", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "How the host's numbered columns correlate, and under share_model their means."},
    {"row-lanes", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The size of each numbered column, and the mean of a sparse one."},
    {"row-lengths", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The number of columns, whether all are bins or levels, and coarse bounds on the lengths "
     "of the rows."},
    {"column-counts", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL,
     "How many columns each party has, and whether a host's are all bins or levels."},
    {"row-width", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "How many ciphertexts each party's row takes."},
    {"freedom", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "The host's effective number of coefficients at each penalty."},
    {"sample-verdict", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "Whether the host's columns vary in a sample as they do in all the rows."},
    {"start-size", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "How many coefficients an earlier model has for this host."},
    {"start-shares", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "The guest learns the earlier model in the host's new basis."},

    /* Weights, bins and label noise. */
    {"survey-outline", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The host's min_iv and min_bin_share; under label_epsilon, how far one person can move how "
     "many of its sums, and a keyed hash of its rows."},
    {"bin-outline", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "Which numbered bins make up each column of a host that discloses sums, and its trend."},
    {"noise-rows", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "Where the host's part of the label noise starts, but none of the noise."},
    {"weights", GUEST, HOST, VFL_FORM_PLAIN, are_finite,
     "The rows' weights, only when one person runs every party."},
    {"encrypted-labels", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: each row's weight and label are under the guest's key."},
    {"encrypted-counts", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "The guest learns the rows and the events in each bin of a host that discloses sums."},
    {"bin-counts", GUEST, HOST, VFL_FORM_PLAIN, are_finite,
     "The events in the host's bins, only when one person runs every party."},
    {"dropped-columns", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "Which of the host's columns say too little of the label, only if the model is shared."},

    /* Scores. */
    {"masked-rows", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "Nothing: the host's rows are under a mask that the guest lacks."},
    {"masked-coefficients", GUEST, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the coefficients are under a fresh mask."},
    {"masked-scores", HOST, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the host's part of each score is under a fresh mask."},
    {"encrypted-coefficients", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the coefficients are under the guest's key."},
    {"encrypted-scores", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the guest decrypts the scores under a fresh mask."},
    {"blinded-hashes", ALL, ALL, VFL_FORM_BLINDED, are_points,
     "The guest learns whether every score lies within a range."},

    /* The link. */
    {"series", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "The Fourier series for the range and precision of the request."},
    {"table-plan", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL,
     "The sizes of the table for the range and precision of the request."},
    {"masked-angles", GUEST, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the guest's share of each score is under a fresh mask."},
    {"masked-factors", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the numbers to multiply are under fresh masks."},
    {"remainders", ARBITER, GUEST, VFL_FORM_MASKED, NULL,
     "Nothing: they are results less the hosts' random shares."},
    {"base-offer", ALL, ALL, VFL_FORM_RANDOM, NULL,
     "The first step in setting up oblivious transfers."},
    {"base-reply", ALL, ALL, VFL_FORM_RANDOM, NULL,
     "The second step in setting up oblivious transfers."},
    {"base-trees", ALL, ALL, VFL_FORM_RANDOM, NULL,
     "The last step in setting up oblivious transfers."},
    {"transfer-request", ALL, ALL, VFL_FORM_OBLIVIOUS, NULL,
     "Nothing: it hides what the sender chooses."},
    {"transfer-answer", ALL, ALL, VFL_FORM_OBLIVIOUS, NULL,
     "Nothing: the receiver can open only a random share."},
    {"transfer-flips", ARBITER | HOST, GUEST, VFL_FORM_OBLIVIOUS, NULL,
     "Nothing: the sender's choices are hidden by coins."},

    /* Sums. */
    {"device-speed", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "How fast the host's GPU or processors should be."},
    {"link-probe", DATA, DATA, VFL_FORM_PLAIN, NULL, "How fast the network is."},
    {"layout", GUEST, ARBITER | HOST, VFL_FORM_PLAIN, NULL,
     "Whether features or residuals will travel encrypted, and how scores will be shared."},
    {"encrypted-rows", DATA, DATA, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the rows are under the sender's key."},
    {"encrypted-shares", DATA, DATA, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the sender's shares are under the arbiter's key, or else its own."},
    {"encrypted-residuals", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the residuals are under the arbiter's key."},
    {"encrypted-sums", HOST, DATA, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the sums are under a key that the receiver lacks."},
    {"encrypted-gradient", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "The guest learns the sums over its own columns."},
    {"masked-sums", DATA, ALL, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the receiver decrypts the sums under a fresh mask."},
    {"decrypted-sums", ALL, DATA, VFL_FORM_MASKED, NULL,
     "The receiver takes off its mask, and learns the sums that it asked for."},
    {"sum-shares", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "The guest takes the host's mask off the sums over its columns."},
    {"lattice-key", DATA, DATA, VFL_FORM_RANDOM, NULL, "A lattice key that was made for this run."},
    {"lattice-vectors", DATA, DATA, VFL_FORM_ENCRYPTED, NULL,
     "Nothing: the coefficients or shares are under the sender's lattice key."},
    {"lattice-products", DATA, DATA, VFL_FORM_ENCRYPTED, NULL,
     "Nothing: the receiver decrypts the products under fresh masks, which flood their noise."},
    {"lattice-shares", ARBITER | HOST, ARBITER | GUEST, VFL_FORM_MASKED, NULL,
     "The guest adds its own shares, and learns the sums that it asked for."},
    {"penalty-shares", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "Nothing: another host keeps a share of the same numbers."},
    {"loss-shares", ARBITER | HOST, ARBITER | GUEST, VFL_FORM_MASKED, NULL,
     "The guest learns the loss, summed over the rows, or over each month or block of people."},
    {"row-losses", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the shares of the rows' losses are under fresh masks."},

    /* Curvature and standard errors. */
    {"masked-columns", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the columns are under fresh masks."},
    {"masked-variances", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the shares of the rows' variances are under fresh masks."},
    {"masked-products", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the terms that cancel other masks are masked themselves."},
    {"masked-clusters", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "Nothing: the shares of each person's gradient are under fresh masks."},
    {"hessian-shares", ALL, ARBITER | GUEST, VFL_FORM_MASKED, NULL,
     "The guest learns the Hessian if every host discloses sums; otherwise the arbiter does, in "
     "secret bases."},
    {"hessian-scale", GUEST, ARBITER, VFL_FORM_PLAIN, are_finite,
     "The number by which the guest scales the Hessian."},
    {"hessian-rank", ARBITER, GUEST, VFL_FORM_PLAIN, NULL, "The rank of the Hessian."},
    {"null-direction", ARBITER, GUEST, VFL_FORM_PLAIN, are_finite,
     "The Hessian's least curvature, and a direction in which it has none."},
    {"hidden-gradient", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "The gradient, in the parties' secret bases."},
    {"newton-step", ARBITER, GUEST, VFL_FORM_PLAIN, are_finite,
     "Newton's step, in the parties' secret bases."},
    {"hidden-centring", DATA, ARBITER, VFL_FORM_PLAIN, NULL,
     "The means of the sender's columns, in its secret basis."},
    {"intercept-variance", ARBITER, GUEST, VFL_FORM_PLAIN, NULL, "The variance of the intercept."},
    {"singular", ARBITER | GUEST, DATA, VFL_FORM_PLAIN, NULL,
     "Whether the Hessian is singular, for a party that gets standard errors."},
    {"encrypted-clusters", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the shares of each person's gradient are under the guest's key."},
    {"masked-hessian", DATA, DATA, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the receiver decrypts a share of the Hessian."},
    {"encrypted-hessian", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the guest's share of the Hessian is under its own key."},
    {"rotated-hessian", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "The guest learns the Hessian's eigenvalues, and with standard errors the intercept's "
     "variance."},
    {"encrypted-slope", GUEST, HOST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the gradient is under the guest's key."},
    {"encrypted-step", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "The guest learns Newton's step, in the host's secret basis."},
    {"encrypted-inverse", ARBITER | GUEST, DATA, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "Nothing: the inverse of the Hessian is under the sender's key."},
    {"encrypted-variances", HOST, GUEST, VFL_FORM_ENCRYPTED, are_ciphertexts,
     "The guest learns the variances of its own coefficients."},

    /* Metrics. */
    {"list-outline", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "The numbers of classes, months and unmatched rows, the label's scale, and each band's least "
     "share."},
    {"shuffled-scores", DATA, ARBITER, VFL_FORM_MASKED, NULL,
     "The arbiter learns the summed scores, without ids and in an order that it does not know."},
    {"shuffled-labels", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "The labels in that order, with amounts blurred to three bits."},
    {"shuffled-weights", GUEST, ARBITER, VFL_FORM_PLAIN, NULL, "The weights in that order."},
    {"shuffled-months", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "A number for each held-out row's month, in that order."},
    {"shuffled-segments", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "A number for each held-out row's level in each column of segments, in that order."},
    {"shuffled-baseline", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "Each held-out row's influence on the AUCs of the guest's own model and of its best "
     "challenger, in that order."},
    {"shuffled-people", GUEST, ARBITER, VFL_FORM_PLAIN, NULL,
     "Which held-out rows of the shuffled list are one person's."},
    {"metrics", ARBITER, GUEST, VFL_FORM_PLAIN, NULL,
     "The metrics, whose bands are each of at least 20 people."},
    {"shuffled-levels", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "The guest learns the coarse scores of each crowd of at least 20 people, but not whose they "
     "are."},
    {"gain-squares", HOST, GUEST, VFL_FORM_MASKED, NULL,
     "The guest learns the variances of the gains over its own model and over its best "
     "challenger."},

    /* The model. */
    {"shared-model", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "The host's own coefficients and standard errors, the penalties, and warnings about its "
     "columns."},
    {"classes", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "The names of the classes, with a shared model."},
    {"preprocessing", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The names, cuts, levels and scales of the columns of a host that discloses its model."},
    {"column-names", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "The names of the columns that the host has chosen to disclose."},

    /* Scoring. */
    {"outcomes", GUEST, HOST, VFL_FORM_PLAIN, NULL, "How many scores the model gives for a row."},
    {"blur", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "The host's number of columns, and its score_rounding."},
    {"query", GUEST, HOST, VFL_FORM_PLAIN, NULL, "How many ids are looked up."},
    {"ids", GUEST, HOST, VFL_FORM_PLAIN, NULL,
     "The ids that are looked up, if the host requires logged look-ups, or on one machine."},
    {"answer", HOST, GUEST, VFL_FORM_PLAIN, NULL,
     "Whether the host will answer, its number of rows, their summed drift, and the width of any "
     "zero-padded ids."},
    {"records", HOST, GUEST, VFL_FORM_PLAIN, NULL, "The host's answers to logged look-ups."},
    {"sealed-scores", HOST, GUEST, VFL_FORM_ENCRYPTED, NULL,
     "The guest can open the entries of the ids that it has looked up, and no others."},
    {"best-score", HOST, GUEST, VFL_FORM_PLAIN, are_finite,
     "The best score of a host that has its model and discloses no reasons."},
};
const size_t vfl_message_kind_count = VFL_COUNT(vfl_message_kinds);

_Static_assert(VFL_COUNT(vfl_message_kinds) <= VFL_MAX_MESSAGE_KINDS, "raise that limit");

static unsigned role_of(size_t party, size_t peer)
{
    if (party == peer)
        return SHARD;
    if (party == VFL_ARBITER)
        return ARBITER;
    return party == VFL_GUEST ? GUEST : HOST;
}

vfl_status vfl_message_kind_find(const vfl_message_kind **out, const vfl_job *job, const char *name,
                                 size_t from, size_t to, vfl_error *err)
{
    const vfl_message_kind *kind = vfl_message_kinds, *end = kind + vfl_message_kind_count;

    while (kind < end && strcmp(kind->name, name) != 0)
        kind++;
    if (kind == end)
        return vfl_fail(err, VFL_EPROTO,
                        "\"%s\" is no kind of message: it needs a row in fl/net/kinds.c", name);
    if (!(kind->senders & role_of(from, to)) || !(kind->receivers & role_of(to, from)))
        return vfl_fail(err, VFL_EPROTO,
                        "\"%s\" may not go from %s to %s, by its row in fl/net/kinds.c", name,
                        job->parties[from].name, job->parties[to].name);
    *out = kind;
    return VFL_OK;
}

const char *vfl_message_form_name(vfl_message_form form)
{
    static const char *const names[] = {
        [VFL_FORM_PLAIN] = "plain",         [VFL_FORM_RANDOM] = "random",
        [VFL_FORM_BLINDED] = "blinded",     [VFL_FORM_MASKED] = "masked",
        [VFL_FORM_ENCRYPTED] = "encrypted", [VFL_FORM_OBLIVIOUS] = "oblivious"};

    return names[form];
}
