#include "tests/support/ciphers.h"

#include "core/paillier/number.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The primes are the first suitable ones from seeded starts, or from the ends of their range. */
static struct {
    const char *name;
    unsigned bits;
    vfl_private_key *secret;
} keys[] = {{"toy", 0, NULL},         {"1024", 1024, NULL}, {"2048", 2048, NULL},
            {"3072", 3072, NULL},     {"4096", 4096, NULL}, {"2048-low", 2048, NULL},
            {"2048-high", 2048, NULL}};

typedef struct {
    const char *name;
    void (*test)(subject *);
    const vfl_cipher_ops *ops;
    vfl_device_kind kind;
    size_t key;
} run;

static run runs[1024];
static int run_count;

/* Step p by `step` until it is prime and, if q is given, makes a key with it. */
static void search(vfl_private_key **out, mpz_t p, mpz_srcptr q, int step)
{
    mpz_setbit(p, 0);
    mpz_setbit(p, 1);
    while (!mpz_probab_prime_p(p, 1) ||
           (q != NULL && vfl_private_key_from_primes(out, p, q, &test_err) != VFL_OK))
        (step > 0 ? mpz_add_ui : mpz_sub_ui)(p, p, 4);
}

static const vfl_private_key *get_key(size_t index)
{
    const unsigned bits = keys[index].bits;
    const int kind = 1 << index;
    mpz_t primes[2];

    if (keys[index].secret != NULL)
        return keys[index].secret;
    for (unsigned long i = 0; i < 2; i++) {
        mpz_ptr p = primes[i];

        mpz_init(p);
        if (kind == KEY_TOY) {
            mpz_set_ui(p, 7);
        } else if (kind == KEY_LOW) {
            mpz_setbit(p, bits - 1);
            mpz_sqrt(p, p);
            mpz_add_ui(p, p, 1);
        } else if (kind == KEY_HIGH) {
            mpz_setbit(p, bits / 2);
            mpz_sub_ui(p, p, 1);
        } else {
            mpz_ui_pow_ui(p, 3 + 4 * i, bits);
            mpz_tdiv_r_2exp(p, p, bits / 2);
            mpz_setbit(p, bits / 2 - 1);
            mpz_setbit(p, bits / 2 - 2);
        }
    }
    const int step = kind == KEY_HIGH ? -1 : 1;
    search(NULL, primes[0], NULL, step);
    search(&keys[index].secret, primes[1], primes[0], step);
    mpz_clears(primes[0], primes[1], NULL);
    return keys[index].secret;
}

static bool is_wanted(const char *variable, const char *name)
{
    const char *list = getenv(variable);

    if (list == NULL)
        return true;
    for (; *list != '\0'; list += strcspn(list, ","), list += *list == ',')
        if (strcspn(list, ",") == strlen(name) && strncmp(list, name, strlen(name)) == 0)
            return true;
    return false;
}

static void close_subject(subject *s)
{
    while (s->vector_count > 0)
        s->ops->vector_free(s->cipher, s->vectors[--s->vector_count]);
    if (s->cipher != NULL)
        s->ops->close(s->cipher);
    s->cipher = NULL;
}

void reopen(subject *s, const vfl_private_key *secret, bool decrypts, size_t encryptions)
{
    vfl_cipher *cipher = NULL;

    close_subject(s);
    s->secret = secret;
    s->key = &secret->pub;
    s->words = s->key->words;
    s->width = 2 * s->words;
    expect_ok(s, "open",
              s->ops->open(&cipher, s->key, decrypts ? secret : NULL, encryptions, &test_err));
    s->cipher = cipher;
    ck_assert_msg(cipher->ops == s->ops && cipher->key == s->key, "%s: open", s->label);
}

START_TEST(cipher_test)
{
    static subject s; /* a failed test leaves it open */
    const run *r = &runs[_i];

    close_subject(&s);
    vfl_arena_free(&s.arena);
    s = (subject){.ops = r->ops,
                  .on_gpu = r->kind == VFL_DEVICE_GPU,
                  .is_reference = r->kind == VFL_DEVICE_REFERENCE};
    snprintf(s.label, sizeof s.label, "%s, key %s, %s", r->ops->name, keys[r->key].name, r->name);
    if (getenv("VFL_TEST_VERBOSE") != NULL)
        fprintf(stderr, "%.2f %s\n", vfl_now(), s.label);
    reopen(&s, get_key(r->key), true, 100);
    r->test(&s);
    close_subject(&s);
    vfl_arena_free(&s.arena);
}
END_TEST

