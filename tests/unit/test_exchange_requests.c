/* Requests that make no sense. */
#include "tests/support/exchanges.h"

#include <stdlib.h>

typedef enum {
    NOTHING_DONE,
    DESIGNED,
    SCORED,
    LINKED,
    STAGES
} stage;

static federation *reach(stage wanted, test_plan plan, uint32_t options)
{
    plan.rows = 8;
    federation *f = wanted == NOTHING_DONE ? test_federate(plan) : start(plan, 2, options);

    if (wanted == SCORED)
        ask_scores(f, 0, 1);
    if (wanted == LINKED)
        ask_link(f, 0, (link_case){.shape = VFL_SHAPE_LINE});
    return f;
}

/* The guest sends a request to everyone, or to one party, and does nothing of its own part. */
static vfl_status send_bare(federation *f, const vfl_request *request, size_t to)
{
    if (to == VFL_GUEST)
        VFL_TRY(vfl_request_send(f->guest->party, request, &test_err));
    else
        VFL_TRY(vfl_net_send(f->guest->party->net, to, "request", request, 1, sizeof *request,
                             &test_err));
    return VFL_OK;
}

static const struct {
    stage after;
    vfl_request request;
} senseless[] = {
    {NOTHING_DONE, {.kind = VFL_REQUEST_KINDS}},
    {NOTHING_DONE, {.kind = VFL_ASK_SCORES}},
    {NOTHING_DONE, {.kind = VFL_ASK_SAMPLE, .count = 2}},
    {NOTHING_DONE, {.kind = VFL_ASK_CURVATURE, .part = VFL_ALL_ROWS}},
    {NOTHING_DONE, {.kind = VFL_ASK_NEWTON_STEP}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8, .part = 9}},
    {NOTHING_DONE, {.kind = VFL_ASK_DESIGN, .count = 8, .part = 1, .design = VFL_DESIGNS}},
    {NOTHING_DONE, {.kind = VFL_ASK_RANKS, .models = 1, .count = 8}},
    {DESIGNED, {.kind = VFL_ASK_RANKS}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .part = 2}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .part = VFL_THE_SAMPLE}},
    {DESIGNED, {.kind = VFL_ASK_SCORES, .design = VFL_VALIDATION}},
    {DESIGNED, {.kind = VFL_ASK_SAMPLE, .count = 5}},
    {DESIGNED, {.kind = VFL_ASK_RANGE, .range = 4}},
    {DESIGNED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_LINE, .rate = 1}},
    {DESIGNED, {.kind = VFL_ASK_LOSS, .options = VFL_PENALISED}},
    {DESIGNED, {.kind = VFL_ASK_SUMS, .options = VFL_GUESTS_OWN}},
    {DESIGNED, {.kind = VFL_ASK_CURVATURE, .options = VFL_OPENED, .part = VFL_ALL_ROWS}},
    {SCORED, {.kind = VFL_ASK_RANGE}},
    {SCORED, {.kind = VFL_ASK_RANGE, .range = VFL_MAX_SCORE_RANGE + 1}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_SQUARE, .rate = 1}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_EXP, .options = VFL_WITH_INTEGRALS}},
    {SCORED, {.kind = VFL_ASK_LINK, .shape = VFL_SHAPE_LINE, .rate = NAN}},
    {SCORED, {.kind = VFL_ASK_LINK, .factor_bits = VFL_MAX_FACTOR_BITS + 1}},
    {SCORED, {.kind = VFL_ASK_SUMS}},
    {SCORED, {.kind = VFL_ASK_LOSS, .options = VFL_ADD}},
    {SCORED, {.kind = VFL_ASK_SLICE_LOSSES}},
    {SCORED, {.kind = VFL_ASK_RANKS}},
    {SCORED, {.kind = VFL_ASK_RANKS, .design = VFL_FOR_STATISTICS, .models = 1, .count = ROWS}},
    {LINKED, {.kind = VFL_ASK_LOSS, .options = 2 * VFL_LAST_OPTION}},
    {LINKED, {.kind = VFL_ASK_CURVATURE, .options = VFL_WEIGHTED, .part = 1}},
    {LINKED, {.kind = VFL_ASK_VARIANCES, .options = VFL_WEIGHTED}},
    {LINKED, {.kind = VFL_ASK_VARIANCES, .options = VFL_OPENED, .part = VFL_ALL_ROWS}},
};

/* Its index is the party who is asked: the arbiter, a host beside one, or a host alone. */
START_TEST(senseless_requests_are_refused)
{
    for (size_t k = 0; k < VFL_COUNT(senseless); k++) {
        federation *f = reach(senseless[k].after, plan_of(_i == 2, closed, (test_host){0}), 0);
        OK(send_bare(f, &senseless[k].request, _i == 0 ? VFL_ARBITER : VFL_FIRST_HOST));
        const vfl_status status = test_disband(f, test_settle(f, NULL, &test_err), &test_err);
        const char *speaker = _i == 0 ? "arbiter: " : "host: ";
        ck_assert_msg(status == VFL_EPROTO && strstr(test_err.message, speaker) != NULL &&
                          strstr(test_err.message, "\"request\" message with a value out") != NULL,
                      "request %zu: %s", k, status == VFL_OK ? "accepted" : test_err.message);
    }
}
END_TEST

