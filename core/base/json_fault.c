/* The text is valid up to about where cJSON stopped, so its last tokens there show the cause. */
#include "core/base/json_fault.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define MARKS "{}[],:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct {
    const char *at, *cause;
} finding;

static bool starts(const char *text, const char *word)
{
    return strncasecmp(text, word, strlen(word)) == 0;
}

/* Move past a string, or else to its fault, and give the cause. */
static const char *skip_string(const char **text)
{
    const char *at = *text + 1;

    for (; *at != '"'; at++) {
        if (*at == '\0' || *at == '\n')
            return "this quote (\") is not closed on its line";
        if (*at != '\\')
            continue;
        const bool unicode = at[1] == 'u' && strspn(at + 2, "0123456789abcdefABCDEF") >= 4;
        if (!unicode && (at[1] == '\0' || strchr("\"\\/bfnrt", at[1]) == NULL)) {
            *text = at;
            return "a backslash must be doubled; in a path, / will do too";
        }
        at++;
    }
    *text = at + 1;
    return NULL;
}

/* Of a token that is neither a string nor a mark; NULL if it may be a value. */
static const char *word_fault(const char *word, size_t length)
{
    static const char *const constants[] = {"true", "false", "null"};
    const char *body = word + (*word == '-' || *word == '+');

    if (*word == '/' || *word == '#')
        return "comments are not allowed";
    if (*word == '\'' || starts(word, "\xe2\x80"))
        return "text needs straight double quotes (\")";
    if (starts(word, "\xc2\xa0"))
        return "this is a no-break space, and not a plain one";
    if (starts(body, "infinity") || (length <= 4 && (starts(body, "inf") || starts(body, "nan"))))
        return "a number must be finite";
    for (size_t k = 0; k < 3; k++)
        if (length == strlen(constants[k]) && strncmp(word, constants[k], length) == 0)
            return NULL;
    if (length <= 5 && (starts(word, "true") || starts(word, "false") || starts(word, "none") ||
                        starts(word, "null")))
        return "write true, false or null, in small letters";
    if (!isdigit((unsigned char)*body) && *body != '.')
        return "keys and text need double quotes (\")";
    if (*word == '+' || *body == '.' || strspn(word, "0123456789+-.eE") < length)
        return "a number must be written like 12, -0.5 or 1e-3";
    return NULL;
}

static finding find(const char *text, const char *stop)
{
    const char *comma = NULL; /* the token before, if it was one */
    bool after_value = false;
    size_t depth = 0;

    for (const char *at = text + strspn(text, SPACES); at <= stop; at += strspn(at, SPACES)) {
        const char *token = at, *cause = NULL;
        const bool closes = *at == '}' || *at == ']', opens = *at == '{' || *at == '[';
        const bool separates = *at == ',' || *at == ':';

        if (*at == '\0')
            return (finding){at, depth > 0 ? "it ends with a { or [ still open" : "it is empty"};
        if (*at == '"') {
            cause = skip_string(&at);
        } else if (opens || closes || separates) {
            at++;
        } else {
            const size_t length = 1 + strcspn(at + 1, SPACES MARKS "\"/#");
            cause = word_fault(at, length);
            at += cause == NULL ? length : 0;
        }
        if (cause != NULL)
            return (finding){at, cause};
        if (after_value && depth == 0)
            return (finding){token, "something follows its end"};
        if (comma != NULL && closes)
            return (finding){comma, "a trailing comma is not allowed before } or ]"};
        if (after_value && !closes && !separates)
            return (finding){token, "a comma or a colon is missing before this"};
        comma = *token == ',' ? token : NULL;
        after_value = !opens && !separates;
        depth += opens;
        depth -= closes && depth > 0;
    }
    return (finding){stop, "something is missing or out of place here"};
}

vfl_json_fault vfl_json_find_fault(const char *text, const char *stop)
{
    text += starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

    const finding found = find(text, stop > text ? stop : text);
    vfl_json_fault fault = {.line = 1, .column = 1, .cause = found.cause};
    for (const char *at = text; at < found.at; at++) {
        fault.line += *at == '\n';
        fault.column = *at == '\n' ? 1 : fault.column + ((*at & 0xc0) != 0x80);
    }
    return fault;
}
