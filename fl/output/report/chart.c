#include "fl/output/report/chart.h"

#include "fl/output/report/html.h"

#define COLOURS 8 /* the classes c0 to c7 of the style sheet */

/* The drawing's size, and the edges of the plot inside it. */
enum {
    WIDTH = 260,
    HEIGHT = 240,
    LEFT = 54,
    RIGHT = 248,
    TOP = 8,
    BOTTOM = 202,
};

/* It runs from first * step to (first + steps) * step. */
typedef struct {
    double first, step;
    int steps;
} axis;

typedef struct {
    axis x, y;
} axes;

void vfl_range_include(vfl_range *range, double value)
{
    if (isfinite(value))
        *range = (vfl_range){fmin(range->low, value), fmax(range->high, value)};
}

/* A few steps of 1, 2 or 5 times a power of ten, none under `least_step`. */
static axis fit_axis(vfl_range range, double least_step)
{
    const double size = fmax(fabs(range.low), fabs(range.high));
    const double span = fmax(range.high - range.low, size > 1e-300 ? size * 5e-3 : 1);
    const double power = pow(10, floor(log10(span / 5))), rough = span / 5 / power;
    const double round_step = rough < 1.01 ? 1 : rough < 2.01 ? 2 : rough < 5.01 ? 5 : 10;
    const double step = fmax(round_step * power, least_step);
    const double first = floor(range.low / step + 1e-6);

    return (axis){first, step, (int)fmax(ceil(range.high / step - 1e-6) - first, 1)};
}

static vfl_point place(const axes *frame, vfl_point point)
{
    const double x = (point.x / frame->x.step - frame->x.first) / frame->x.steps;
    const double y = (point.y / frame->y.step - frame->y.first) / frame->y.steps;

    return (vfl_point){LEFT + x * (RIGHT - LEFT), BOTTOM - y * (BOTTOM - TOP)};
}

static bool drawable(vfl_point point)
{
    return isfinite(point.x) && isfinite(point.y);
}

static void write_tick(FILE *page, const axis *along, int tick)
{
    const double value = (along->first + tick) * along->step + 0.0; /* never -0 */

    if (along->step >= 1e6 && value != 0)
        fprintf(page, "%.4gM</text>", value / 1e6);
    else if (along->step >= 1e3 && value != 0)
        fprintf(page, "%.4gk</text>", value / 1e3);
    else
        fprintf(page, "%.5g</text>", value);
}

static void draw_axes(FILE *page, const vfl_chart *chart, const axes *frame)
{
    for (int i = 0; i <= frame->x.steps; i++) {
        const double x = LEFT + (double)i * (RIGHT - LEFT) / frame->x.steps;
        fprintf(page, "<path class='grid' d='M%.1f %dV%d'/>", x, TOP, BOTTOM);
        fprintf(page, "<text x='%.1f' y='%d' text-anchor='middle'>", x, BOTTOM + 15);
        write_tick(page, &frame->x, i);
    }
    for (int i = 0; i <= frame->y.steps; i++) {
        const double y = BOTTOM - (double)i * (BOTTOM - TOP) / frame->y.steps;
        fprintf(page, "<path class='grid' d='M%d %.1fH%d'/>", LEFT, y, RIGHT);
        fprintf(page, "<text x='%d' y='%.1f' text-anchor='end'>", LEFT - 5, y + 4);
        write_tick(page, &frame->y, i);
    }
    fprintf(page, "\n<text x='%d' y='%d' text-anchor='middle'>%s</text>", (LEFT + RIGHT) / 2,
            HEIGHT - 6, chart->x_title);
    fprintf(page, "<text transform='rotate(-90)' x='%d' y='10' text-anchor='middle'>%s</text>\n",
            -(TOP + BOTTOM) / 2, chart->y_title);
    if (chart->diagonal)
        fprintf(page, "<path class='rule' d='M%d %dL%d %d'/>", LEFT, BOTTOM, RIGHT, TOP);
}