#define ONE_OF(type, ...)                                                                          \
    ((const type[]){__VA_ARGS__})[test_random() % (sizeof((type[]){__VA_ARGS__}) / sizeof(type))]

/* Most fields are in their ranges, and many at their ends. */
static vfl_request random_request(void)
{
    vfl_request request = {0};

    do
        request.kind = (uint32_t)(test_random() % VFL_ASK_ROWS);
    while (request.kind == VFL_ASK_FINISH);
    request.options = (uint32_t)test_random();
    request.options &= (uint32_t)test_random() % (2 * VFL_LAST_OPTION);
    request.design =
        ONE_OF(uint32_t, VFL_TRAINING, VFL_TRAINING, VFL_VALIDATION, VFL_FOR_STATISTICS);
    request.part = ONE_OF(uint32_t, 0, 0, 1, 2, VFL_ALL_ROWS, VFL_THE_SAMPLE, VFL_NO_ROWS);
    request.shape = (uint32_t)(test_random() % (VFL_SHAPE_SLOPE + 1));
    request.precision = (uint32_t)(test_random() % (VFL_FINEST + 1));
    request.range = ONE_OF(uint32_t, 0, 1, 63, 64, 65, 160, 161, VFL_MAX_SCORE_RANGE);
    request.own_range = ONE_OF(uint32_t, 0, 8, VFL_MAX_SCORE_RANGE);
    request.factor_bits = ONE_OF(uint32_t, 0, 12, VFL_MAX_FACTOR_BITS);
    request.models = ONE_OF(uint32_t, 0, 1, 2, UINT32_MAX);
    request.count = ONE_OF(uint64_t, 0, 1, 4, 8, 8, UINT32_MAX);
    request.rate = ONE_OF(double, 0, 1, 1, -1, 1e-300, 0x1p-60, 64, -64);
    return request;
}

START_TEST(random_requests_end_the_job_cleanly)
{
    const size_t trials = _i || getenv("VFL_TEST_SMALL") != NULL ? 40 : 300;
    size_t refused = 0;

    for (size_t trial = 0; trial < trials; trial++) {
        const test_plan plan = plan_of(_i, trial % 3 ? closed : opened, (test_host){0});
        federation *f = reach((stage)(trial % STAGES), plan, trial % 29 < 2 ? VFL_WITH_SUMS : 0);
        vfl_status status = VFL_OK;
        vfl_request requests[3];
        /* All are drawn first, since how many get sent depends on when a refusal arrives. */
        for (size_t k = 0; k < VFL_COUNT(requests); k++)
            requests[k] = random_request();
        for (size_t k = 0; k < VFL_COUNT(requests) && status == VFL_OK; k++)
            status = send_bare(f, &requests[k], VFL_GUEST);
        status = test_disband(f, status, &test_err);
        const bool too_heavy =
            status == VFL_EINPUT && strstr(test_err.message, "a row counts up to") != NULL;
        ck_assert_msg(status == VFL_OK || status == VFL_EPROTO || too_heavy, "%s",
                      test_err.message);
        refused += status != VFL_OK;
    }
    ck_assert_uint_gt(refused, trials / 2);
}
END_TEST

/* Here the guest does its part, so that each party gets to the end of a link whose settings no fit
 * would ask for. They must still be in step afterwards. */
START_TEST(random_links_are_answered)
{
    federation *f = reach(SCORED, plan_of(_i, closed, opened), 0);

    for (size_t trial = 0; trial < 150; trial++) {
        const vfl_request request = random_request();
        const bool integrable =
            request.shape == VFL_SHAPE_SIGMOID || request.shape == VFL_SHAPE_EXP;
        const double factors[] = {0, 1, 0.5, ldexp(1, (int)vfl_min(request.factor_bits, 24))};
        vfl_link_task task = {.shape = (vfl_shape)request.shape,
                              .precision = (vfl_precision)request.precision,
                              .rate = request.rate,
                              .range = request.range,
                              .own = normals(f, 4, request.own_range),
                              .factors = request.options & VFL_FACTORED ? factors : NULL,
                              .options = request.options & (VFL_ADD | VFL_AS_LOSS)};
        if (task.shape == VFL_SHAPE_SQUARE)
            task.options |= VFL_AS_LOSS;
        if (integrable && fabs(task.rate) >= 0x1p-60)
            task.options |= request.options & VFL_WITH_INTEGRALS;
        OK(vfl_ask_link(f->guest, &task, &test_err));
    }
    assert_scores(f, ask_scores(f, 1, 1));
    finish(f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, use_paillier, NULL);
    tcase_add_loop_test(tests, senseless_requests_are_refused, 0, 3);
    tcase_add_loop_test(tests, random_requests_end_the_job_cleanly, 0, 2);
    tcase_add_loop_test(tests, random_links_are_answered, 0, 2);
}
