/* The Hessian U'VU, where U is the parties' columns in their secret bases and V is each row's
 * weight times the slope of its mean. The parties take turns as the owner, who encrypts some
 * columns of U in lanes. A sweep multiplies them by V, and then by everyone's U. */
#include "core/solver/vector.h"
#include "fl/protocol/decrypt.h"
#include "fl/protocol/keys.h"
#include "fl/protocol/shares.h"
#include "fl/protocol/sweep.h"
#include "fl/train/trainer.h"

#include <stdlib.h>
#include <string.h>

/* Exponents cannot be negative. So all but the owner add this to their shares of V, and the owner,
 * who can multiply in plaintext, takes it off again. */
#define SHARE_OFFSET ((vfl_i128)1 << VFL_VARIANCE_SHARE_WIDTH)

typedef struct {
    vfl_trainer *trainer;
    size_t lane;
    vfl_span rows;
    vfl_arena arena;
    vfl_matrix u; /* on those rows; its array is the arena's */
    vfl_product *product;
    vfl_i128 *shares;        /* of V, by the series */
    const uint64_t *weights; /* the guest's, from the first of those rows */
    size_t owner;
    vfl_span columns; /* the owner's, in this sweep */
} turn;

static size_t pack_row(const turn *self, uint64_t *plain, size_t row)
{
    const vfl_lanes lanes = self->trainer->problem.hessian;
    const size_t words = vfl_lanes_words(lanes, self->columns.count);

    memset(plain, 0, words * sizeof *plain);
    for (size_t l = 0; l < self->columns.count; l++) {
        const double entry = self->u.dense[(self->columns.first + l) * self->u.rows + row];
        vfl_plain_add(plain, words, vfl_to_fixed(entry, VFL_FEATURE_BITS), l * lanes.bits);
    }
    return words;
}

/* Encrypt the owner's rows of U; if `scaled`, times its own share of V and the guest's weight. */
static vfl_status encrypt_rows(const turn *self, vfl_span chunk, bool scaled, vfl_error *err)
{
    vfl_party *party = self->trainer->party;
    const vfl_public_key *key = party->cipher->key;

#pragma omp parallel
    {
        mpz_t value;
        mpz_t share;
        mpz_t offsets;

        mpz_inits(value, share, offsets, NULL);
        mpz_set_ui(offsets, vfl_party_hosts(party));
        mpz_mul_2exp(offsets, offsets, VFL_VARIANCE_SHARE_WIDTH);
#pragma omp for
        for (size_t i = 0; i < chunk.count; i++) {
            const size_t row = chunk.first - self->rows.first + i;
            uint64_t *plain = self->trainer->plain + i * key->words;

            vfl_number_read_signed(value, plain, pack_row(self, plain, row));
            if (scaled && self->shares != NULL) {
                uint64_t words[2];
                memcpy(words, &self->shares[row], sizeof words);
                vfl_number_read_signed(share, words, 2);
                mpz_sub(share, share, offsets);
                mpz_mul(value, value, share);
            }
            if (scaled && self->weights != NULL)
                mpz_mul_ui(value, value, self->weights[row]);
            vfl_plain_from_residue(plain, value, key);
        }
        mpz_clears(value, share, offsets, NULL);
    }
    return party->cipher->ops->encrypt(party->cipher, party->mine, self->trainer->plain, key->words,
                                       chunk.count, VFL_BY_TABLE, err);
}

static vfl_status encrypt_zeros(const turn *self, vfl_span chunk, vfl_error *err)
{
    vfl_party *party = self->trainer->party;

    memset(self->trainer->plain, 0, chunk.count * sizeof *self->trainer->plain);
    return party->cipher->ops->encrypt(party->cipher, party->mine, self->trainer->plain, 1,
                                       chunk.count, VFL_BY_TABLE, err);
}

