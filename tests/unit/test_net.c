/* Frames, settings, the TLS handshake, and ranks on threads. */
#include "fl/net/hello.h"
#include "fl/net/launch.h"
#include "fl/net/tls.h"
#include "tests/support/harness.h"

#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHECK(frame, least, most, size)                                                            \
    vfl_frame_check(&(frame), "host", "scores", least, most, size, &test_err)

START_TEST(a_frame_must_be_what_is_due)
{
    vfl_frame frame = vfl_frame_of("scores", 10, 4);

    OK(CHECK(frame, 10, 10, 4));
    OK(CHECK(frame, 0, 10, 4));
    FAILS(CHECK(frame, 11, 11, 4), VFL_EPROTO, "10 items of 4 bytes, where 11 of");
    FAILS(CHECK(frame, 0, 9, 4), VFL_EPROTO, "at most 9");
    FAILS(CHECK(frame, 10, 10, 8), VFL_EPROTO, "of 8 bytes were due");
    frame.count = UINT64_C(1) << 62;
    FAILS(CHECK(frame, 0, SIZE_MAX, 4), VFL_EPROTO, "malformed");
    frame = vfl_frame_of("score", 10, 4);
    FAILS(CHECK(frame, 10, 10, 4), VFL_EPROTO, "host sent \"score\" where \"scores\"");
    frame = vfl_frame_of("\033[2J", 10, 4);
    FAILS(CHECK(frame, 10, 10, 4), VFL_EPROTO, "malformed");
    memset(frame.kind, 'a', sizeof frame.kind);
    FAILS(CHECK(frame, 10, 10, 4), VFL_EPROTO, "malformed");
}

static vfl_job *job_of(const char *text)
{
    vfl_job *job = NULL;

    OK(vfl_job_from_arguments(&job, (vfl_names){1, &text}, &test_err));
    return job;
}

#define JOB "{\"hosts\": [{}], \"output\": \"unused\"}"

typedef struct {
    vfl_credentials keys;
    vfl_identity_text pin;
    int socket;
    size_t calls; /* the rank, or SIZE_MAX if it answers */
    vfl_connection connection;
    vfl_status status;
    vfl_error error;
} side;

/* Sides 0 and 1 are the arbiter and the guest, with identities of their own. */
static vfl_job *pin_sides(side sides[2])
{
    vfl_job *job = job_of(JOB);

    for (size_t rank = 0; rank < 2; rank++)
        OK(vfl_credentials_read(&sides[rank].keys, job, rank, &(vfl_notes){0}, &test_err));
    for (size_t rank = 0; rank < 2; rank++) {
        vfl_key_pair_new(&sides[rank].keys.identity);
        sides[rank].pin = vfl_identity_show(sides[rank].keys.identity.public_key);
        job->parties[rank].identity = sides[rank].pin.text;
    }
    return job;
}

static void *connect_side(void *argument)
{
    side *s = argument;

    s->status =
        vfl_tls_connect(&s->keys, &s->connection, s->socket, s->calls, vfl_now() + 30, &s->error);
    return NULL;
}

static void connect_sides(side sides[2], size_t caller)
{
    pthread_t thread;
    int ends[2];

    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    for (size_t rank = 0; rank < 2; rank++) {
        sides[rank].socket = ends[rank];
        sides[rank].calls = rank == caller ? 1 - rank : SIZE_MAX;
    }
    ck_assert_int_eq(pthread_create(&thread, NULL, connect_side, &sides[0]), 0);
    connect_side(&sides[1]);
    pthread_join(thread, NULL);
}

static void free_sides(side sides[2], vfl_job *job)
{
    for (size_t rank = 0; rank < 2; rank++) {
        SSL_free(sides[rank].connection.ssl);
        close(sides[rank].socket);
        vfl_credentials_free(&sides[rank].keys);
    }
    vfl_job_free(job);
}