START_TEST(gpu_ciphers)
{
    ck_assert_ptr_null(test_device(VFL_DEVICE_GPU));
}
END_TEST

START_TEST(unsupported_back_end)
{
    char reason[64];

    snprintf(reason, sizeof reason, "this machine cannot run \"%s\"", runs[_i].ops->name);
    test_skip(reason);
}
END_TEST

static void add_runs(TCase *tests, run r, int key_set, bool first_call)
{
    assert((size_t)run_count + VFL_COUNT(keys) < VFL_COUNT(runs));
    if (first_call && !r.ops->supports(&get_key(2)->pub)) {
        runs[run_count++] = r;
        tcase_add_loop_test(tests, unsupported_back_end, run_count - 1, run_count);
    }
    for (r.key = 0; r.key < VFL_COUNT(keys); r.key++) {
        if ((key_set >> r.key & 1) == 0 || !is_wanted("VFL_TEST_KEY", keys[r.key].name) ||
            !r.ops->supports(&get_key(r.key)->pub))
            continue;
        runs[run_count++] = r;
        tcase_add_loop_test(tests, cipher_test, run_count - 1, run_count);
    }
}

void add_cipher_test(TCase *tests, const char *name, void (*test)(subject *), int key_set)
{
    static const vfl_device_kind kinds[] = {VFL_DEVICE_REFERENCE, VFL_DEVICE_CPU, VFL_DEVICE_GPU};
    static vfl_device devices[VFL_COUNT(kinds)];
    static bool started;

    if (!is_wanted("VFL_TEST_ONLY", name))
        return;
    for (size_t d = 0; d < VFL_COUNT(kinds); d++) {
        if (!started && vfl_device_open(&devices[d], kinds[d], 0, &test_err) != VFL_OK)
            tcase_add_test(tests, gpu_ciphers);
        if (devices[d].kind != kinds[d])
            continue;
        for (const vfl_cipher_ops *const *ops = vfl_cipher_back_ends(&devices[d]); *ops; ops++)
            if (is_wanted("VFL_TEST_BACK_END", (*ops)->name) ||
                is_wanted("VFL_TEST_BACK_END", vfl_device_name(&devices[d])))
                add_runs(tests, (run){name, test, *ops, kinds[d], 0}, key_set, !started);
    }
    started = true;
}

void expect_ok(const subject *s, const char *what, vfl_status status)
{
    ck_assert_msg(status == VFL_OK, "%s: %s: %s", s->label, what, test_err.message);
}

size_t batch(const subject *s, size_t cpu, size_t gpu)
{
    const size_t wanted = s->on_gpu && getenv("VFL_TEST_SMALL") == NULL ? gpu : cpu;
    const size_t slowness = (s->words > 32 ? s->words / 8 : 1) * (s->is_reference ? 2 : 1);

    return vfl_max(wanted / slowness, vfl_min(wanted, 3)) | 1;
}

uint64_t *new_words(subject *s, size_t count)
{
    uint64_t *words = VFL_NEW(&s->arena, uint64_t, count);

    ck_assert_ptr_nonnull(words);
    return words;
}

vfl_vector *new_vector(subject *s, size_t capacity)
{
    ck_assert(s->vector_count < VFL_COUNT(s->vectors));
    DO(s, vector_new, &s->vectors[s->vector_count], capacity);
    return s->vectors[s->vector_count++];
}

vfl_vector *vector_of(subject *s, const uint64_t *wire, size_t count)
{
    vfl_vector *vector = new_vector(s, count);

    DO(s, from_wire, vector, wire, count);
    return vector;
}

uint64_t *wire_of(subject *s, const vfl_vector *vector, size_t count)
{
    uint64_t *wire = new_words(s, count * s->width);

    memset(wire, 0xa5, count * s->width * sizeof *wire);
    DO(s, to_wire, wire, vector, count);
    return wire;
}

