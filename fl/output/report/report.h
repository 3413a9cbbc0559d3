/* report.html: one page that needs no script, font or image from elsewhere. A host's page holds
 * only what the host knows. */
#ifndef VFL_REPORT_REPORT_H
#define VFL_REPORT_REPORT_H

#include "fl/output/results.h"

#include <stdio.h>

/* Fails only for memory: the caller checks the stream. */
VFL_MUST_USE vfl_status vfl_report_write(FILE *page, const vfl_results *results, vfl_error *err);

#endif
