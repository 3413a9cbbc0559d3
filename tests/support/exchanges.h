/* What the suites test_exchange_*.c share. They run every exchange of fl/mpc, on both schemes,
 * against plaintext arithmetic and against its budget of bytes. A test's index is 0 with an arbiter
 * and 1 between two parties, unless it has a table of cases. VFL_TEST_VERBOSE=1 prints the bytes.
 */
#ifndef VFL_TESTS_EXCHANGES_H
#define VFL_TESTS_EXCHANGES_H

#include "fl/mpc/link.h"
#include "tests/support/federation.h"
#include "tests/support/harness.h"

#include <math.h>

#define ROWS 128    /* one block of transfers */
#define MOST 16     /* columns, in all but the widest case */
#define FRAMES 2500 /* bytes that an exchange may spend on its requests and on framing */
#define CIPHERTEXT 256

typedef test_federation federation;

extern const test_host closed, opened;

/* The cipher of the running test. A suite resets it with this fixture. */
extern vfl_cipher_kind cipher;
void use_paillier(void);

/* Run a test's cases under the lattice cipher. */
void repeat_on_lattices(const TTest *test, int cases);

/* With an arbiter, there is also a second host. */
test_plan plan_of(int two_party, test_host first, test_host second);

/* Run a check under each protocol on the GPU, or count the test as skipped. */
void check_on_gpu(void (*check)(test_plan plan));

uint64_t settle(federation *f);
federation *start(test_plan plan, size_t batches, uint32_t options);
void finish(federation *f);

/* What was sent since the parties last settled is from `least` to `most` bytes, and framing. */
void assert_bytes_within(federation *f, const char *what, size_t least, size_t most);

void assert_bytes(federation *f, const char *what, size_t bytes);

/* A budget is in kilobytes, with an arbiter and between two parties. The GPU's test draws other
 * rows, whose range may be wider. */
void assert_budget(federation *f, const char *what, size_t arbiter, size_t two_party);

#define assert_near(actual, expected, tolerance)                                                   \
    ck_assert_msg(fabs((actual) - (expected)) <= (tolerance), "%s is %.12g, not %.12g within %g",  \
                  #actual, actual, expected, tolerance)

/* ---- Plaintext ---- */

size_t columns_of(const federation *f, size_t party);
size_t columns_before(const federation *f, size_t party);
size_t all_columns(const federation *f);
bool is_closed(const federation *f, size_t party);

/* In all the parties' columns, side by side. */
double cell(const federation *f, size_t row, size_t column);

/* The hosts' summed score of one of the session's rows. */
double score(const federation *f, const double *v, size_t i);

size_t session_rows(const federation *f);
double largest_score(const federation *f, const double *v);

/* An entry of a party's B'B. */
double penalty_entry(const federation *f, size_t party, size_t j, size_t k);

/* They are multiples of 2^-20, which no exchange rounds. */
double *normals(federation *f, size_t count, double size);

/* ---- Shares ---- */

/* What the parties' shares add up to, once they have settled. */
double shared_score(const federation *f, size_t i);

double shared_link(const federation *f, size_t i, bool loss);

/* The session's values or losses. */
double *shared_links(federation *f, bool loss);

/* Ask for the scores of a part under random coefficients, and give those. */
double *ask_scores(federation *f, uint32_t part, double size);

/* Have all the scores that were asked for travel. */
void await_scores(federation *f);
void assert_scores(federation *f, const double *v);

typedef struct {
    const char *name;
    vfl_shape shape;
    vfl_precision precision;
    double rate;
    double size, own; /* of the hosts' coefficients, and of the guest's own scores */
    double factor;    /* the largest, or 0 for none. If it is negative, they have both signs */
    uint32_t options;
    size_t budget[2];
} link_case;

/* The first row has a factor of 0, as has a row that the guest does not use. */
vfl_link_task task_for(federation *f, const link_case *c, const double *v);

/* Score a part, and share one shape of it. Gives the coefficients. */
const double *ask_link(federation *f, uint32_t part, link_case c);

#endif