/* V is a sum of shares: everyone raises the owner's ciphertexts to theirs. */
static vfl_status contribute_by_series(void *context, vfl_span chunk, vfl_error *err)
{
    const turn *self = context;
    vfl_party *party = self->trainer->party;
    vfl_cipher *cipher = party->cipher;
    const size_t at = chunk.first - self->rows.first;

    if (party->self == self->owner) {
        VFL_TRY(encrypt_rows(self, chunk, false, err));
        VFL_TRY(cipher->ops->to_wire(cipher, party->wire, party->mine, chunk.count, err));
        for (size_t peer = VFL_GUEST; peer < party->job->party_count; peer++)
            if (peer != party->self)
                VFL_TRY(vfl_send_again(party, peer, "encrypted-rows", chunk.count, err));
        return encrypt_rows(self, chunk, true, err);
    }
    for (size_t i = 0; i < chunk.count; i++) {
        const vfl_i128 exponent = self->shares[at + i] + SHARE_OFFSET;
        memcpy(self->trainer->plain + 2 * i, &exponent, sizeof exponent);
    }
    VFL_TRY(vfl_receive_ciphertexts(party, self->owner, "encrypted-rows", party->mine, chunk.count,
                                    err));
    VFL_TRY(cipher->ops->multiply(cipher, party->mine, party->mine, self->trainer->plain,
                                  VFL_VARIANCE_SHARE_WIDTH + 1, chunk.count, err));
    if (self->weights != NULL)
        VFL_TRY(vfl_raise(party, party->mine, self->weights + at, chunk.count, err));
    return cipher->ops->rerandomise(cipher, party->mine, chunk.count, VFL_BY_TABLE, err);
}

/* V is a product of factors: the owner's ciphertexts pass through every host to the guest. */
static vfl_status contribute_by_product(void *context, vfl_span chunk, vfl_error *err)
{
    const turn *self = context;
    vfl_party *party = self->trainer->party;

    if (party->self == self->owner)
        VFL_TRY(encrypt_rows(self, chunk, false, err));
    if (party->self == self->owner && party->self != VFL_FIRST_HOST)
        VFL_TRY(vfl_send_ciphertexts(party, VFL_FIRST_HOST, "encrypted-rows", party->mine,
                                     chunk.count, err));
    if (party->self == VFL_GUEST)
        return encrypt_zeros(self, chunk, err);
    return vfl_relay_product(party, party->self == VFL_FIRST_HOST ? self->owner : party->self - 1,
                             self->trainer->factors + (chunk.first - self->rows.first), chunk.count,
                             err);
}

/* V is a constant, which the arbiter applies. */
static vfl_status contribute_constant(void *context, vfl_span chunk, vfl_error *err)
{
    const turn *self = context;

    if (self->trainer->party->self == self->owner)
        return encrypt_rows(self, chunk, true, err);
    return self->trainer->guest ? encrypt_zeros(self, chunk, err) : VFL_OK;
}

static vfl_sweep plan_sweep(turn *self)
{
    const vfl_party *party = self->trainer->party;
    vfl_sweep sweep = {.rows = self->rows,
                       .product = self->product,
                       .context = self,
                       .in_step = true,
                       .exponents = self->weights};

    switch (self->trainer->problem.sharing) {
    case VFL_BY_SERIES:
        sweep.contribute = contribute_by_series;
        sweep.senders = (vfl_span){VFL_FIRST_HOST, vfl_party_hosts(party)};
        break;
    case VFL_BY_PRODUCT:
        sweep.contribute = contribute_by_product;
        sweep.senders = (vfl_span){party->job->party_count - 1, 1};
        sweep.exponents = self->trainer->factors;
        break;
    case VFL_BY_SUM:
        sweep.contribute = contribute_constant;
        sweep.senders = (vfl_span){self->owner, self->owner != VFL_GUEST};
        break;
    }
    return sweep;
}

/* The owner adds its L2 term, T' l2 T, under encryption: seen apart, it would give the arbiter the
 * eigenvalues of the owner's correlation matrix. */
static void pack_penalty(const turn *self)
{
    const vfl_trainer *trainer = self->trainer;
    const vfl_problem *problem = &trainer->problem;
    const size_t size = trainer->columns;
    const size_t words = trainer->party->cipher->key->words;
    const double *map = trainer->bases[self->lane].map;
    const double l2 = vfl_problem_lane(problem, self->lane).l2 / vfl_problem_hessian_unit(problem);
    const int precision = 2 * VFL_FEATURE_BITS;

    memset(trainer->plain, 0, size * words * sizeof *trainer->plain);
    if (trainer->party->self != self->owner || !trainer->party->leader)
        return;
    for (size_t l = 0; l < self->columns.count; l++) {
        double *column = trainer->sums;

        memset(column, 0, size * sizeof *column);
        for (size_t j = trainer->guest; j < size; j++)
            vfl_add_scaled(column, l2 * map[j * size + self->columns.first + l], map + j * size,
                           size);
        for (size_t j = 0; j < size; j++)
            vfl_plain_add(trainer->plain + j * words, words, vfl_to_fixed(column[j], precision),
                          l * problem->hessian.bits + problem->hessian.fraction_bits -
                              (size_t)precision);
    }
}

