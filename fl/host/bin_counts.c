#include "fl/host/bin_counts.h"

#include "core/paillier/fixed_point.h"
#include "fl/mpc/keys.h"

#define CHUNK 8192       /* rows in a message */
#define FRACTION_BITS 32 /* of a weight, on a scale on which their mean is at most 1 */
#define BIN_WORDS 3      /* hold a bin's two lanes, and the bit above them */

/* A bin's weight fills one lane, and its events the next. Ciphertext number c holds the bins c,
 * c + count, c + 2 count and so on, from its low end. */
typedef struct {
    int fraction_bits;
    size_t lane_bits;
    size_t count, bins_in_each;
} packing;

static packing packing_for(const vfl_party *party, size_t rows, size_t bins, bool fractions)
{
    packing out = {.fraction_bits = fractions ? FRACTION_BITS : 0, .lane_bits = 1};

    while (rows >> (out.lane_bits - 1) != 0)
        out.lane_bits++;
    out.lane_bits += (size_t)out.fraction_bits;
    out.count = vfl_ceil_div(bins, (party->job->key_bits - 2) / (2 * out.lane_bits));
    out.bins_in_each = vfl_ceil_div(bins, vfl_max(out.count, 1));
    return out;
}

/* The guest's side. */
typedef struct {
    vfl_party *party;
    vfl_crypt *crypt;
    vfl_party_statistics *statistics;
    const vfl_target *target;
    bool fractions;
    double unit; /* of the weights: a power of two, so that whole ones stay exact */
    vfl_arena scratch;
} counting;

static void pack_row(uint64_t *plain, const counting *self, packing lanes, size_t row)
{
    const vfl_target *target = self->target;
    const double weight = target->weight != NULL ? target->weight[row] / self->unit : 1;

    for (size_t word = 0; word < BIN_WORDS; word++)
        plain[word] = 0;
    if (weight == 0)
        return;
    vfl_plain_add(plain, BIN_WORDS, vfl_to_fixed(weight, lanes.fraction_bits), 0);
    vfl_plain_add(plain, BIN_WORDS, vfl_to_fixed(weight * target->y[row], lanes.fraction_bits),
                  lanes.lane_bits);
}

static vfl_status send_labels(counting *self, vfl_error *err)
{
    vfl_party *party = self->party;
    const size_t rows = self->target->rows, words = vfl_cipher_words(party);
    const packing lanes = packing_for(party, rows, 0, self->fractions);
    uint64_t *plain = VFL_NEW(&self->scratch, uint64_t, (vfl_min(CHUNK, rows) * BIN_WORDS));
    uint64_t *wire = VFL_NEW(&self->scratch, uint64_t, (vfl_min(CHUNK, rows) * words));

    VFL_TRY(vfl_arena_check(&self->scratch, err));
    for (size_t first = 0; first < rows; first += CHUNK) {
        const size_t count = vfl_min(CHUNK, rows - first);
        for (size_t i = 0; i < count; i++)
            pack_row(plain + i * BIN_WORDS, self, lanes, first + i);
        VFL_TRY(vfl_crypt_encrypt(self->crypt, wire, plain, BIN_WORDS, count, err));
        for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
            if (self->statistics[host].counts.bins > 0)
                VFL_TRY(vfl_net_send(party->net, host, "encrypted-labels", wire, count,
                                     words * sizeof *wire, err));
    }
    return VFL_OK;
}

/* Take the lowest lane off `packed`, as a number. */
static double take_lane(mpz_t packed, mpz_t lane, packing lanes)
{
    mpz_fdiv_r_2exp(lane, packed, lanes.lane_bits);
    mpz_fdiv_q_2exp(packed, packed, lanes.lane_bits);
    return ldexp(mpz_get_d(lane), -lanes.fraction_bits);
}

