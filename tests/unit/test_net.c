/* Seals, frames and the handshake, without MPI. tests/jobs/test_channels.py runs real ranks. */
#include "fl/net/frame.h"
#include "fl/net/handshake.h"
#include "tests/support/harness.h"

#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

START_TEST(only_the_very_piece_opens)
{
    const vfl_direction direction = {{1}, 0}, other = {{2}, 0};
    const char plain[] = "the same words, twice";
    uint8_t sealed[sizeof plain + VFL_SEAL_BYTES], again[sizeof sealed], opened[sizeof plain];

    ck_assert(vfl_seal(&direction, 5, sealed, plain, sizeof plain));
    ck_assert(vfl_seal(&direction, 6, again, plain, sizeof plain));
    ck_assert_mem_ne(sealed, again, sizeof plain);
    ck_assert(vfl_unseal(&direction, 5, opened, sizeof opened, sealed, sizeof sealed));
    ck_assert_mem_eq(opened, plain, sizeof plain);

    ck_assert(!vfl_unseal(&direction, 6, opened, sizeof opened, sealed, sizeof sealed));
    ck_assert(!vfl_unseal(&other, 5, opened, sizeof opened, sealed, sizeof sealed));
    ck_assert(!vfl_unseal(&direction, 5, opened, sizeof opened, sealed, sizeof sealed - 1));
    ck_assert(!vfl_unseal(&direction, 5, opened, sizeof opened - 1, sealed, sizeof sealed - 1));
    for (size_t bit = 0; bit < 8 * sizeof sealed; bit++) {
        memcpy(again, sealed, sizeof sealed);
        again[bit / 8] ^= (uint8_t)(1U << bit % 8);
        ck_assert(!vfl_unseal(&direction, 5, opened, sizeof opened, again, sizeof again));
        ck_assert(sodium_is_zero(opened, sizeof opened));
    }
}

START_TEST(a_seal_is_aes_gcm_as_libsodium_has_it)
{
    const vfl_direction direction = {{3}, 0};
    uint8_t plain[1000], sealed[sizeof plain + VFL_SEAL_BYTES], wanted[sizeof sealed];
    uint8_t key[32], nonce[12] = {0};

    if (!crypto_aead_aes256gcm_is_available()) {
        test_skip("libsodium has no AES on this processor");
        return;
    }
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)test_random();
    crypto_kdf_derive_from_key(key, sizeof key, UINT64_C(1) << 40, "vflpiece", direction.secret);
    crypto_aead_aes256gcm_encrypt(wanted, NULL, plain, sizeof plain, NULL, 0, NULL, nonce, key);
    ck_assert(vfl_seal(&direction, UINT64_C(1) << 40, sealed, plain, sizeof plain));
    ck_assert_mem_eq(sealed, wanted, sizeof sealed);
}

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

/* An arbiter and a guest, with or without pinned identities. */
typedef struct {
    vfl_job job;
    vfl_job_party parties[2];
    vfl_identity_text pins[2];
    vfl_handshake sides[2];
    vfl_direction sending[2], receiving[2];
} pair;

static void start_pair(pair *two, bool pinned)
{
    char folder[] = "/tmp/vfl-net-XXXXXX";
    vfl_notes notes = {0};
    vfl_key_pair key;

    *two = (pair){.parties = {{.name = "arbiter"}, {.name = "guest"}}};
    two->job = (vfl_job){.party_count = 2, .parties = two->parties, .shards = 1};
    ck_assert_ptr_nonnull(mkdtemp(folder));
    const char *path = vfl_arena_printf(&notes.arena, "%s/key", folder);
    for (size_t i = 0; i < 2; i++) {
        OK(vfl_identity_create(&key, path, &test_err));
        two->pins[i] = vfl_identity_show(key.public_key);
        FAILS(vfl_identity_create(&key, path, &test_err), VFL_EIO, "exists");
        if (pinned) {
            two->parties[i].identity = two->pins[1 - i].text;
            FAILS(vfl_handshake_start(&two->sides[i], &two->job, i, &notes, &test_err), VFL_EINPUT,
                  "no identity_file");
            two->parties[i].identity_file = path;
            FAILS(vfl_handshake_start(&two->sides[i], &two->job, i, &notes, &test_err), VFL_EINPUT,
                  "but the job pins");
            two->parties[i].identity = two->pins[i].text;
        }
        OK(vfl_handshake_start(&two->sides[i], &two->job, i, &notes, &test_err));
        unlink(path);
    }
    rmdir(folder);
    vfl_notes_free(&notes);
}

