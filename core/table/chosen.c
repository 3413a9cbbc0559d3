#include "core/table/reader.h"

#include <string.h>

/* The place of the first chosen line that is after `line`. */
static size_t first_after(const vfl_table_options *options, size_t line)
{
    size_t low = 0, high = options->line_count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (options->lines[middle] <= line)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Where the row that starts at `at` ends. *lines gets the number of line ends in it. */
static const char *end_of_row(size_t *lines, const char *at, bool quotes)
{
    bool quoted = false;

    *lines = 0;
    for (at += strcspn(at, "\"\r\n"); *at != '\0'; at += strcspn(at, "\"\r\n")) {
        const char mark = *at++;
        if (mark == '"') {
            quoted ^= quotes;
            continue;
        }
        at += mark == '\r' && *at == '\n';
        ++*lines;
        if (!quoted)
            break;
    }
    return at;
}

void vfl_text_block_keep_chosen(vfl_text_block *block, const vfl_reader *reader)
{
    const vfl_table_options *options = reader->options;
    char *const start = block->text.data;
    char *to = start;
    size_t line = block->lines_before + 1, next = first_after(options, block->lines_before);

    if (block->unfinished || strlen(start) != block->text.bytes)
        return; /* the parser will refuse it */
    for (const char *from = start; *from != '\0';) {
        size_t lines = 0;
        const char *end = end_of_row(&lines, from, reader->source.quotes);
        if (next < options->line_count && options->lines[next] == line) {
            memmove(to, from, (size_t)(end - from));
            to += end - from;
            next++;
        } else {
            /* After a CR, an LF would be no line end of its own. */
            memset(to, to > start && to[-1] == '\r' ? '\r' : '\n', lines);
            to += lines;
        }
        line += lines;
        from = end;
    }
    *to = '\0';
    block->text.bytes = (size_t)(to - start);
}
