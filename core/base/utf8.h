/* Keeping text valid UTF-8: no overlong forms, no surrogates, and nothing above U+10FFFF. */
#ifndef VFL_BASE_UTF8_H
#define VFL_BASE_UTF8_H

#include <stddef.h>

/* How many of the first `length` bytes are whole, valid characters. */
size_t vfl_utf8_valid(const char *text, size_t length);

/* The precision for "%.*s" that prints at most `most` bytes of `text` and splits no character. */
int vfl_utf8_cut(const char *text, size_t most);

/* Remove the bytes that belong to no valid character, as after a cut by snprintf. */
void vfl_utf8_mend(char *text);

#endif
