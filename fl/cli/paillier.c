/* vfl paillier: the library's operations on keys and numbers in python-paillier's formats.
 *
 * A ciphertext stands for an integer times 16 to the exponent. Integers of any length and doubles
 * are encoded exactly. The exponent is public; encrypt uses -32 for all but the tiniest numbers,
 * so that it does not show their sizes. Multiplying by a fraction lowers it and lengthens the
 * integer. decrypt reports an overflow if that lies between n/3 and 2n/3. One that has wrapped
 * further looks random, so a product's integer is also refused within 32 bits of n/3, and multiply
 * refuses an exponent that has outrun the key. */
#include "core/base/key_file.h"
#include "fl/cli/commands.h"
#include "fl/cli/operand.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    KEY_FILE_BYTES = 65536,
};

typedef struct {
    const char *operands[4]; /* the operation, the key's file, A and B */
    size_t operand_count;
    const char *device, *key_bits; /* the options, or NULL */
    vfl_paillier *key;
    vfl_arena arena;
    vfl_notes notes;
} request;

static vfl_status status_of(int result, vfl_error *err)
{
    if (result == 0)
        return VFL_OK;
    return vfl_fail(err, result == VFL_PAILLIER_BAD_INPUT ? VFL_EINPUT : VFL_EDEVICE, "%s",
                    vfl_paillier_error());
}

static vfl_status open_key(request *r, const char *device, vfl_error *err)
{
    const char *path = r->operands[1];
    char *text = VFL_NEW(&r->arena, char, KEY_FILE_BYTES);

    VFL_TRY(vfl_arena_check(&r->arena, err));
    VFL_TRY(vfl_key_file_read(text, KEY_FILE_BYTES, path, err));
    const vfl_status status = status_of(vfl_paillier_open(&r->key, text, device), err);
    if (status == VFL_EINPUT)
        return vfl_fail(err, status, "%s: %s", path, err->message);
    if (status == VFL_OK && vfl_paillier_private_key(r->key) != NULL)
        vfl_key_file_check_mode(path, &r->notes);
    return status;
}

/* Like vfl identity, it never replaces a key, and prints the public half of one that exists. */
static vfl_status keygen(request *r, vfl_error *err)
{
    const char *path = r->operands[1];
    unsigned bits = 2048;

    if (r->key_bits != NULL)
        VFL_TRY(vfl_parse_key_bits(&bits, r->key_bits, err));
    if (access(path, F_OK) == 0) {
        VFL_TRY(open_key(r, "cpu", err));
        if (r->key_bits != NULL && bits != 64 * vfl_paillier_words(r->key))
            return vfl_fail(err, VFL_EINPUT, "%s exists, and holds a key of another size", path);
        vfl_note(&r->notes, "%s exists, and is kept; this is its public key", path);
    } else {
        VFL_TRY(status_of(vfl_paillier_generate(&r->key, bits, "cpu"), err));
        VFL_TRY(vfl_key_file_create(path, vfl_paillier_private_key(r->key), err));
        if (bits < 2048)
            vfl_warn(&r->notes, "a key of %u bits is too short to protect real data", bits);
    }
    puts(vfl_paillier_public_key(r->key));
    return VFL_OK;
}

/* Operand 2 is A, and 3 is B. */
static vfl_status read_operand(vfl_operand *out, request *r, size_t operand, bool encrypted,
                               int largest_exponent, vfl_error *err)
{
    VFL_TRY(vfl_operand_read(out, &r->arena, r->key, r->operands[operand], largest_exponent, err));
    if (out->encrypted != encrypted)
        return vfl_fail(err, VFL_EINPUT, "%s is %s, but %s needs %s there", out->name,
                        encrypted ? "not encrypted" : "encrypted", r->operands[0],
                        encrypted ? "ciphertexts" : "plain numbers");
    return VFL_OK;
}

