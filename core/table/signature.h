/* Files that users bring in place of text, known by their first bytes. */
#ifndef VFL_TABLE_SIGNATURE_H
#define VFL_TABLE_SIGNATURE_H

#define VFL_SIGNATURE_BYTES 512

typedef enum {
    VFL_FILE_TEXT, /* or anything else that has no signature */
    VFL_FILE_GZIP,
    VFL_FILE_COMPRESSED, /* one stream, which libarchive unpacks */
    VFL_FILE_ZIP,
    VFL_FILE_TYPED,   /* a table that the converter turns into CSV */
    VFL_FILE_FOREIGN, /* vfl does not read it */
} vfl_file_kind;

typedef struct {
    vfl_file_kind kind;
    const char *title;  /* for messages, such as "a Parquet file" */
    const char *reader; /* of a typed file: what the converter calls its format */
    const char *remedy; /* of a foreign file: the way to one that vfl reads */
} vfl_file_format;

/* `start` is the beginning of the file, padded with zeros. The result is static. */
const vfl_file_format *vfl_file_format_of(const char start[VFL_SIGNATURE_BYTES]);

#endif