/* False if a plaintext has more than its lanes, as a garbled one would. */
static bool unpack(vfl_bin_counts counts, const uint64_t *plain, size_t words, packing lanes,
                   double unit)
{
    bool sound = true;
    mpz_t packed, lane;

    mpz_inits(packed, lane, NULL);
    for (size_t c = 0; c < lanes.count; c++) {
        vfl_number_read(packed, plain + c * words, words);
        for (size_t bin = c; bin < counts.bins; bin += lanes.count) {
            counts.weights[bin] = unit * take_lane(packed, lane, lanes);
            counts.events[bin] = unit * take_lane(packed, lane, lanes);
            sound &= counts.events[bin] <= counts.weights[bin];
        }
        sound &= mpz_sgn(packed) == 0;
    }
    mpz_clears(packed, lane, NULL);
    return sound;
}

static vfl_status hear_host(counting *self, vfl_arena *arena, size_t host, vfl_error *err)
{
    vfl_party *party = self->party;
    vfl_bin_counts *counts = &self->statistics[host].counts;
    const size_t words = vfl_cipher_words(party);
    const packing lanes = packing_for(party, self->target->rows, counts->bins, self->fractions);
    uint64_t *wire = VFL_NEW(&self->scratch, uint64_t, (lanes.count * words));
    uint64_t *plain = VFL_NEW(&self->scratch, uint64_t, (lanes.count * words / 2));

    counts->weights = VFL_NEW(arena, double, counts->bins);
    counts->events = VFL_NEW(arena, double, counts->bins);
    if (arena->failed || self->scratch.failed)
        return vfl_no_memory(err);
    if (counts->bins == 0)
        return VFL_OK;
    VFL_TRY(vfl_net_receive(party->net, host, "encrypted-counts", wire, lanes.count,
                            words * sizeof *wire, err));
    VFL_TRY(vfl_crypt_decrypt(self->crypt, plain, wire, lanes.count, err));
    if (!unpack(*counts, plain, words / 2, lanes, self->unit))
        return vfl_out_of_range(party, host, "encrypted-counts", err);
    return VFL_OK;
}

vfl_status vfl_hear_bin_counts(vfl_party_statistics *statistics, vfl_arena *arena, vfl_party *party,
                               const vfl_target *target, bool fractions, vfl_error *err)
{
    const double mean = vfl_target_weight(target) / (double)target->rows;
    counting self = {.party = party,
                     .statistics = statistics,
                     .target = target,
                     .fractions = fractions,
                     .unit = exp2(ceil(log2(mean)))};

    VFL_TRY(vfl_key_of(&self.crypt, party, VFL_GUEST, target->rows, err));
    vfl_status status = send_labels(&self, err);
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count && status == VFL_OK; host++)
        status = hear_host(&self, arena, host, err);
    vfl_arena_free(&self.scratch);
    return status;
}

/* A host's side. */
typedef struct {
    vfl_party *party;
    vfl_crypt *crypt;
    vfl_cipher *cipher;
    const vfl_matrix *bins;
    vfl_prepared *prepared;
    vfl_vector *vector;
    vfl_arena scratch;
} summing;

static vfl_status prepare_bins(summing *self, vfl_error *err)
{
    const vfl_matrix *bins = self->bins;
    vfl_exponents *columns = VFL_NEW(&self->scratch, vfl_exponents, bins->sparse_columns);
    uint64_t *ones = VFL_NEW(&self->scratch, uint64_t, bins->rows);

    VFL_TRY(vfl_arena_check(&self->scratch, err));
    for (size_t i = 0; i < bins->rows; i++)
        ones[i] = 1;
    for (size_t k = 0; k < bins->sparse_columns; k++)
        columns[k] = (vfl_exponents){.count = bins->start[k + 1] - bins->start[k],
                                     .values = ones,
                                     .rows = bins->row + bins->start[k]};
    return self->cipher->ops->prepare(self->cipher, &self->prepared, columns, bins->sparse_columns,
                                      bins->rows, err);
}

