/* Charts in inline SVG. Points that are not finite are left out. */
#ifndef VFL_REPORT_CHART_H
#define VFL_REPORT_CHART_H

#include "core/metrics/metrics.h"

#include <math.h>
#include <stdio.h>

typedef struct {
    const char *name; /* may be the user's text; NULL for no entry in the key */
    size_t count;
    const vfl_point *points;
    bool dashed;
} vfl_chart_series;

typedef struct {
    const char *title, *x_title, *y_title, *caption;
    bool diagonal; /* give both axes one range, and rule the line y = x */
    bool dots;
    bool whole_x; /* x counts something */
    size_t series_count;
    const vfl_chart_series *series;
} vfl_chart;

/* A figure whose axes fit its lines. Writes nothing if there is no point to draw. */
void vfl_chart_lines(FILE *page, const vfl_chart *chart);

/* The range that a table's column of plots shares. */
typedef struct {
    double low, high;
} vfl_range;

/* Widen a range, which starts as VFL_NO_RANGE, to hold `value` if that is finite. */
#define VFL_NO_RANGE ((vfl_range){INFINITY, -INFINITY})
void vfl_range_include(vfl_range *range, double value);

/* Table cells: a bar from 0; and a dot with its interval, which may be NaN. */
void vfl_chart_bar(FILE *page, vfl_range range, double value);
void vfl_chart_interval(FILE *page, vfl_range range, double value, vfl_range interval);

#endif
