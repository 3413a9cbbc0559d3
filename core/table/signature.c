#include "core/table/signature.h"

#include "core/base/basics.h"

#include <stdbool.h>
#include <string.h>

#define SAVE "save the sheet as xlsx, or as \"CSV UTF-8\""
#define EXPORT "export the table as CSV or Parquet"
#define UNPACK "unpack it first"
#define PACKED(how, name) .format = {.kind = (how), .title = (name)}
#define TYPED(name, word) .format = {.kind = VFL_FILE_TYPED, .title = (name), .reader = (word)}
#define FOREIGN(name, way) .format = {.kind = VFL_FILE_FOREIGN, .title = (name), .remedy = (way)}
#define AT(place, text) .offset = (place), .bytes = (text), .length = sizeof(text) - 1
#define ZIP AT(0, "PK\3\4")
#define ZIP_NAME_OFFSET 30
#define XLSX TYPED("an Excel workbook (xlsx)", "xlsx")
#define STATA TYPED("a Stata file", "dta")

/* The first that fits names the file. */
static const struct {
    vfl_file_format format;
    size_t offset;
    const char *bytes;
    size_t length;
    const char *member; /* of a zip archive: how the name of its first file starts */
} signatures[] = {
    {PACKED(VFL_FILE_GZIP, "a gzip file"), AT(0, "\x1f\x8b")},
    {XLSX, ZIP, .member = "[Content_Types].xml"},
    {XLSX, ZIP, .member = "_rels/"},
    {XLSX, ZIP, .member = "docProps/"},
    {XLSX, ZIP, .member = "customXml/"},
    {XLSX, ZIP, .member = "xl/"},
    {FOREIGN("an OpenDocument file (ods)", SAVE), ZIP, .member = "mimetypeapplication/vnd.oasis"},
    {PACKED(VFL_FILE_ZIP, "a zip archive"), ZIP},
    {FOREIGN("an empty zip archive", "put the table in it"), AT(0, "PK\5\6")},
    {PACKED(VFL_FILE_COMPRESSED, "a zstd file"), AT(0, "\x28\xb5\x2f\xfd")},
    {PACKED(VFL_FILE_COMPRESSED, "a zstd file"), AT(0, "\x50\x2a\x4d\x18")}, /* pzstd's */
    {PACKED(VFL_FILE_COMPRESSED, "a bzip2 file"), AT(4, "1AY&SY")},
    {PACKED(VFL_FILE_COMPRESSED, "a bzip2 file"), AT(4, "\x17rE8P\x90")}, /* an empty one */
    {PACKED(VFL_FILE_COMPRESSED, "an xz file"), AT(0, "\3757zXZ\0")},
    {TYPED("a Parquet file", "parquet"), AT(0, "PAR1\x15")},
    {TYPED("an Arrow (Feather) file", "arrow"), AT(0, "ARROW1\0\0")},
    {TYPED("an Arrow stream", "arrow_stream"), AT(0, "\xff\xff\xff\xff")},
    {TYPED("a SAS data set (sas7bdat)", "sas7bdat"), AT(12, "\xc2\xea\x81\x60\xb3\x14\x11\xcf")},
    {TYPED("a SAS transport file (xpt)", "xport"), AT(0, "HEADER RECORD*******LIB")},
    {TYPED("an SPSS file", "sav"), AT(0, "$FL2")},
    {TYPED("an SPSS file", "sav"), AT(0, "$FL3")},
    {STATA, AT(0, "<stata_dta>")},
    /* Up to Stata 12, a file starts with its version and its byte order. */
    {STATA, AT(0, "\x71\1\1\0")},
    {STATA, AT(0, "\x71\2\1\0")},
    {STATA, AT(0, "\x72\1\1\0")},
    {STATA, AT(0, "\x72\2\1\0")},
    {STATA, AT(0, "\x73\1\1\0")},
    {STATA, AT(0, "\x73\2\1\0")},
    {FOREIGN("an Excel workbook (xls, or one with a password)", SAVE), AT(0, "\xd0\xcf\x11\xe0")},
    {FOREIGN("an Avro file", EXPORT), AT(0, "Obj\1")},
    {FOREIGN("an R object (rds)", EXPORT), AT(0, "X\n\0\0\0")},
    {FOREIGN("an R workspace (RData)", EXPORT), AT(0, "RDX3\nX\n")},
    {FOREIGN("a Python pickle", EXPORT), AT(0, "\x80\x04\x95")},
    {FOREIGN("a Python pickle", EXPORT), AT(0, "\x80\x05\x95")},
    {FOREIGN("an HDF5 file", EXPORT), AT(0, "\x89HDF\r\n")},
    {FOREIGN("an SQLite database", EXPORT), AT(0, "SQLite format 3\0")},
    {FOREIGN("a 7z archive", UNPACK), AT(0, "7z\xbc\xaf\x27\x1c")},
    {FOREIGN("a tar archive", UNPACK), AT(256, "\0ustar")},
};

const vfl_file_format *vfl_file_format_of(const char start[VFL_SIGNATURE_BYTES])
{
    static const vfl_file_format text = {.kind = VFL_FILE_TEXT, .title = "text"};

    for (size_t i = 0; i < VFL_COUNT(signatures); i++) {
        const char *member = signatures[i].member;
        const bool member_fits =
            member == NULL || memcmp(start + ZIP_NAME_OFFSET, member, strlen(member)) == 0;
        if (member_fits &&
            memcmp(start + signatures[i].offset, signatures[i].bytes, signatures[i].length) == 0)
            return &signatures[i].format;
    }
    return &text;
}
