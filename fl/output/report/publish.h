/* What a party writes and says when a fit ends. */
#ifndef VFL_REPORT_PUBLISH_H
#define VFL_REPORT_PUBLISH_H

#include "fl/output/files.h"
#include "fl/output/output.h"

/* A party's outputs, on the disk but not yet in place. One party's new model is of no use beside
 * another's old one, so all parties stage before any publishes. Start it as {0}. */
typedef struct {
    vfl_files files;
    char *announcement;
} vfl_staged;

/* Write model.json, report.html and the rest (docs/outputs.md), and keep the model that they will
 * replace (runs.h). vfl_output_publish must follow, even after a failure. */
VFL_MUST_USE vfl_status vfl_output_stage(vfl_staged *out, const vfl_job *job,
                                         const vfl_model *model, const vfl_run_record *record,
                                         vfl_error *err);

/* If `status` is VFL_OK, put the files in place and say how the fit went. Otherwise discard them,
 * and give `status` back. */
VFL_MUST_USE vfl_status vfl_output_publish(vfl_staged *staged, vfl_status status, vfl_error *err);

#endif
