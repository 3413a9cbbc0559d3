#include "core/table/bytes.h"

#include "core/table/unpack.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

#define STEP (1 << 16)

struct vfl_bytes {
    const char *name, *charset;
    vfl_unpacker *unpacker;
    vfl_converter *converter; /* if the file is a typed table */
    iconv_t decoder;          /* if it is text, and has a charset */
    bool foreign;
    size_t undecoded;
    char encoded[STEP];
};

static vfl_status read_encoded(vfl_bytes *file, void *out, size_t *count, vfl_error *err)
{
    if (file->converter != NULL)
        return vfl_converter_read(file->converter, out, count, err);
    return vfl_unpacker_read(file->unpacker, out, count, err);
}

static vfl_status decode(vfl_bytes *file, vfl_buffer *text, size_t count, vfl_error *err)
{
    for (const size_t end = text->bytes + count; text->bytes < end;) {
        size_t got = sizeof file->encoded - file->undecoded, room = 4 * sizeof file->encoded;
        VFL_TRY(read_encoded(file, file->encoded + file->undecoded, &got, err));
        if (!vfl_buffer_reserve(text, text->bytes + room))
            return vfl_no_memory(err);
        char *from = file->encoded, *to = (char *)text->data + text->bytes;
        file->undecoded += got;
        if (file->undecoded == 0) {
            /* The file has ended. Some decoders hold a letter back, in case an accent follows. */
            iconv(file->decoder, NULL, NULL, &to, &room);
            text->bytes = (size_t)(to - (char *)text->data);
            break;
        }
        if (iconv(file->decoder, &from, &file->undecoded, &to, &room) == (size_t)-1 &&
            (errno == EILSEQ || got == 0))
            return vfl_fail(err, VFL_EINPUT,
                            "%s is not text in the character set %s: see \"charset\"", file->name,
                            file->charset);
        memmove(file->encoded, from, file->undecoded);
        text->bytes = (size_t)(to - (char *)text->data);
    }
    return VFL_OK;
}

vfl_status vfl_bytes_read(vfl_bytes *file, vfl_buffer *text, size_t count, vfl_error *err)
{
    if (!vfl_buffer_reserve(text, text->bytes + count))
        return vfl_no_memory(err);
    if (file->decoder != NULL)
        return decode(file, text, count, err);
    VFL_TRY(read_encoded(file, (char *)text->data + text->bytes, &count, err));
    text->bytes += count;
    return VFL_OK;
}

vfl_status vfl_bytes_rewind(vfl_bytes *file, vfl_error *err)
{
    if (file->converter != NULL)
        return vfl_converter_rewind(file->converter, err);
    file->undecoded = 0;
    if (file->decoder != NULL)
        iconv(file->decoder, NULL, NULL, NULL, NULL);
    return vfl_unpacker_rewind(file->unpacker, err);
}

static vfl_status open_text(vfl_bytes *file, const char *start, const char *charset, vfl_error *err)
{
    file->charset =
        charset == NULL && (memcmp(start, "\xff\xfe", 2) == 0 || memcmp(start, "\xfe\xff", 2) == 0)
            ? "UTF-16"
            : charset;
    if (file->charset == NULL)
        return VFL_OK;
    iconv_t decoder = iconv_open("UTF-8", file->charset);
    if ((intptr_t)decoder == -1)
        return vfl_fail(err, VFL_EINPUT,
                        "\"charset\" is \"%s\", which is not among those that iconv -l lists",
                        file->charset);
    file->decoder = decoder;
    return VFL_OK;
}

static vfl_status open_typed(vfl_bytes *file, const vfl_file_format *format,
                             const vfl_table_options *options, const vfl_schema *schema,
                             vfl_error *err)
{
    vfl_conversion task = {.name = file->name,
                           .format = format,
                           .limit = vfl_unpacker_limit(file->unpacker),
                           .options = options,
                           .schema = schema};

    VFL_TRY(vfl_unpacker_whole(file->unpacker, &task.descriptor, err));
    return vfl_converter_open(&file->converter, &task, err);
}

vfl_status vfl_bytes_open(vfl_bytes **out, const char *path, const char *name, size_t member,
                          const vfl_table_options *options, const vfl_schema *schema,
                          vfl_error *err)
{
    vfl_bytes *file = *out = calloc(1, sizeof *file);
    char start[VFL_SIGNATURE_BYTES];

    if (file == NULL)
        return vfl_no_memory(err);
    file->name = name;
    VFL_TRY(vfl_unpacker_open(&file->unpacker, path, name, member, err));
    VFL_TRY(vfl_unpacker_peek(file->unpacker, start, err));

    const vfl_file_format *format = vfl_file_format_of(start);
    if (format->kind == VFL_FILE_TEXT)
        return open_text(file, start, options->charset, err);
    if (format->kind == VFL_FILE_TYPED)
        return open_typed(file, format, options, schema, err);
    if (format->kind != VFL_FILE_FOREIGN)
        return vfl_refuse(err, "its data file is packed twice",
                          "%s is packed twice: it unpacks to %s. Unpack it once first", name,
                          format->title);
    file->foreign = true;
    return vfl_refuse(err, "its data file is in a format that vfl does not read",
                      "%s is %s, which vfl does not read: %s", name, format->title, format->remedy);
}

const vfl_converted *vfl_bytes_converted(const vfl_bytes *file)
{
    return file->converter != NULL ? vfl_converter_result(file->converter) : NULL;
}

bool vfl_bytes_has_no_table(const vfl_bytes *file)
{
    if (file == NULL)
        return false;
    return file->foreign || (file->converter != NULL && vfl_bytes_converted(file)->no_table);
}

void vfl_bytes_close(vfl_bytes *file)
{
    if (file == NULL)
        return;
    if (file->decoder != NULL)
        iconv_close(file->decoder);
    vfl_converter_close(file->converter);
    vfl_unpacker_close(file->unpacker);
    free(file);
}