static void long_runs(mpz_t out, size_t bits)
{
    mpz_set_ui(out, 0);
    for (size_t at = 0, set = test_random() & 1; at < bits; set ^= 1)
        for (size_t left = 1 + test_random() % 300; left > 0 && at < bits; left--, at++)
            if (set)
                mpz_setbit(out, at);
}

void operand(mpz_t out, const mpz_t bound, const mpz_t n, size_t i)
{
    const size_t bits = mpz_sizeinbase(bound, 2);
    uint64_t words[2 * VFL_MAX_KEY_WORDS + 2];

    mpz_set_ui(out, 0);
    if (i < 5) { /* -2 to 2 */
        mpz_set_si(out, (long)i - 2);
    } else if (i < 11) { /* n - 1 to n + 1, and their negatives: extreme base-n digits */
        mpz_add_ui(out, n, i % 3);
        mpz_sub_ui(out, out, 1);
        mpz_mul_si(out, out, i < 8 ? 1 : -1);
    } else if (i < 15) { /* a single bit, and all the bits under it */
        mpz_setbit(out, i < 13 ? bits - 1 : bits / 2);
        mpz_sub_ui(out, out, i & 1);
    } else if (i % 2 == 0) {
        long_runs(out, bits - 1);
    } else {
        for (size_t k = 0; k < bits / 64 + 2; k++)
            words[k] = test_random();
        vfl_number_read(out, words, bits / 64 + 2);
    }
    mpz_mod(out, out, bound);
}

uint64_t *new_operands(subject *s, size_t first, size_t count)
{
    uint64_t *wire = new_words(s, count * s->width);
    mpz_t x;

    mpz_init(x);
    for (size_t i = 0; i < count; i++) {
        operand(x, s->key->n_squared, s->key->n, first + i);
        if (mpz_sgn(x) == 0)
            mpz_set(x, s->key->h);
        vfl_number_write(wire + i * s->width, s->width, x);
    }
    mpz_clear(x);
    return wire;
}

/* Successive powers of h are randomisers enough for a test, at one product each. */
uint64_t *oracle_encrypt(subject *s, const uint64_t *residues, size_t count)
{
    uint64_t *wire = new_words(s, count * s->width);
    mpz_t c, r;

    mpz_init(c);
    mpz_init_set_ui(r, 1);
    for (size_t i = 0; i < count; i++) {
        mpz_mul(r, r, s->key->h);
        mpz_mod(r, r, s->key->n_squared);
        vfl_number_read(c, residues + i * s->words, s->words);
        mpz_mul(c, c, s->key->n);
        mpz_add_ui(c, c, 1);
        mpz_mul(c, c, r);
        mpz_mod(c, c, s->key->n_squared);
        vfl_number_write(wire + i * s->width, s->width, c);
    }
    mpz_clears(c, r, NULL);
    return wire;
}

void expect_equal(const subject *s, const char *what, const uint64_t *got, const uint64_t *wanted,
                  size_t words, size_t count)
{
    char list[160] = "";
    size_t wrong = 0;
    size_t first = 0;

    for (size_t i = 0; i < count; i++) {
        if (memcmp(got + i * words, wanted + i * words, words * sizeof *got) == 0)
            continue;
        first = wrong == 0 ? i : first;
        if (wrong++ < 12)
            snprintf(list + strlen(list), sizeof list - strlen(list), " %zu", i);
    }
    if (wrong == 0)
        return;

    mpz_t a, b, quotient, rest;
    size_t word = 0;
    size_t wrong_words = 0;
    got += first * words;
    wanted += first * words;
    for (size_t k = words; k-- > 0;) {
        word = got[k] != wanted[k] ? k : word;
        wrong_words += got[k] != wanted[k];
    }
    mpz_inits(quotient, rest, NULL);
    mpz_sub(rest, mpz_roinit_n(a, got, (mp_size_t)words),
            mpz_roinit_n(b, wanted, (mp_size_t)words));
    mpz_tdiv_qr(quotient, rest, rest, s->key->n);
    /* Printed at once, in case a later test crashes. */
    gmp_fprintf(stderr,
                "%s: %s: %zu of %zu elements are wrong:%s\n  element %zu: %zu of %zu words differ, "
                "first word %zu: got %016lx, wanted %016lx\n  got - wanted = q n + r, where q has "
                "%zu bits and r %zu (signs %d, %d); got is%s zero, and%s under n^2\n",
                s->label, what, wrong, count, list, first, wrong_words, words, word, got[word],
                wanted[word], mpz_sizeinbase(quotient, 2), mpz_sizeinbase(rest, 2),
                mpz_sgn(quotient), mpz_sgn(rest), mpz_sgn(a) == 0 ? "" : " not",
                mpz_cmp(a, s->key->n_squared) < 0 ? "" : " not");
    mpz_clears(quotient, rest, NULL);
    ck_abort_msg("%s: %s: %zu of %zu elements are wrong, first %zu", s->label, what, wrong, count,
                 first);
}