/* `sums` gets a ciphertext for each bin. */
static vfl_status add_up_labels(uint64_t *sums, summing *self, vfl_error *err)
{
    vfl_cipher *cipher = self->cipher;
    const size_t rows = self->bins->rows, bins = self->bins->sparse_columns;
    const size_t words = vfl_cipher_words(self->party);
    uint64_t *wire = VFL_NEW(&self->scratch, uint64_t, (vfl_min(CHUNK, rows) * words));

    VFL_TRY(prepare_bins(self, err));
    VFL_TRY(
        cipher->ops->vector_new(cipher, &self->vector, vfl_max(vfl_min(CHUNK, rows), bins), err));
    for (size_t first = 0; first < rows; first += CHUNK) {
        const size_t count = vfl_min(CHUNK, rows - first);
        VFL_TRY(vfl_net_receive(self->party->net, VFL_GUEST, "encrypted-labels", wire, count,
                                words * sizeof *wire, err));
        VFL_TRY(cipher->ops->from_wire(cipher, self->vector, wire, count, err));
        VFL_TRY(cipher->ops->product_feed(cipher, self->prepared, self->vector, first, count, err));
    }
    VFL_TRY(cipher->ops->product_finish(cipher, self->vector, self->prepared, err));
    return cipher->ops->to_wire(cipher, sums, self->vector, bins, err);
}

/* By Horner's rule, from the highest lanes down. The result is the first lanes.count of `sums`. */
static vfl_status pack_sums(uint64_t *sums, summing *self, packing lanes, vfl_error *err)
{
    const size_t shift = 2 * lanes.lane_bits, scalar_words = shift / 64 + 1;
    const size_t stride = lanes.count * vfl_cipher_words(self->party);
    uint64_t *scalars = VFL_NEW(&self->scratch, uint64_t, (lanes.count * scalar_words));

    VFL_TRY(vfl_arena_check(&self->scratch, err));
    for (size_t c = 0; c < lanes.count; c++)
        scalars[c * scalar_words + shift / 64] = UINT64_C(1) << shift % 64;
    for (size_t lane = lanes.bins_in_each - 1; lane > 0; lane--) {
        uint64_t *higher = sums + lane * stride;
        VFL_TRY(vfl_crypt_multiply(self->crypt, higher, scalars, (unsigned)shift + 1, lanes.count,
                                   err));
        VFL_TRY(vfl_crypt_add(self->crypt, higher - stride, higher, lanes.count, err));
    }
    return VFL_OK;
}

/* The guest knows its own randomisers, so a product that was not sealed would show its rows. */
static vfl_status answer(summing *self, packing lanes, vfl_error *err)
{
    const size_t words = vfl_cipher_words(self->party), room = lanes.count * lanes.bins_in_each;
    uint64_t *sums = VFL_NEW(&self->scratch, uint64_t, (room * words));
    const uint64_t *zeros = VFL_NEW(&self->scratch, uint64_t, (lanes.count * words / 2));

    VFL_TRY(vfl_arena_check(&self->scratch, err));
    for (size_t bin = self->bins->sparse_columns; bin < room; bin++)
        sums[bin * words] = 1; /* an encryption of 0 */
    VFL_TRY(vfl_crypt_cipher(&self->cipher, self->crypt, err));
    VFL_TRY(add_up_labels(sums, self, err));
    VFL_TRY(pack_sums(sums, self, lanes, err));
    VFL_TRY(vfl_crypt_seal(self->crypt, sums, zeros, lanes.count, err));
    return vfl_net_send(self->party->net, VFL_GUEST, "encrypted-counts", sums, lanes.count,
                        words * sizeof *sums, err);
}

vfl_status vfl_sum_bins(vfl_party *party, const vfl_matrix *bins, bool fractions, vfl_error *err)
{
    summing self = {.party = party, .bins = bins};

    VFL_TRY(vfl_key_of(&self.crypt, party, VFL_GUEST, 0, err));
    if (bins->sparse_columns == 0)
        return VFL_OK;
    const vfl_status status =
        answer(&self, packing_for(party, bins->rows, bins->sparse_columns, fractions), err);
    if (self.cipher != NULL) {
        self.cipher->ops->vector_free(self.cipher, self.vector);
        self.cipher->ops->prepared_free(self.cipher, self.prepared);
    }
    vfl_arena_free(&self.scratch);
    return status;
}
