#include "core/match/fingerprint.h"

#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

static void add_text(crypto_generichash_state *state, const char *text)
{
    if (text == NULL)
        text = "";
    crypto_generichash_update(state, (const uint8_t *)text, strlen(text) + 1);
}

static void add_number(crypto_generichash_state *state, uint64_t number)
{
    crypto_generichash_update(state, (const uint8_t *)&number, sizeof number);
}

static void add_names(crypto_generichash_state *state, vfl_names names)
{
    add_number(state, names.count);
    for (size_t i = 0; i < names.count; i++)
        add_text(state, names.items[i]);
}

vfl_fingerprint vfl_fingerprint_of(const char *path, const vfl_table_options *options,
                                   const char *context)
{
    const char *texts[] = {VFL_VERSION,        context,       options->format, options->charset,
                           options->separator, options->sheet};
    crypto_generichash_state state;
    struct stat about = {0};
    vfl_fingerprint out;

    (void)stat(path, &about); /* a file that is not there is refused when it is read */
    const uint64_t numbers[] = {about.st_ino,
                                (uint64_t)about.st_size,
                                (uint64_t)about.st_mtim.tv_sec,
                                (uint64_t)about.st_mtim.tv_nsec,
                                (uint64_t)about.st_ctim.tv_sec,
                                (uint64_t)about.st_ctim.tv_nsec,
                                options->header_line,
                                options->quotes,
                                options->id_zeros,
                                options->row_names};
    crypto_generichash_init(&state, NULL, 0, sizeof out.bytes);
    crypto_generichash_update(&state, (const uint8_t *)numbers, sizeof numbers);
    add_names(&state, (vfl_names){VFL_COUNT(texts), texts});
    add_names(&state, options->id);
    add_names(&state, options->missing_values);
    for (size_t k = 0; k < options->match.count; k++) {
        const vfl_match_key *key = &options->match.items[k];
        add_text(&state, key->column);
        add_text(&state, key->country);
        add_number(&state, key->kind);
        add_number(&state, key->digest);
    }
    crypto_generichash_final(&state, out.bytes, sizeof out.bytes);
    return out;
}

vfl_status vfl_check_unchanged(const vfl_fingerprint *before, const char *path,
                               const vfl_table_options *options, vfl_error *err)
{
    const vfl_fingerprint now = vfl_fingerprint_of(path, options, "");

    if (memcmp(&now, before, sizeof now) == 0)
        return VFL_OK;
    return vfl_refuse(err, "its file changed while it was read", "%s changed while it was read",
                      path);
}
