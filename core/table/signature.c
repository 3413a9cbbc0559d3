#include "core/table/signature.h"

#include "core/base/basics.h"

#include <string.h>

#define SAVE "save the sheet as \"CSV UTF-8\""
#define EXPORT "export the table as CSV"
#define UNPACK "unpack it first, or pack it with gzip"
#define AT(place, text) .offset = (place), .bytes = (text), .length = sizeof(text) - 1
#define ZIP AT(0, "PK\3\4")

/* The first that fits names the file. */
static const struct {
    const char *format, *remedy;
    size_t offset;
    const char *bytes;
    size_t length;
    const char *member; /* of a zip archive: a name among its first */
} signatures[] = {
    {"an Excel workbook (xlsx)", SAVE, ZIP, .member = "[Content_Types].xml"},
    {"an Excel workbook (xlsx)", SAVE, ZIP, .member = "_rels/"},
    {"an Excel workbook (xlsx)", SAVE, ZIP, .member = "docProps/"},
    {"an Excel workbook (xlsx)", SAVE, ZIP, .member = "xl/work"},
    {"an OpenDocument spreadsheet (ods)", SAVE, ZIP, .member = "opendocument.spreadsheet"},
    {"a zip archive", UNPACK, ZIP},
    {"an Excel workbook (xls, or one with a password)", SAVE, AT(0, "\xd0\xcf\x11\xe0")},
    {"a Parquet file", EXPORT, AT(0, "PAR1\x15")},
    {"an Arrow (Feather) file", EXPORT, AT(0, "ARROW1\0\0")},
    {"an Avro file", EXPORT, AT(0, "Obj\1")},
    {"a SAS data set (sas7bdat)", EXPORT, AT(12, "\xc2\xea\x81\x60\xb3\x14\x11\xcf")},
    {"a SAS transport file (xpt)", EXPORT, AT(0, "HEADER RECORD*******LIB")},
    {"an SPSS file", EXPORT, AT(0, "$FL2")},
    {"an SPSS file", EXPORT, AT(0, "$FL3")},
    {"a Stata file", EXPORT, AT(0, "<stata_dta>")},
    {"a Stata file", EXPORT, AT(0, "\x72\2\1\0")},
    {"a Stata file", EXPORT, AT(0, "\x73\2\1\0")},
    {"an R object (rds)", EXPORT, AT(0, "X\n\0\0\0")},
    {"an R workspace (RData)", EXPORT, AT(0, "RDX3\nX\n")},
    {"a Python pickle", EXPORT, AT(0, "\x80\x04\x95")},
    {"a Python pickle", EXPORT, AT(0, "\x80\x05\x95")},
    {"an HDF5 file", EXPORT, AT(0, "\x89HDF\r\n")},
    {"an SQLite database", EXPORT, AT(0, "SQLite format 3\0")},
    {"a zstd file", UNPACK, AT(0, "\x28\xb5\x2f\xfd")},
    {"a bzip2 file", UNPACK, AT(4, "1AY&SY")},
    {"an xz file", UNPACK, AT(0, "\3757zXZ\0")},
    {"a 7z archive", UNPACK, AT(0, "7z\xbc\xaf\x27\x1c")},
    {"a tar archive", "unpack it first", AT(256, "\0ustar")},
};

vfl_status vfl_signature_check(const char start[VFL_SIGNATURE_BYTES], const char *name,
                               vfl_error *err)
{
    for (size_t i = 0; i < VFL_COUNT(signatures); i++) {
        const char *member = signatures[i].member;
        if (memcmp(start + signatures[i].offset, signatures[i].bytes, signatures[i].length) == 0 &&
            (member == NULL || memmem(start, VFL_SIGNATURE_BYTES, member, strlen(member)) != NULL))
            return vfl_refuse(err, "its data file is in a format that vfl does not read",
                              "%s is %s, which vfl does not read: %s", name, signatures[i].format,
                              signatures[i].remedy);
    }
    return VFL_OK;
}
