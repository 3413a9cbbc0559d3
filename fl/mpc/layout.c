/* The choice of a layout, by a model of its seconds: the products of ciphertexts on the slowest
 * party's device, and the bytes on the slowest link.
 *
 * Every party's columns are multiplied by the shares, and the sums are opened to the guest alone.
 * A closed host's penalty has the gradient l2 B'B v, which neither side knows. So the rows of B'B
 * are scored like any others, and the result joins the sums as shares.
 *
 * There are two layouts. The guest takes the one that should be quicker, from the sizes, the
 * slowest party's device and the network. If the choice turns on the network, it first times a
 * message of up to 4 MB. Large jobs on GPUs get packed residuals, and so do very wide files. Most
 * jobs on CPUs get held features, unless the network is slow. crypto.layout overrides the choice.
 *
 * - Held features. Each party with data encrypts its rows under its own key, and sends them to the
 *   others once. In a pass, those raise the rows to their shares, and return the product. The
 *   guest first masks a host's sums, so the host decrypts noise, adds its own part and sends that
 *   back. Shards divide this work.
 * - Packed residuals. In each pass the parties encrypt their shares, about 26 rows to a
 *   ciphertext, under the arbiter's key or else their own. Each owner of columns adds them up, and
 *   takes a product for each column and lane, of which only that lane is wanted. It masks the
 *   results, and the key's owner decrypts noise. Both then cut out the wanted lanes, add a little
 *   noise to hide the carries, and give the guest their shares of the sums.
 *
 * Held features cost a ciphertext of 512 bytes or more for each row and party, once. Packed
 * residuals cost 20 bytes for each in every pass, and three or four times the arithmetic. */
#include "fl/mpc/layout.h"

#include "core/cost/cost.h"
#include "fl/mpc/lanes.h"
#include "fl/mpc/lattice/advice.h"
#include "fl/mpc/lattice/lattice.h"
#include "fl/mpc/link_speed.h"

#include <math.h>
#include <stdlib.h>

#define PARALLEL 50000 /* rows */

#define PASSES 8.0
#define MOST_EPOCHS 20

/* In products of two ciphertexts. */
#define ENCRYPTION 75.0
#define REPLY 2700.0     /* a full randomiser, and a decryption */
#define POWER 9.0        /* of a held ciphertext, to a share */
#define SCORE 150.0      /* of a row, between two parties */
#define CELL 3.0         /* of packed residuals, to a stored value */
#define MARKED_SHARE 0.1 /* of that, where the columns have indicators */

#define MASKED_CELL_BYTES 16.0 /* that a host sends once, if an arbiter helps with its scores */
#define PACKED_ROW_BYTES 25.0  /* that it sends in each pass, if not */

#define DENSE_LANE_BITS 78.0 /* in a held row */
#define SPARSE_LANE_BITS 48.0

/* Bytes a second. Over any link, copying and enciphering them holds a party to the last. */
#define SLOWEST_LINK 1e6
#define USUAL_LINK 1.25e8
#define FASTEST_LINK 5e8
#define LEAST_MEASURED_BYTES 3e7 /* with less at stake, the link is taken for a usual one */
#define PROBE_SHARE 32           /* of the bytes at stake */
#define MOST_REPLY_COST 64

typedef struct {
    double seconds, ciphertexts; /* of computing, and on the wire */
} cost;

/* What the guest tells the others. */
typedef struct {
    uint32_t kind, reply_cost, least_packed;
} choice;

/* In a row. Those of a party with indicators count as `marked_share` each. */
static double stored_cells(const vfl_design *design, double marked_share)
{
    double stored = 0;

    for (size_t party = VFL_GUEST; party < design->party->job->party_count; party++)
        stored += (double)design->blocks[party].stored *
                  (design->blocks[party].marked ? marked_share : 1);
    return stored;
}

static cost cost_of_features(const vfl_layout *layout, double products, double product_seconds)
{
    const vfl_design *design = layout->design;
    const vfl_job *job = design->party->job;
    const double hosts = (double)vfl_party_hosts(design->party), stored = stored_cells(design, 1);
    const double columns = (double)vfl_design_columns(design);
    const double bits = stored * DENSE_LANE_BITS + (columns - stored) * SPARSE_LANE_BITS +
                        (layout->bounded ? 0 : columns * VFL_UNBOUNDED_BITS);
    const double width = fmax(hosts + 1, bits / job->key_bits + (hosts + 1) / 2);
    const double held = width * (double)design->rows;
    const double replies = products * (double)design->batches * width * hosts;
    const double shared = held * (ENCRYPTION + products * hosts * POWER) / (double)job->shards;

    return (cost){(shared + replies * REPLY) * product_seconds, held * hosts + replies};
}

static cost cost_of_residuals(const vfl_layout *layout, double products, double product_seconds)
{
    const vfl_design *design = layout->design;
    const vfl_lanes lanes = vfl_lanes_of(layout, vfl_ceil_div(design->rows, design->batches));
    const double sent =
        (double)(2 * vfl_party_hosts(design->party) * lanes.plaintexts * design->batches);
    const double replies = (double)(vfl_design_columns(design) * lanes.count * design->batches);
    const double raising = stored_cells(design, MARKED_SHARE) * (double)design->rows * CELL;

    return (cost){products * (raising + 2 * sent * ENCRYPTION + replies * REPLY) * product_seconds,
                  products * (sent + replies)};
}