static void draw_series(FILE *page, const vfl_chart *chart, const axes *frame, size_t index)
{
    const vfl_chart_series *series = &chart->series[index];
    const vfl_point *const end = series->points + series->count;

    fprintf(page, "<g class='c%zu%s'>", index % COLOURS, series->dashed ? " dashed" : "");
    if (series->name != NULL)
        vfl_html_between(page, "<title>", series->name, "</title>");
    fputs("<polyline class='line' points='", page);
    for (const vfl_point *point = series->points; point < end; point++)
        if (drawable(*point))
            fprintf(page, "%.1f,%.1f ", place(frame, *point).x, place(frame, *point).y);
    fputs("'/>", page);
    for (const vfl_point *point = series->points; point < end && chart->dots; point++)
        if (drawable(*point))
            fprintf(page, "<circle class='dot' cx='%.1f' cy='%.1f' r='2.6'/>",
                    place(frame, *point).x, place(frame, *point).y);
    fputs("</g>\n", page);
}

static void write_key(FILE *page, const vfl_chart *chart)
{
    if (chart->series_count > COLOURS) {
        fputs("Point at a line for its name.", page);
        return;
    }
    for (size_t s = 0; s < chart->series_count; s++) {
        const vfl_chart_series *series = &chart->series[s];
        if (series->name == NULL || series->count == 0)
            continue;
        fprintf(page, "<span class='key'><i class='c%zu%s'></i>", s,
                series->dashed ? " dashed" : "");
        vfl_html_between(page, "", series->name, "</span>");
    }
}

void vfl_chart_lines(FILE *page, const vfl_chart *chart)
{
    vfl_range x = VFL_NO_RANGE, y = VFL_NO_RANGE;

    for (const vfl_chart_series *s = chart->series; s < chart->series + chart->series_count; s++)
        for (size_t i = 0; i < s->count; i++) {
            if (!drawable(s->points[i]))
                continue;
            vfl_range_include(&x, s->points[i].x);
            vfl_range_include(chart->diagonal ? &x : &y, s->points[i].y);
        }
    if (chart->diagonal)
        y = x;
    if (!isfinite(x.high - x.low) || !isfinite(y.high - y.low))
        return;

    const axes frame = {fit_axis(x, chart->whole_x ? 1 : 0), fit_axis(y, 0)};
    fprintf(page, "<figure><b>%s</b><svg viewBox='0 0 %d %d' role='img' aria-label='%s'>\n",
            chart->title, WIDTH, HEIGHT, chart->title);
    draw_axes(page, chart, &frame);
    for (size_t s = chart->series_count; s-- > 0;) /* the first lies on top */
        draw_series(page, chart, &frame, s);
    fputs("</svg><figcaption><div>", page);
    write_key(page, chart);
    fprintf(page, "</div>%s</figcaption></figure>\n", chart->caption);
}

/* An interval may run past the range, and is then cut off at its edge. */
static double percent(vfl_range range, double value)
{
    if (!(range.high > range.low))
        return 50;
    return fmin(fmax(100 * (value - range.low) / (range.high - range.low), 0), 100);
}

static void start_cell(FILE *page, vfl_range range, bool negative)
{
    fprintf(page, "<td class='plot'><svg class='c%d' aria-hidden='true'>", negative);
    if (range.low < 0 && range.high > 0)
        fprintf(page, "<line class='rule' x1='%.2f%%' x2='%.2f%%' y1='-7' y2='23'/>",
                percent(range, 0), percent(range, 0));
}

void vfl_chart_bar(FILE *page, vfl_range range, double value)
{
    const double from = percent(range, fmin(value, 0)), to = percent(range, fmax(value, 0));

    start_cell(page, range, value < 0);
    fprintf(page,
            "<rect class='dot' x='%.2f%%' y='3' width='%.2f%%' height='10' rx='1'/></svg></td>",
            from, to - from);
}

void vfl_chart_interval(FILE *page, vfl_range range, double value, vfl_range interval)
{
    start_cell(page, range, value < 0 && range.high > 0);
    if (isfinite(interval.high - interval.low))
        fprintf(page, "<line class='line' x1='%.2f%%' x2='%.2f%%' y1='8' y2='8'/>",
                percent(range, interval.low), percent(range, interval.high));
    if (isfinite(value))
        fprintf(page, "<circle class='dot' cx='%.2f%%' cy='8' r='4'/>", percent(range, value));
    fputs("</svg></td>", page);
}
