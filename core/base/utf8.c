#include "core/base/utf8.h"

#include <stdint.h>
#include <string.h>

/* The bytes in the character that starts with a byte above 127, or 0 if it is not valid. */
static size_t character_bytes(const unsigned char *at, size_t left)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const size_t bytes = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    uint32_t code = at[0] & (0x7fU >> bytes);

    if (at[0] < 0xc0 || at[0] > 0xf4 || bytes > left)
        return 0;
    for (size_t i = 1; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3fU);
    }
    return code < least[bytes] || code > 0x10ffff || code >> 11 == 0xd800 >> 11 ? 0 : bytes;
}

size_t vfl_utf8_valid(const char *text, size_t length)
{
    const unsigned char *bytes = (const unsigned char *)text;
    size_t at = 0;

    while (at < length) {
        uint64_t words[2];
        if (length - at >= sizeof words) {
            memcpy(words, bytes + at, sizeof words);
            if (((words[0] | words[1]) & 0x8080808080808080U) == 0) {
                at += sizeof words;
                continue;
            }
        }
        const size_t step = bytes[at] < 0x80 ? 1 : character_bytes(bytes + at, length - at);
        if (step == 0)
            break;
        at += step;
    }
    return at;
}

int vfl_utf8_cut(const char *text, size_t most)
{
    size_t length = strnlen(text, most);

    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    return (int)length;
}

void vfl_utf8_mend(char *text)
{
    const char *from = text, *end = text + strlen(text);

    while (from < end) {
        const size_t valid = vfl_utf8_valid(from, (size_t)(end - from));
        memmove(text, from, valid);
        text += valid;
        from += valid + (from + valid < end);
    }
    *text = '\0';
}