static vfl_status rotate_columns(turn *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    const size_t size = trainer->columns;
    double *axes = VFL_NEW(&self->arena, double, (size * size));

    self->u = (vfl_matrix){.rows = self->rows.count,
                           .dense_columns = size,
                           .dense = VFL_NEW(&self->arena, double, (self->rows.count * size))};
    VFL_TRY(vfl_arena_check(&self->arena, err));
    if (trainer->party->leader) {
        VFL_TRY(vfl_need_basis(trainer, self->lane, err));
        for (size_t at = 0; at < size * size; at++)
            axes[at] = trainer->bases[self->lane].map[at % size * size + at / size];
    }
    VFL_TRY(vfl_share(trainer->party, "basis", axes, size * size, sizeof *axes, err));
    VFL_TRY(vfl_dense_scores(trainer->data.dense, self->u.dense, axes, size, self->rows.first,
                             self->rows.count, err));
    vfl_matrix_quantise(&self->u);
    return vfl_product_new(&self->product, trainer->party->cipher, &self->u, 0, self->u.rows, err);
}

static vfl_status share_variance(turn *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;
    const vfl_span rows = self->rows;
    double *w = vfl_lane_row(trainer, trainer->w, self->lane);

    if (trainer->problem.sharing == VFL_BY_SUM)
        return VFL_OK;
    VFL_TRY(vfl_share(trainer->party, "coefficients", w, trainer->columns, sizeof *w, err));
    VFL_TRY(
        vfl_dense_scores(trainer->data.dense, trainer->scores, w, 1, rows.first, rows.count, err));
    if (trainer->problem.sharing == VFL_BY_PRODUCT)
        return vfl_poisson_factors(trainer, self->lane, rows, err);

    self->shares = VFL_NEW(&self->arena, vfl_i128, rows.count);
    VFL_TRY(vfl_arena_check(&self->arena, err));
    VFL_TRY(vfl_shares_begin(trainer->party, VFL_SERIES_VARIANCE, rows, 1, trainer->scores, err));
    for (size_t index = 0; vfl_chunk(rows, index).count > 0; index++) {
        const vfl_span chunk = vfl_chunk(rows, index);
        VFL_TRY(vfl_shares_take(trainer->party, self->shares + (chunk.first - rows.first), NULL, 0,
                                chunk, err));
    }
    return VFL_OK;
}

static vfl_status take_turns(turn *self, vfl_error *err)
{
    vfl_trainer *trainer = self->trainer;

    VFL_TRY(rotate_columns(self, err));
    VFL_TRY(share_variance(self, err));
    while (vfl_problem_next_block(&trainer->problem, &self->owner, &self->columns)) {
        const vfl_sweep sweep = plan_sweep(self);

        VFL_TRY(vfl_sweep_run(trainer->party, &sweep, err));
        pack_penalty(self);
        VFL_TRY(vfl_disclose(trainer->party, trainer->plain, trainer->columns, err));
    }
    return VFL_OK;
}

vfl_status vfl_send_hessian(vfl_trainer *trainer, size_t lane, vfl_error *err)
{
    const vfl_span rows =
        vfl_party_rows(trainer->party, (vfl_span){0, trainer->problem.terms.rows});
    const uint64_t *weights =
        vfl_row_weights(trainer, vfl_problem_lane(&trainer->problem, lane).outcome);
    turn self = {.trainer = trainer,
                 .lane = lane,
                 .rows = rows,
                 .weights = weights != NULL ? weights + rows.first : NULL};

    const vfl_status status = take_turns(&self, err);
    vfl_product_free(self.product);
    vfl_arena_free(&self.arena);
    return status;
}