/* Encrypt plain numbers, or decrypt encrypted ones. */
static vfl_status convert(request *r, vfl_operand *numbers, vfl_error *err)
{
    const vfl_operand in = *numbers;

    *numbers = vfl_operand_new(&r->arena, r->key, in.name, !in.encrypted, in.count);
    numbers->exponents = in.exponents;
    VFL_TRY(vfl_arena_check(&r->arena, err));
    return status_of(
        in.encrypted
            ? vfl_paillier_decrypt(r->key, numbers->values, numbers->words, in.values, in.count)
            : vfl_paillier_encrypt(r->key, numbers->values, in.values, in.words, in.count),
        err);
}

static vfl_status print_converted(request *r, bool encrypted, vfl_error *err)
{
    vfl_operand numbers;

    VFL_TRY(read_operand(&numbers, r, 2, encrypted, VFL_USUAL_EXPONENT, err));
    VFL_TRY(convert(r, &numbers, err));
    return vfl_operand_print(&numbers, r->key, err);
}

static vfl_status encrypt(request *r, vfl_error *err)
{
    return print_converted(r, false, err);
}

static vfl_status decrypt(request *r, vfl_error *err)
{
    return print_converted(r, true, err);
}

/* Give both operands one length, by repeating a single number. */
static vfl_status pair_up(request *r, vfl_operand *a, vfl_operand *b, vfl_error *err)
{
    vfl_operand *shorter = a->count < b->count ? a : b;
    const vfl_operand one = *shorter;

    if (a->count == b->count)
        return VFL_OK;
    if (one.count != 1)
        return vfl_fail(err, VFL_EINPUT, "%s has %zu numbers and %s has %zu; give as many, or one",
                        a->name, a->count, b->name, b->count);
    *shorter =
        vfl_operand_new(&r->arena, r->key, one.name, one.encrypted, vfl_max(a->count, b->count));
    VFL_TRY(vfl_arena_check(&r->arena, err));
    for (size_t i = 0; i < shorter->count; i++) {
        memcpy(shorter->values + i * one.words, one.values, one.words * sizeof *one.values);
        shorter->exponents[i] = one.exponents[0];
    }
    return VFL_OK;
}

/* Bring down to the other's each exponent that is the higher, by multiplying the mantissa. */
static vfl_status lower_exponents(request *r, vfl_operand *numbers, const vfl_operand *other,
                                  vfl_error *err)
{
    const vfl_operand factors = vfl_operand_new(&r->arena, r->key, "", false, numbers->count);

    VFL_TRY(vfl_arena_check(&r->arena, err));
    for (size_t i = 0; i < numbers->count; i++) {
        const int gap = numbers->exponents[i] - other->exponents[i];
        const size_t bit = gap > 0 ? 4 * (size_t)gap : 0;

        if (bit >= 64 * factors.words)
            return vfl_fail(err, VFL_EINPUT,
                            "number %zu: the exponents %d and %d are too far apart for this key",
                            i + 1, numbers->exponents[i], other->exponents[i]);
        factors.values[i * factors.words + bit / 64] = (uint64_t)1 << bit % 64;
        numbers->exponents[i] -= (int)(bit / 4);
    }
    return status_of(vfl_paillier_multiply(r->key, numbers->values, numbers->values, factors.values,
                                           factors.words, numbers->count),
                     err);
}

static vfl_status print_rerandomised(request *r, vfl_operand *numbers, vfl_error *err)
{
    VFL_TRY(status_of(
        vfl_paillier_rerandomise(r->key, numbers->values, numbers->values, numbers->count), err));
    return vfl_operand_print(numbers, r->key, err);
}

static vfl_status add(request *r, vfl_error *err)
{
    vfl_operand a, b;

    VFL_TRY(read_operand(&a, r, 2, true, 0, err));
    VFL_TRY(vfl_operand_read(&b, &r->arena, r->key, r->operands[3], VFL_USUAL_EXPONENT, err));
    if (!b.encrypted)
        VFL_TRY(convert(r, &b, err));
    VFL_TRY(pair_up(r, &a, &b, err));
    VFL_TRY(lower_exponents(r, &a, &b, err));
    VFL_TRY(lower_exponents(r, &b, &a, err));
    VFL_TRY(status_of(vfl_paillier_add(r->key, a.values, a.values, b.values, a.count), err));
    return print_rerandomised(r, &a, err);
}

