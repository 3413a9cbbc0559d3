/* Distinct strings, numbered from 0 in the order in which they were added. Start it as {0}. */
#ifndef VFL_TABLE_DICTIONARY_H
#define VFL_TABLE_DICTIONARY_H

#include "core/table/buffer.h"

#include <stdint.h>

#define VFL_NO_CODE UINT32_MAX

typedef struct {
    size_t count;
    vfl_buffer text, start;
    uint32_t *slots; /* a code plus 1, or 0 */
    size_t slot_count;
} vfl_dictionary;

uint64_t vfl_text_hash(const char *text);

/* The code of `text`, which is added if it is new. VFL_NO_CODE when memory runs out. */
uint32_t vfl_dictionary_add(vfl_dictionary *dictionary, const char *text);

/* The code of `text`, or VFL_NO_CODE. */
uint32_t vfl_dictionary_find(const vfl_dictionary *dictionary, const char *text);

/* Valid until the next addition. */
static inline const char *vfl_dictionary_text(const vfl_dictionary *dictionary, size_t code)
{
    return (const char *)dictionary->text.data + ((const size_t *)dictionary->start.data)[code];
}

void vfl_dictionary_free(vfl_dictionary *dictionary);

#endif
