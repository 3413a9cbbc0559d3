/* vfl identity FILE: make a long-term key unless the file exists, and print its public half. */
#include "fl/net/identity.h"
#include "fl/cli/commands.h"

#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

static vfl_status show_identity(vfl_key_pair *key, vfl_names arguments, vfl_notes *notes,
                                vfl_error *err)
{
    if (arguments.count != 1 || arguments.items[0][0] == '-')
        return vfl_fail(err, VFL_EINPUT, "give one file, as in: vfl identity guest.key");
    const char *path = arguments.items[0];

    if (access(path, F_OK) == 0) {
        VFL_TRY(vfl_identity_read(key, path, notes, err));
    } else {
        VFL_TRY(vfl_identity_create(key, path, err));
        vfl_note(notes,
                 "made %s: keep it secret, and give the other parties this public key, to pin as "
                 "your \"identity\"",
                 path);
    }
    if (puts(vfl_identity_show(key->public_key).text) < 0 || fflush(stdout) != 0)
        return vfl_fail(err, VFL_EIO, "cannot print the public key");
    return VFL_OK;
}

int vfl_command_identity(vfl_names arguments)
{
    vfl_notes notes = {.speaker = "vfl"};
    vfl_key_pair key;
    vfl_error err;
    const vfl_status status = show_identity(&key, arguments, &notes, &err);

    sodium_memzero(&key, sizeof key);
    vfl_notes_free(&notes);
    return vfl_exit_status(status, "vfl", &err);
}
