/* Two TLS sessions that write at each other, over a pair of small sockets, past a key's limit. */
#include "fl/net/credentials.h"
#include "fl/net/key_update.h"
#include "fl/net/line.h"
#include "fl/net/tls.h"
#include "tests/support/harness.h"

#include <pthread.h>
#include <sys/socket.h>

#define RECORDS (VFL_RECORDS_A_KEY + 1000)

typedef struct {
    vfl_credentials credentials;
    vfl_connection connection;
    int socket;
    size_t peer;
    size_t updates_heard, sent, received;
} end;

static void *shake_hands(void *argument)
{
    end *e = argument;
    vfl_error err;

    return vfl_tls_connect(&e->credentials, &e->connection, e->socket, e->peer, vfl_now() + 60,
                           &err) == VFL_OK
               ? e
               : NULL;
}

static void count_updates(int writing, int version, int type, const void *bytes, size_t length,
                          SSL *ssl, void *argument)
{
    end *e = argument;

    (void)version;
    (void)ssl;
    e->updates_heard += !writing && type == SSL3_RT_HANDSHAKE && length > 0 &&
                        *(const uint8_t *)bytes == SSL3_MT_KEY_UPDATE;
}

/* Write one-byte records until the buffers are full, so that both ends are blocked as their keys
 * fall due. Gives whether any byte moved. */
static bool write_some(end *e)
{
    const vfl_line line = vfl_line_of_tls(e->connection.ssl);
    const size_t before = e->sent;
    static uint8_t byte; /* a write that is tried again must come from the same place */

    for (size_t moved = 1; moved > 0 && e->sent < RECORDS; e->sent += moved) {
        byte = (uint8_t)e->sent;
        if (vfl_line_move(line, &byte, 1, true, &moved) == VFL_LINE_BROKEN)
            ck_abort_msg("a write failed");
    }
    vfl_line_flush(line);
    return e->sent > before;
}

static bool read_some(end *e)
{
    const size_t before = e->received;
    uint8_t byte = 0;

    for (size_t moved = 1; moved > 0; e->received += moved) {
        const vfl_line_state state =
            vfl_line_move(vfl_line_of_tls(e->connection.ssl), &byte, 1, false, &moved);
        if (state == VFL_LINE_BROKEN || (moved > 0 && byte != (uint8_t)e->received))
            ck_abort_msg("byte %zu was lost", e->received);
    }
    return e->received > before;
}

START_TEST(both_ends_change_their_keys_under_load_and_lose_nothing)
{
    const char *text = "{\"output\": \"out\", \"hosts\": [{}]}";
    end ends[2] = {{.peer = VFL_FIRST_HOST}, {.peer = SIZE_MAX}};
    vfl_notes notes = {0};
    vfl_job *job = NULL;
    pthread_t answerer;
    void *answered = NULL;
    int sockets[2];

    OK(vfl_job_from_arguments(&job, (vfl_names){1, &text}, &test_err));
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, sockets), 0);
    for (size_t i = 0; i < 2; i++) {
        ends[i].socket = sockets[i];
        OK(vfl_credentials_read(&ends[i].credentials, job, VFL_GUEST + i, &notes, &test_err));
    }
    ck_assert_int_eq(pthread_create(&answerer, NULL, shake_hands, &ends[1]), 0);
    ck_assert_ptr_nonnull(shake_hands(&ends[0]));
    pthread_join(answerer, &answered);
    ck_assert_ptr_nonnull(answered);
    for (end *e = ends; e < ends + 2; e++) {
        SSL_set_msg_callback(e->connection.ssl, count_updates);
        SSL_set_msg_callback_arg(e->connection.ssl, e);
    }
    for (bool moving = true; moving;) {
        moving = write_some(&ends[0]);
        moving |= write_some(&ends[1]);
        moving |= read_some(&ends[0]);
        moving |= read_some(&ends[1]);
    }
    for (end *e = ends; e < ends + 2; e++) {
        ck_assert_uint_eq(e->received, RECORDS);
        ck_assert_uint_eq(e->updates_heard, 1);
        vfl_tls_close(e->connection.ssl);
        vfl_credentials_free(&e->credentials);
    }
    vfl_job_free(job);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, both_ends_change_their_keys_under_load_and_lose_nothing);
}
