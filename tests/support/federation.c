#include "tests/support/federation.h"

#include "core/dense/indicators.h"
#include "fl/mpc/scores.h"
#include "fl/mpc/shards.h"
#include "fl/net/launch.h"
#include "tests/support/harness.h"
#include "tests/support/random_matrix.h"

#include <stdio.h>
#include <stdlib.h>

#define RARITY 4
#define WIDEST_BASIS 64

/* As the count of a request to finish, these do not end the job. */
#define SETTLE 1
#define AWAIT_SCORES 2

double *test_numbers(test_federation *f, size_t count)
{
    double *numbers = VFL_NEW(&f->arena, double, count);

    if (numbers == NULL)
        abort();
    return numbers;
}

static void make_basis(test_federation *f, size_t party, size_t size)
{
    f->basis[party] = test_numbers(f, size * size);
    f->centring[party] = test_numbers(f, size);
    for (size_t at = 0; at < size * size; at++)
        f->basis[party][at] = (at % (size + 1) == 0) + (test_uniform() - 0.5) / (double)size;
    for (size_t j = 0; j < size; j++)
        f->centring[party][j] = test_normal();
}

static void make_bins(test_federation *f, size_t party, test_host shape)
{
    vfl_matrix z = test_binned_matrix(f->plan.rows, shape.dense > 0, shape.sparse);

    vfl_matrix_quantise(&z);
    ck_assert(vfl_indicators_find(&z));
    f->x[party] = z;
    if (!shape.closed)
        return;
    OK(vfl_matrix_in_basis(&f->x[party], &z, f->basis[party], &test_err));
    vfl_matrix_free(&z);
}

static void make_columns(test_federation *f, size_t party, test_host shape)
{
    const size_t rows = f->plan.rows, size = shape.dense + shape.sparse;
    vfl_matrix *x = &f->x[party];

    if (!f->plan.binned) {
        *x =
            test_design_matrix(rows, shape.dense, shape.sparse, f->plan.rare ? 8 * RARITY : RARITY);
        for (size_t i = 0; i < rows && party != VFL_GUEST && shape.dense > 0; i++)
            x->dense[i] = test_normal();
        vfl_matrix_quantise(x);
    }
    if (size <= WIDEST_BASIS)
        make_basis(f, party, size);
    if (f->plan.binned)
        make_bins(f, party, shape);
    f->cells[party] = test_numbers(f, rows * size);
    vfl_matrix_expand(x, f->cells[party], 0, rows);
}

static vfl_status open_device(test_federation *f, vfl_party *party, vfl_error *err)
{
    if (f->plan.on_gpu)
        VFL_TRY(vfl_device_open(&party->device, VFL_DEVICE_GPU, 0, err));
    return vfl_shards_begin(party, err);
}

static vfl_status answer(test_federation *f, vfl_session *session, vfl_error *err)
{
    vfl_request request;
    uint64_t bytes = 0;

    VFL_TRY(open_device(f, session->party, err));
    for (;;) {
        VFL_TRY(vfl_request_receive(&request, session->party, err));
        if (request.kind != VFL_ASK_FINISH)
            VFL_TRY(vfl_session_answer(session, &request, err));
        else if (request.count == AWAIT_SCORES)
            VFL_TRY(vfl_await_scores(session, err));
        else if (request.count == SETTLE)
            VFL_TRY(vfl_barrier(session->party, &bytes, err));
        else
            return vfl_shards_dismiss(session->party, err);
    }
}

/* The guest's rank lends its end of the transport to the test's thread. */
static vfl_status lend(test_federation *f, vfl_status opened, vfl_error *err)
{
    if (opened != VFL_OK)
        abort();
    sem_post(&f->opened);
    sem_wait(&f->finished);
    *err = f->guests_error;
    return f->guests_status;
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    test_federation *f = context;
    const size_t self = vfl_net_party(net);
    const bool leader = vfl_net_shard(net) == 0;
    vfl_party shard;
    vfl_party *party = leader ? &f->members[self] : &shard;
    vfl_status status = vfl_party_open(party, job, net, notes, err);

    if (leader && self == VFL_GUEST)
        return lend(f, status, err);
    if (status == VFL_OK)
        status = leader ? answer(f, &f->sessions[self], err) : vfl_shard_serve(party, err);
    if (leader)
        vfl_session_close(&f->sessions[self]);
    vfl_party_close(party);
    return status;
}

static void *launch(void *argument)
{
    test_federation *f = argument;
    const vfl_command command = {.name = "test", .run = play, .context = f, .quiet = true};

    f->status = vfl_launch_threads(f->job, &command, &f->error);
    return NULL;
}