START_TEST(pinned_sides_know_each_other_over_tls_1_3)
{
    side sides[2] = {0};
    vfl_job *job = pin_sides(sides);

    connect_sides(sides, (size_t)_i);
    for (size_t rank = 0; rank < 2; rank++) {
        ck_assert_int_eq(sides[rank].status, VFL_OK);
        ck_assert_uint_eq(sides[rank].connection.peer, 1 - rank);
        ck_assert_int_eq(SSL_version(sides[rank].connection.ssl), TLS1_3_VERSION);
    }
    free_sides(sides, job);
}

START_TEST(showing_a_pinned_key_is_not_enough_without_its_secret)
{
    side sides[2] = {0};
    vfl_job *job = pin_sides(sides);

    /* Nor does it help to hold the victim's own secret. */
    memcpy(sides[1].keys.identity.secret_key, sides[0].keys.identity.secret_key, 32);
    connect_sides(sides, (size_t)_i);
    ck_assert_int_eq(sides[0].status, VFL_EPROTO);
    ck_assert_ptr_nonnull(strstr(sides[0].error.message, "guest cannot prove its identity"));
    ck_assert_ptr_null(sides[0].connection.ssl);
    free_sides(sides, job);
}

START_TEST(another_key_is_named_at_both_ends)
{
    side sides[2] = {0};
    vfl_job *job = pin_sides(sides);

    vfl_key_pair_new(&sides[1].keys.identity);
    connect_sides(sides, (size_t)_i);
    ck_assert_int_eq(sides[0].status, VFL_EPROTO);
    ck_assert_int_eq(sides[1].status, VFL_EINPUT);
    for (size_t rank = 0; rank < 2; rank++)
        ck_assert_ptr_nonnull(strstr(sides[rank].error.message, "guest shows the identity"));
    free_sides(sides, job);
}

#define OURS "a=1\0b=two"
#define COMPARE(theirs, length)                                                                    \
    vfl_settings_compare(OURS, sizeof OURS, theirs, length, "host", &test_err)

START_TEST(settings_are_compared_key_by_key)
{
    OK(COMPARE(OURS, sizeof OURS));
    OK(COMPARE("b=two\0a=1", sizeof OURS));
    FAILS(COMPARE("a=1\0b=three", 12), VFL_EINPUT, "b is two here, but three at host");
    FAILS(COMPARE("a=1\0c=two", 10), VFL_EINPUT, "b is two here, but not set at host");
    FAILS(COMPARE(OURS "\0c=3", sizeof OURS + 4), VFL_EINPUT, "c is not set here, but 3");
    for (size_t length = 0; length < sizeof OURS; length++)
        ck_assert_int_eq(COMPARE(OURS, length),
                         length == 0 || length == 4 ? VFL_EINPUT : VFL_EPROTO);
}

/* The host sends the guest its number. With no place for it, the host fails instead. */
static vfl_status pass_number(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                              vfl_error *err)
{
    const size_t party = vfl_net_party(net);
    size_t spare = 0;

    (void)job;
    (void)notes;
    if (party == VFL_GUEST)
        return vfl_net_receive(net, VFL_FIRST_HOST, "ready", context != NULL ? context : &spare, 1,
                               sizeof party, err);
    if (party == VFL_FIRST_HOST && context == NULL)
        return vfl_fail(err, VFL_EINPUT, "line %d is bad", 7);
    return party == VFL_ARBITER
               ? VFL_OK
               : vfl_net_send(net, VFL_GUEST, "ready", &party, 1, sizeof party, err);
}

START_TEST(a_process_can_run_one_job_after_another_even_a_failed_one)
{
    vfl_job *job = job_of(JOB);

    for (size_t round = 0; round < 3; round++) {
        size_t number = 0;
        OK(vfl_launch_threads(job, &(vfl_command){"test", pass_number, &number, .quiet = true},
                              &test_err));
        ck_assert_uint_eq(number, VFL_FIRST_HOST);
        FAILS(vfl_launch_threads(job, &(vfl_command){"test", pass_number, NULL, .quiet = true},
                                 &test_err),
              VFL_EINPUT, "host: line 7 is bad");
    }
    vfl_job_free(job);
}

