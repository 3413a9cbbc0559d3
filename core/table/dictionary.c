#include "core/table/dictionary.h"

#include "core/base/basics.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

uint64_t vfl_text_hash(const char *text)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    uint64_t hash;

    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)text, strlen(text), key);
    return hash;
}

/* The slot that holds `text`, or the empty one where it belongs. */
static uint32_t *slot_of(const vfl_dictionary *dictionary, const char *text)
{
    for (uint64_t at = vfl_text_hash(text);; at++) {
        uint32_t *slot = &dictionary->slots[at & (dictionary->slot_count - 1)];
        if (*slot == 0 || strcmp(vfl_dictionary_text(dictionary, *slot - 1), text) == 0)
            return slot;
    }
}

static bool grow(vfl_dictionary *dictionary)
{
    const size_t slot_count = vfl_max(16, 2 * dictionary->slot_count);
    uint32_t *slots = calloc(slot_count, sizeof *slots);

    if (slots == NULL)
        return false;
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = slot_count;
    for (uint32_t code = 0; code < dictionary->count; code++)
        *slot_of(dictionary, vfl_dictionary_text(dictionary, code)) = code + 1;
    return true;
}

uint32_t vfl_dictionary_add(vfl_dictionary *dictionary, const char *text)
{
    if (2 * dictionary->count >= dictionary->slot_count && !grow(dictionary))
        return VFL_NO_CODE;

    uint32_t *slot = slot_of(dictionary, text);
    if (*slot == 0) {
        const size_t start = dictionary->text.bytes;
        if (!vfl_buffer_append(&dictionary->text, text, strlen(text) + 1) ||
            !vfl_buffer_append(&dictionary->start, &start, sizeof start))
            return VFL_NO_CODE;
        *slot = (uint32_t)++dictionary->count;
    }
    return *slot - 1;
}

uint32_t vfl_dictionary_find(const vfl_dictionary *dictionary, const char *text)
{
    return dictionary->count == 0 ? VFL_NO_CODE : *slot_of(dictionary, text) - 1;
}

void vfl_dictionary_free(vfl_dictionary *dictionary)
{
    vfl_buffer_free(&dictionary->text);
    vfl_buffer_free(&dictionary->start);
    free(dictionary->slots);
    *dictionary = (vfl_dictionary){0};
}