static void read_job(test_federation *f)
{
    static const char *const hosts[TEST_MAX_HOSTS] = {"{}", "{}, {}", "{}, {}, {}"};
    char text[256];

    snprintf(text, sizeof text,
             "{\"hosts\": [%s], \"protocol\": \"%s\", \"shards\": %zu, \"output\": \"unused\", "
             "\"crypto\": {\"key_bits\": 1024}}",
             hosts[f->parties - VFL_FIRST_HOST - 1], f->plan.two_party ? "two_party" : "arbiter",
             vfl_max(f->plan.shards, 1));
    OK(vfl_job_from_arguments(&f->job, (vfl_names){1, &(const char *){text}}, &test_err));
    f->job->layout = f->plan.layout;
    f->job->cipher = f->plan.cipher;
    f->job->device = f->plan.on_gpu ? VFL_DEVICE_GPU : VFL_DEVICE_CPU;
}

static void make_data(test_federation *f)
{
    const test_plan *plan = &f->plan;

    if (plan->person_rows > 0)
        f->group = VFL_NEW(&f->arena, uint32_t, plan->rows);
    OK(vfl_arena_check(&f->arena, &test_err));
    for (size_t i = 0; i < plan->rows && plan->person_rows > 0; i++)
        f->group[i] = (uint32_t)(i / plan->person_rows);
    make_columns(f, VFL_GUEST,
                 plan->binned ? (test_host){.dense = 1, .sparse = (size_t)2 * TEST_BIN_COLUMNS}
                              : (test_host){.dense = 2, .sparse = 1});
    f->parties = VFL_FIRST_HOST;
    for (size_t k = 0; k < TEST_MAX_HOSTS && plan->hosts[k].dense + plan->hosts[k].sparse > 0;
         k++) {
        const size_t host = f->parties++;
        vfl_columns *offered = f->sessions[host].offered;
        make_columns(f, host, plan->hosts[k]);
        for (size_t slot = 0; slot < VFL_DESIGNS; slot++)
            offered[slot] =
                (vfl_columns){.x = &f->x[host], .closed = plan->hosts[k].closed, .group = f->group};
        offered[VFL_TRAINING].basis = f->basis[host];
        offered[VFL_TRAINING].centring = f->centring[host];
    }
}

test_federation *test_federate(test_plan plan)
{
    test_federation *f = calloc(1, sizeof *f);

    if (f == NULL)
        abort();
    f->plan = plan;
    f->guest = &f->sessions[VFL_GUEST];
    for (size_t party = 0; party < TEST_MAX_PARTIES; party++)
        f->sessions[party].party = &f->members[party];
    make_data(f);
    read_job(f);
    sem_init(&f->opened, 0, 0);
    sem_init(&f->finished, 0, 0);
    ck_assert_int_eq(pthread_create(&f->launcher, NULL, launch, f), 0);
    sem_wait(&f->opened);
    OK(open_device(f, f->guest->party, &test_err));

    uint64_t bytes = 0;
    OK(test_settle(f, NULL, &test_err));
    OK(test_settle(f, &bytes, &test_err));
    f->settling_bytes = bytes;
    return f;
}

vfl_design_plan test_design(const test_federation *f, vfl_design_slot slot, size_t batches,
                            uint32_t options)
{
    return (vfl_design_plan){.slot = slot,
                             .own = {.x = &f->x[VFL_GUEST], .group = f->group},
                             .rows = f->plan.rows,
                             .batches = batches,
                             .fits = 1,
                             .options = options};
}

vfl_status test_settle(test_federation *f, uint64_t *bytes, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_FINISH, .count = SETTLE};
    const uint64_t before = f->bytes;

    VFL_TRY(vfl_request_send(f->guest->party, &request, err));
    VFL_TRY(vfl_barrier(f->guest->party, &f->bytes, err));
    if (bytes != NULL)
        *bytes = f->bytes - before - f->settling_bytes;
    return VFL_OK;
}

vfl_status test_await_scores(test_federation *f, vfl_error *err)
{
    const vfl_request request = {.kind = VFL_ASK_FINISH, .count = AWAIT_SCORES};

    if (!f->plan.two_party)
        return VFL_OK;
    VFL_TRY(vfl_request_send(f->guest->party, &request, err));
    return vfl_await_scores(f->guest, err);
}

vfl_status test_disband(test_federation *f, vfl_status status, vfl_error *err)
{
    vfl_party *guest = f->guest->party;

    if (status == VFL_OK)
        status = vfl_request_send(guest, &(vfl_request){.kind = VFL_ASK_FINISH}, err);
    if (status == VFL_OK)
        status = vfl_shards_dismiss(guest, err);
    vfl_session_close(f->guest);
    vfl_party_close(guest);
    f->guests_status = status;
    f->guests_error = *err;
    sem_post(&f->finished);
    pthread_join(f->launcher, NULL);

    status = f->status;
    *err = f->error;
    for (size_t party = VFL_GUEST; party < f->parties; party++)
        vfl_matrix_free(&f->x[party]);
    vfl_job_free(f->job);
    vfl_arena_free(&f->arena);
    free(f);
    return status;
}