static const struct {
    const char *kind;
    double value;
    const char *refusal;
} refused[] = {
    {"gossip", 1, "it needs a row in fl/net/kinds.c"},
    {"shared-model", 1, "may not go from host to guest"},
    {"shard-data", 1, "may not go from host to guest"},
    {"freedom", NAN, "host sent a \"freedom\" message with a value out of range"},
    {"encrypted-scores", 1, "host sent a \"encrypted-scores\" message with a value out of range"},
};

static vfl_status pass_refused(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                               vfl_error *err)
{
    const int which = *(const int *)context;
    double value = refused[which].value;

    (void)job;
    (void)notes;
    if (vfl_net_party(net) == VFL_GUEST)
        return vfl_net_receive(net, VFL_FIRST_HOST, refused[which].kind, &value, 1, sizeof value,
                               err);
    if (vfl_net_party(net) == VFL_FIRST_HOST)
        return vfl_net_send(net, VFL_GUEST, refused[which].kind, &value, 1, sizeof value, err);
    return VFL_OK;
}

START_TEST(a_message_must_agree_with_the_table_of_kinds)
{
    vfl_job *job = job_of(JOB);

    FAILS(vfl_launch_threads(job, &(vfl_command){"test", pass_refused, &_i, .quiet = true},
                             &test_err),
          VFL_EPROTO, refused[_i].refusal);
    vfl_job_free(job);
}

/* The host says hello again, as another release would. */
static vfl_status say_hello_as(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                               vfl_error *err)
{
    const struct {
        uint64_t protocol;
        char release[32];
    } hello = {*(const uint64_t *)context, "99.0"};
    char settings[VFL_SETTINGS_LIMIT], heard[sizeof hello];
    size_t length = 0;

    (void)job;
    (void)notes;
    if (vfl_net_party(net) == VFL_GUEST)
        return vfl_say_hello(net, "test", err);
    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "hello", heard, 1, sizeof heard, err));
    VFL_TRY(vfl_net_peek(net, VFL_GUEST, "settings", &length, sizeof settings, 1, err));
    VFL_TRY(vfl_net_receive(net, VFL_GUEST, "settings", settings, length, 1, err));
    VFL_TRY(vfl_net_send(net, VFL_GUEST, "hello", &hello, 1, sizeof hello, err));
    return vfl_net_send(net, VFL_GUEST, "settings", settings, length, 1, err);
}

START_TEST(releases_work_together_while_they_share_a_protocol)
{
    vfl_job *job = job_of(JOB);
    uint64_t protocol = VFL_PROTOCOL_VERSION;
    const vfl_command command = {"test", say_hello_as, &protocol, .quiet = true};

    OK(vfl_launch_threads(job, &command, &test_err));
    protocol++;
    FAILS(vfl_launch_threads(job, &command, &test_err), VFL_EINPUT,
          "runs vfl 99.0, which speaks protocol");
    vfl_job_free(job);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_frame_must_be_what_is_due);
    tcase_add_loop_test(tests, pinned_sides_know_each_other_over_tls_1_3, 0, 2);
    tcase_add_loop_test(tests, showing_a_pinned_key_is_not_enough_without_its_secret, 0, 2);
    tcase_add_loop_test(tests, another_key_is_named_at_both_ends, 0, 2);
    tcase_add_test(tests, settings_are_compared_key_by_key);
    tcase_add_test(tests, a_process_can_run_one_job_after_another_even_a_failed_one);
    tcase_add_loop_test(tests, a_message_must_agree_with_the_table_of_kinds, 0, VFL_COUNT(refused));
    tcase_add_test(tests, releases_work_together_while_they_share_a_protocol);
}
