/* A typed table as CSV. Parquet, Arrow, xlsx, SAS, Stata and SPSS files are read by optional Python
 * libraries, in a process of their own: tools/convert/convert.py, beside the program. The CSV comes
 * through a pipe, so no disk sees it. */
#ifndef VFL_TABLE_CONVERTER_H
#define VFL_TABLE_CONVERTER_H

#include "core/table/columns.h"
#include "core/table/signature.h"

typedef struct vfl_converter vfl_converter;

typedef struct {
    int descriptor;   /* of the file; it must outlive the converter, as must the name */
    const char *name; /* for messages */
    const vfl_file_format *format;
    uint64_t limit; /* on the bytes that it may turn into */
    const vfl_table_options *options;
    const vfl_schema *schema; /* NULL for a training file */
} vfl_conversion;

/* What the converter found. The CSV has commas and standard quotes, and its numbers have the
 * options' decimal mark, or else a point. */
typedef struct {
    const char *format; /* such as "a Parquet file" */
    size_t header_line;
    vfl_names categorical;     /* features that the file's types declare to be categories */
    vfl_names notes, warnings; /* for the user, without the file's name */
    bool no_table;             /* opening failed because no sheet has the job's columns */
} vfl_converted;

/* The column that, with the id, tells the job's table from other sheets or files beside it: the
 * first key of `match`, or else the label, or for a later file a feature of the model. NULL if the
 * job names none. */
const char *vfl_marker_column(const vfl_table_options *options, const vfl_schema *schema);

/* Close the result even if this fails. A missing library is VFL_EINPUT, and the message gives the
 * command that adds it. */
VFL_MUST_USE vfl_status vfl_converter_open(vfl_converter **out, const vfl_conversion *task,
                                           vfl_error *err);
void vfl_converter_close(vfl_converter *converter); /* accepts NULL */

/* Valid until the converter is closed. */
const vfl_converted *vfl_converter_result(const vfl_converter *converter);

/* Read *count bytes. *count becomes less only at the end, once the converter has ended well. */
VFL_MUST_USE vfl_status vfl_converter_read(vfl_converter *converter, void *out, size_t *count,
                                           vfl_error *err);
VFL_MUST_USE vfl_status vfl_converter_rewind(vfl_converter *converter, vfl_error *err);

#endif
