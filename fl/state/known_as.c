#include "fl/state/known_as.h"

#include "fl/job/address.h"

#include <ctype.h>
#include <sodium.h>

vfl_known_as vfl_party_known_as(const vfl_job_party *party)
{
    const char *known_as = party->name;
    vfl_address address;
    crypto_generichash_state state;
    uint8_t digest[VFL_KNOWN_AS_BYTES];
    vfl_known_as name;

    if (party->identity != NULL)
        known_as = party->identity;
    else if (party->certificate_name != NULL)
        known_as = party->certificate_name;
    else if (party->address != NULL && vfl_address_parse(&address, party->address))
        known_as = address.host;
    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    for (const char *letter = known_as; *letter != '\0'; letter++) {
        const uint8_t lower = (uint8_t)tolower((unsigned char)*letter);
        crypto_generichash_update(&state, &lower, 1);
    }
    crypto_generichash_final(&state, digest, sizeof digest);
    sodium_bin2hex(name.text, sizeof name.text, digest, sizeof digest);
    return name;
}