/* The guest's. It measures the link only if the choice turns on that. */
static vfl_status choose_kind(choice *out, const vfl_layout *layout, const vfl_request *request,
                              double product_seconds, vfl_error *err)
{
    vfl_party *party = layout->design->party;
    const vfl_job *job = party->job;
    const double passes = job->train.solver == VFL_SOLVER_MINIBATCH
                              ? fmin((double)job->train.max_passes, MOST_EPOCHS)
                              : PASSES;
    const double products = (passes + 1) * request->models;
    const cost features = cost_of_features(layout, products, product_seconds);
    const cost residuals = cost_of_residuals(layout, products, product_seconds);
    const double bytes = (features.ciphertexts - residuals.ciphertexts) * job->key_bits / 4;
    const double seconds = residuals.seconds - features.seconds;
    const bool turns = (bytes / SLOWEST_LINK > seconds) != (bytes / FASTEST_LINK > seconds);
    const bool measured =
        job->layout == VFL_LAYOUT_AUTO && turns && fabs(bytes) > LEAST_MEASURED_BYTES;
    double speed = USUAL_LINK;

    VFL_TRY(
        vfl_measure_link(&speed, party, measured ? (size_t)(fabs(bytes) / PROBE_SHARE) : 0, err));
    out->kind =
        bytes / fmin(speed, FASTEST_LINK) > seconds ? VFL_LAYOUT_RESIDUALS : VFL_LAYOUT_FEATURES;
    if (job->layout != VFL_LAYOUT_AUTO)
        out->kind = job->layout;
    out->least_packed = (uint32_t)fmin(
        products * (SCORE * product_seconds * FASTEST_LINK + PACKED_ROW_BYTES) / MASKED_CELL_BYTES,
        UINT32_MAX);

    const double scoring = job->two_party ? (double)layout->design->rows * SCORE : 0;
    vfl_lattice_advise(layout->design, products,
                       fmin(features.seconds, residuals.seconds) +
                           products * scoring * product_seconds);
    return VFL_OK;
}

static vfl_status choose(choice *out, vfl_layout *layout, const vfl_request *request,
                         vfl_error *err)
{
    vfl_party *party = layout->design->party;
    const vfl_job *job = party->job;
    double by_party[VFL_MAX_PARTIES] = {0}, slowest = 0;

    by_party[party->self] = vfl_product_seconds(&party->device, job->key_bits);
    VFL_TRY(vfl_gather_to(party, VFL_GUEST, "device-speed", by_party, sizeof *by_party, err));
    if (party->self == VFL_GUEST) {
        const double sending = job->key_bits / 4.0 / USUAL_LINK;
        for (size_t p = VFL_GUEST; p < job->party_count; p++)
            slowest = fmax(slowest, fmin(by_party[p], 1));
        layout->reply_cost = out->reply_cost =
            (uint32_t)ceil((REPLY * slowest + sending) / (2 * ENCRYPTION * slowest + sending));
        VFL_TRY(choose_kind(out, layout, request, slowest, err));
    } else if (vfl_has_data(party)) {
        VFL_TRY(vfl_echo_link(party, err));
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_ARBITER, "layout", out, 1, sizeof *out, err));
    const bool known = out->kind == VFL_LAYOUT_FEATURES || out->kind == VFL_LAYOUT_RESIDUALS;
    if (!known || (job->layout != VFL_LAYOUT_AUTO && out->kind != job->layout) ||
        out->reply_cost == 0 || out->reply_cost > MOST_REPLY_COST)
        return vfl_out_of_range(party, VFL_GUEST, "layout", err);
    return VFL_OK;
}

vfl_status vfl_layout_open(vfl_design *design, const vfl_request *request, vfl_error *err)
{
    vfl_layout layout = {
        .design = design, .bounded = request->options & VFL_BOUNDED, .least_packed = SIZE_MAX};
    choice chosen = {0};

    if (vfl_uses_lattice(design->party)) {
        layout.ops = &vfl_lattice_layout;
    } else {
        VFL_TRY(choose(&chosen, &layout, request, err));
        layout.reply_cost = chosen.reply_cost;
        layout.least_packed = chosen.least_packed;
        layout.ops = chosen.kind == VFL_LAYOUT_FEATURES ? &vfl_held_features_layout
                                                        : &vfl_packed_residuals_layout;
    }
    design->layout = calloc(1, layout.ops->size);
    if (design->layout == NULL)
        return vfl_no_memory(err);
    *design->layout = layout;
    return layout.ops->open(design->layout, err);
}

void vfl_layout_free(vfl_layout *layout)
{
    if (layout == NULL)
        return;
    layout->ops->release(layout);
    vfl_arena_free(&layout->arena);
    free(layout);
}

vfl_status vfl_sum_own_columns(const vfl_product_task *task, vfl_arena *arena, vfl_error *err)
{
    const vfl_subset *rows = &task->rows;
    double *numbers = VFL_NEW(arena, double, rows->span.count);

    VFL_TRY(vfl_arena_check(arena, err));
#pragma omp parallel for if (rows->span.count > PARALLEL)
    for (size_t i = 0; i < rows->span.count; i++)
        numbers[i] = ldexp(1, -VFL_SHARE_BITS) * (double)task->shares[i];
    vfl_matrix_sums(rows->x, task->out, numbers, rows->span.first, rows->span.count);
    return VFL_OK;
}