static vfl_status finish(pair *two, size_t side, size_t length)
{
    return vfl_handshake_finish(&two->sides[side], &two->sending[side], &two->receiving[side],
                                1 - side, (const uint8_t *)&two->sides[1 - side].hello, length,
                                &test_err);
}

static bool agree(pair *two)
{
    OK(finish(two, 0, sizeof(vfl_hello)));
    OK(finish(two, 1, sizeof(vfl_hello)));
    return memcmp(&two->sending[0], &two->receiving[1], sizeof(vfl_direction)) == 0 &&
           memcmp(&two->sending[1], &two->receiving[0], sizeof(vfl_direction)) == 0;
}

START_TEST(each_direction_and_run_has_its_own_secret)
{
    pair first, second;

    start_pair(&first, _i);
    start_pair(&second, _i);
    ck_assert(agree(&first) && agree(&second));
    ck_assert_mem_ne(&first.sending[0], &first.receiving[0], sizeof(vfl_direction));
    ck_assert_mem_ne(&first.sending[0], &second.sending[0], sizeof(vfl_direction));
}

START_TEST(showing_a_pinned_key_is_not_enough_without_its_secret)
{
    pair two;

    start_pair(&two, true);
    vfl_key_pair_new(&two.sides[_i].identity);
    ck_assert(!agree(&two));
}

START_TEST(a_bad_hello_is_refused)
{
    pair two;
    vfl_hello *hello = &two.sides[1].hello;

    start_pair(&two, true);
    FAILS(finish(&two, 0, sizeof *hello - 1), VFL_EPROTO, "malformed hello");
    memset(hello->fresh_key, 0, sizeof hello->fresh_key);
    FAILS(finish(&two, 0, sizeof *hello), VFL_EPROTO, "weak key");
    hello->identity[0] ^= 1;
    FAILS(finish(&two, 0, sizeof *hello), VFL_EINPUT, "guest shows the identity");
    memset(hello->identity, 0, sizeof hello->identity);
    FAILS(finish(&two, 0, sizeof *hello), VFL_EINPUT, "but none at guest");
    snprintf(hello->version, sizeof hello->version, "vfl 99");
    FAILS(finish(&two, 0, sizeof *hello), VFL_EPROTO, "guest runs \"vfl 99\"");

    start_pair(&two, false);
    hello->identity[0] = 1;
    FAILS(finish(&two, 0, sizeof *hello), VFL_EINPUT, "no identity here");
}

#define OURS "a=1\0b=two"
#define COMPARE(theirs, length)                                                                    \
    vfl_settings_compare(OURS, sizeof OURS, theirs, length, "host", &test_err)

START_TEST(settings_are_compared_line_by_line)
{
    OK(COMPARE(OURS, sizeof OURS));
    FAILS(COMPARE("a=1\0b=three", 12), VFL_EINPUT, "b is two here, but three at host");
    FAILS(COMPARE("a=1\0c=two", 10), VFL_EPROTO, "malformed");
    FAILS(COMPARE(OURS "\0c=3", sizeof OURS + 4), VFL_EPROTO, "malformed");
    for (size_t length = 0; length < sizeof OURS; length++)
        FAILS(COMPARE(OURS, length), VFL_EPROTO, "malformed");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, only_the_very_piece_opens);
    tcase_add_test(tests, a_seal_is_aes_gcm_as_libsodium_has_it);
    tcase_add_test(tests, a_frame_must_be_what_is_due);
    tcase_add_loop_test(tests, each_direction_and_run_has_its_own_secret, 0, 2);
    tcase_add_loop_test(tests, showing_a_pinned_key_is_not_enough_without_its_secret, 0, 2);
    tcase_add_test(tests, a_bad_hello_is_refused);
    tcase_add_test(tests, settings_are_compared_line_by_line);
}