void expect_vector(subject *s, const char *what, const vfl_vector *got, const uint64_t *wanted,
                   size_t count)
{
    expect_equal(s, what, wire_of(s, got, count), wanted, s->width, count);
}

/* Paillier's own formula, without the CRT: m = L(c^phi mod n^2) / phi mod n. */
static void oracle_decrypt(const subject *s, mpz_t m, const mpz_t c)
{
    mpz_srcptr n = s->key->n;
    mpz_t phi;

    mpz_init(phi);
    mpz_sub(phi, n, s->secret->p);
    mpz_sub(phi, phi, s->secret->q);
    mpz_add_ui(phi, phi, 1);
    mpz_powm(m, c, phi, s->key->n_squared);
    mpz_tdiv_q(m, m, n);
    mpz_invert(phi, phi, n);
    mpz_mul(m, m, phi);
    mpz_mod(m, m, n);
    mpz_clear(phi);
}

/* One decryption checks the sum of the plaintexts, each weighted by its place. */
static bool sums_agree(const subject *s, const uint64_t *wire, const uint64_t *residues,
                       size_t count)
{
    mpz_t holder, running, total, sum;
    bool reduced = true;

    mpz_init_set_ui(running, 1);
    mpz_init_set_ui(total, 1);
    mpz_init(sum);
    for (size_t i = 0; i < count; i++) {
        mpz_roinit_n(holder, wire + i * s->width, (mp_size_t)s->width);
        reduced &= mpz_sgn(holder) > 0 && mpz_cmp(holder, s->key->n_squared) < 0;
        mpz_mul(running, running, holder);
        mpz_mod(running, running, s->key->n_squared);
        mpz_mul(total, total, running);
        mpz_mod(total, total, s->key->n_squared);
        mpz_addmul_ui(sum, mpz_roinit_n(holder, residues + i * s->words, (mp_size_t)s->words),
                      count - i);
    }
    oracle_decrypt(s, total, total);
    const bool agree = mpz_congruent_p(total, sum, s->key->n) != 0;
    mpz_clears(running, total, sum, NULL);
    ck_assert_msg(reduced, "%s: a ciphertext is 0 or not under n^2", s->label);
    return agree;
}

void expect_plaintexts(subject *s, const char *what, const uint64_t *wire, const uint64_t *residues,
                       size_t count)
{
    const bool toy = s->key->bits < 1024;
    size_t first = 0;
    char where[160];

    if (!toy && sums_agree(s, wire, residues, count))
        return;
    while (!toy && count > 32) { /* close in on the first wrong one */
        const size_t half = count / 2;
        const bool agree =
            sums_agree(s, wire + first * s->width, residues + first * s->words, half);

        first += agree ? half : 0;
        count = agree ? count - half : half;
    }

    uint64_t *got = new_words(s, count * s->words);
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        mpz_t c, m;

        mpz_init(m);
        oracle_decrypt(s, m, mpz_roinit_n(c, wire + (first + i) * s->width, (mp_size_t)s->width));
        vfl_number_write(got + i * s->words, s->words, m);
        mpz_clear(m);
    }
    snprintf(where, sizeof where, "%s (plaintexts, counted from element %zu)", what, first);
    expect_equal(s, where, got, residues + first * s->words, s->words, count);
    ck_assert_msg(toy, "%s: %s: a ciphertext is not a unit", s->label, what);
}
