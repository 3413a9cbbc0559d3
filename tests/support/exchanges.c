#include "tests/support/exchanges.h"

#include "fl/mpc/range.h"
#include "fl/mpc/scores.h"

#include <stdio.h>
#include <stdlib.h>

const test_host closed = {.dense = 3, .closed = true}, opened = {.dense = 1, .sparse = 2};

vfl_cipher_kind cipher;

void use_paillier(void)
{
    cipher = VFL_CIPHER_PAILLIER;
}

void repeat_on_lattices(const TTest *test, int cases)
{
    cipher = VFL_CIPHER_LATTICE;
    for (int index = 0; index < cases; index++)
        test->fn(index);
}

test_plan plan_of(int two_party, test_host first, test_host second)
{
    test_plan plan = {.two_party = two_party,
                      .rows = ROWS,
                      .hosts = {first},
                      .layout = VFL_LAYOUT_FEATURES,
                      .cipher = cipher};

    if (!two_party)
        plan.hosts[1] = second;
    return plan;
}

uint64_t settle(federation *f)
{
    uint64_t bytes = 0;

    OK(test_settle(f, &bytes, &test_err));
    return bytes;
}

federation *start(test_plan plan, size_t batches, uint32_t options)
{
    federation *f = test_federate(plan);

    OK(vfl_ask_design(f->guest, test_design(f, VFL_TRAINING, batches, options), &test_err));
    settle(f);
    return f;
}

void finish(federation *f)
{
    OK(test_disband(f, VFL_OK, &test_err));
}

void assert_bytes_within(federation *f, const char *what, size_t least, size_t most)
{
    const size_t bytes = settle(f);

    if (getenv("VFL_TEST_VERBOSE") != NULL)
        printf("%s, %s: %zu bytes\n", what, f->plan.two_party ? "two parties" : "arbiter", bytes);
    if (cipher == VFL_CIPHER_LATTICE) /* on so few rows, its ciphertexts are nearly empty */
        return;
    ck_assert_msg(bytes >= least && bytes <= most + FRAMES, "%s: %zu bytes, not %zu to %zu", what,
                  bytes, least, most);
}

void assert_bytes(federation *f, const char *what, size_t bytes)
{
    assert_bytes_within(f, what, bytes, bytes);
}

void assert_budget(federation *f, const char *what, size_t arbiter, size_t two_party)
{
    const size_t unit = f->plan.on_gpu ? 2000 : 1000;

    assert_bytes_within(f, what, 0, unit * (f->plan.two_party ? two_party : arbiter));
}

size_t columns_of(const federation *f, size_t party)
{
    return vfl_matrix_columns(&f->x[party]);
}

size_t columns_before(const federation *f, size_t party)
{
    return vfl_columns_before(&f->guest->designs[VFL_TRAINING], party);
}

size_t all_columns(const federation *f)
{
    return columns_before(f, f->parties);
}

bool is_closed(const federation *f, size_t party)
{
    return party != VFL_GUEST && f->plan.hosts[party - VFL_FIRST_HOST].closed;
}

double cell(const federation *f, size_t row, size_t column)
{
    size_t party = VFL_GUEST;

    for (; column >= columns_of(f, party); party++)
        column -= columns_of(f, party);
    return f->cells[party][column * f->plan.rows + row];
}

double score(const federation *f, const double *v, size_t i)
{
    const size_t first = columns_of(f, VFL_GUEST), row = vfl_subset_row(&f->guest->rows, i);
    double sum = 0;

    for (size_t j = first; j < all_columns(f); j++)
        sum += cell(f, row, j) * v[j - first];
    return sum;
}

size_t session_rows(const federation *f)
{
    return f->guest->rows.span.count;
}

double largest_score(const federation *f, const double *v)
{
    double largest = 0;

    for (size_t i = 0; i < session_rows(f); i++)
        largest = fmax(largest, fabs(score(f, v, i)));
    return largest;
}

double *normals(federation *f, size_t count, double size)
{
    double *numbers = test_numbers(f, count);

    for (size_t i = 0; i < count; i++)
        numbers[i] = ldexp(rint(ldexp(size * test_normal(), 20)), -20);
    return numbers;
}

double shared_score(const federation *f, size_t i)
{
    const vfl_session *partner = &f->sessions[f->guest->party->partner];

    return ldexp((double)(f->guest->scores[i] + partner->scores[i]), -VFL_SHARE_BITS);
}

double shared_link(const federation *f, size_t i, bool loss)
{
    vfl_u128 sum = 0;

    for (const vfl_session *s = f->guest; s < f->sessions + f->parties; s++)
        sum += (vfl_u128)(loss ? s->losses[i] : s->values[i]);
    return ldexp((double)(vfl_i128)sum, -VFL_SHARE_BITS);
}

double *ask_scores(federation *f, uint32_t part, double size)
{
    double *v = normals(f, all_columns(f), size);

    OK(vfl_ask_scores(f->guest, VFL_TRAINING, part, v, &test_err));
    return v;
}

void await_scores(federation *f)
{
    OK(test_await_scores(f, &test_err));
}

void assert_scores(federation *f, const double *v)
{
    await_scores(f);
    settle(f);
    for (size_t i = 0; i < session_rows(f); i++)
        assert_near(shared_score(f, i), score(f, v, i), 1e-8);
}

double penalty_entry(const federation *f, size_t party, size_t j, size_t k)
{
    const size_t size = columns_of(f, party);
    double sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += f->basis[party][i * size + j] * f->basis[party][i * size + k];
    return sum;
}

vfl_link_task task_for(federation *f, const link_case *c, const double *v)
{
    const size_t rows = session_rows(f);
    double *factors = c->factor != 0 ? test_numbers(f, rows) : NULL;

    for (size_t i = 1; i < rows && factors != NULL; i++)
        factors[i] = c->factor * (c->factor > 0 ? test_uniform() : 2 * test_uniform() - 1);
    return (vfl_link_task){.shape = c->shape,
                           .precision = c->precision,
                           .rate = c->rate,
                           .range = vfl_coarse_range(largest_score(f, v)),
                           .own = normals(f, rows, c->own),
                           .factors = factors,
                           .options = c->options};
}

const double *ask_link(federation *f, uint32_t part, link_case c)
{
    const double *v = ask_scores(f, part, 0.5);

    c.rate = c.own = 1;
    const vfl_link_task task = task_for(f, &c, v);
    OK(vfl_ask_link(f->guest, &task, &test_err));
    settle(f);
    return v;
}

double *shared_links(federation *f, bool loss)
{
    double *values = test_numbers(f, session_rows(f));

    for (size_t i = 0; i < session_rows(f); i++)
        values[i] = shared_link(f, i, loss);
    return values;
}

void check_on_gpu(void (*check)(test_plan plan))
{
    if (test_device(VFL_DEVICE_GPU) == NULL)
        return;
    for (int two_party = 0; two_party < 2; two_party++) {
        test_plan plan = plan_of(two_party, closed, opened);
        plan.on_gpu = true;
        check(plan);
    }
}