static vfl_status multiply(request *r, vfl_error *err)
{
    vfl_operand a, b;

    VFL_TRY(read_operand(&a, r, 2, true, 0, err));
    VFL_TRY(read_operand(&b, r, 3, false, INT_MAX, err));
    VFL_TRY(pair_up(r, &a, &b, err));
    for (size_t i = 0; i < a.count; i++) {
        a.exponents[i] += b.exponents[i];
        if (b.exponents[i] < 0 && -4 * a.exponents[i] >= 64 * (int)vfl_paillier_words(r->key))
            return vfl_fail(err, VFL_EINPUT,
                            "number %zu: the exponent %d has outrun the key; multiply the plain "
                            "factors together first",
                            i + 1, a.exponents[i]);
    }
    VFL_TRY(status_of(vfl_paillier_multiply(r->key, a.values, a.values, b.values, b.words, a.count),
                      err));
    return print_rerandomised(r, &a, err);
}

static const struct {
    const char *name, *usage;
    size_t operands;
    vfl_status (*run)(request *r, vfl_error *err);
} operations[] = {
    {"keygen", "KEY.json [--key-bits BITS]", 2, keygen},
    {"encrypt", "KEY.json NUMBERS [--device NAME]", 3, encrypt},
    {"decrypt", "KEY.json CIPHERTEXTS [--device NAME]", 3, decrypt},
    {"add", "KEY.json CIPHERTEXTS CIPHERTEXTS|NUMBERS [--device NAME]", 4, add},
    {"multiply", "KEY.json CIPHERTEXTS NUMBERS [--device NAME]", 4, multiply},
};

/* An option has two dashes, so that -1.5 is a number. pheutil's users put "--" before it. */
static vfl_status parse_arguments(request *r, vfl_names arguments, vfl_error *err)
{
    for (size_t i = 0; i < arguments.count; i++) {
        const char *argument = arguments.items[i];
        const bool device = strcmp(argument, "--device") == 0;

        if (device || strcmp(argument, "--key-bits") == 0) {
            if (++i == arguments.count)
                return vfl_fail(err, VFL_EINPUT, "%s needs a value", argument);
            *(device ? &r->device : &r->key_bits) = arguments.items[i];
        } else if (strncmp(argument, "--", 2) != 0) {
            if (r->operand_count < VFL_COUNT(r->operands))
                r->operands[r->operand_count] = argument;
            r->operand_count++;
        } else if (argument[2] != '\0') {
            return vfl_fail(err, VFL_EINPUT, "unknown option \"%s\"; see vfl --help", argument);
        }
    }
    return VFL_OK;
}

static vfl_status run(request *r, vfl_names arguments, vfl_error *err)
{
    VFL_TRY(parse_arguments(r, arguments, err));
    for (size_t i = 0; r->operand_count > 0 && i < VFL_COUNT(operations); i++) {
        const bool makes_key = operations[i].run == keygen;

        if (strcmp(r->operands[0], operations[i].name) != 0)
            continue;
        if (r->operand_count != operations[i].operands ||
            (makes_key ? r->device : r->key_bits) != NULL)
            return vfl_fail(err, VFL_EINPUT, "use: vfl paillier %s %s", operations[i].name,
                            operations[i].usage);
        if (!makes_key)
            VFL_TRY(open_key(r, r->device != NULL ? r->device : "auto", err));
        VFL_TRY(operations[i].run(r, err));
        if (fflush(stdout) != 0 || ferror(stdout))
            return vfl_fail(err, VFL_EIO, "cannot print the result: %s", strerror(errno));
        return VFL_OK;
    }
    return vfl_fail(err, VFL_EINPUT,
                    "vfl paillier takes keygen, encrypt, decrypt, add or multiply; see vfl --help");
}

int vfl_command_paillier(vfl_names arguments)
{
    request r = {.notes = {.speaker = "vfl"}};
    vfl_error err;
    const vfl_status status = run(&r, arguments, &err);

    vfl_paillier_close(r.key);
    vfl_arena_free(&r.arena);
    vfl_notes_free(&r.notes);
    return vfl_exit_status(status, "vfl", &err);
}
