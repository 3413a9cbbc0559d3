/* A job's parties on threads, over the memory transport, with made-up columns. The test's own
 * thread is the guest, and the others answer its requests as they do in training. */
#ifndef VFL_TESTS_FEDERATION_H
#define VFL_TESTS_FEDERATION_H

#include "fl/mpc/session.h"

#include <pthread.h>
#include <semaphore.h>

#define TEST_MAX_HOSTS 3
#define TEST_MAX_PARTIES (VFL_FIRST_HOST + TEST_MAX_HOSTS)

typedef struct {
    size_t dense, sparse; /* columns. The list of hosts ends at one with neither */
    bool closed;
} test_host;

/* Keys have 1024 bits. The guest has an intercept, another dense column and a sparse one. */
typedef struct {
    bool two_party;
    size_t rows;
    test_host hosts[TEST_MAX_HOSTS];
    vfl_layout_kind layout;
    vfl_cipher_kind cipher;
    size_t shards;      /* 0 for 1 */
    size_t person_rows; /* in each person's run of rows; 0 if there are no groups */
    bool on_gpu;
    bool binned; /* whether all the columns are bins; a closed host then serves them in its basis */
    bool rare;   /* whether sparse columns store very few rows */
} test_plan;

/* Arrays are by party. The test may read or change any of it while the others are idle, as they are
 * at the start and after test_settle. */
typedef struct {
    test_plan plan;
    size_t parties;
    vfl_job *job;
    vfl_matrix x[TEST_MAX_PARTIES];
    double *cells[TEST_MAX_PARTIES]; /* of x, column after column */
    double *basis[TEST_MAX_PARTIES], *centring[TEST_MAX_PARTIES];
    uint32_t *group;
    vfl_party members[TEST_MAX_PARTIES];
    vfl_session sessions[TEST_MAX_PARTIES];
    vfl_session *guest;
    vfl_arena arena; /* for the test too */

    pthread_t launcher;
    sem_t opened, finished;
    vfl_status status, guests_status;
    vfl_error error, guests_error;
    uint64_t bytes, settling_bytes;
} test_federation;

test_federation *test_federate(test_plan plan);

/* The guest's plan for a design in this slot, on all the rows. */
vfl_design_plan test_design(const test_federation *f, vfl_design_slot slot, size_t batches,
                            uint32_t options);

/* Wait until every party has answered every request. *bytes, unless NULL, gets what they have all
 * sent since the last time. */
VFL_MUST_USE vfl_status test_settle(test_federation *f, uint64_t *bytes, vfl_error *err);

/* Two parties' scores travel when a request needs them. This has them travel at once. */
VFL_MUST_USE vfl_status test_await_scores(test_federation *f, vfl_error *err);

/* End the job and free it. The guest ends with `status`, whose message is in `err`. The result is
 * the job's: a failure's message starts with the party that failed first. */
VFL_MUST_USE vfl_status test_disband(test_federation *f, vfl_status status, vfl_error *err);

/* Zeros that live as long as the federation. */
double *test_numbers(test_federation *f, size_t count);

#endif
