/* Text and numbers for a page. Whatever a user wrote goes through vfl_html_between. */
#ifndef VFL_REPORT_HTML_H
#define VFL_REPORT_HTML_H

#include <stdio.h>

/* Our own markup, the user's text, and our markup again. The text is escaped, so that it stays text
 * in an element or a quoted attribute. */
void vfl_html_between(FILE *page, const char *before, const char *text, const char *after);

void vfl_html_style(FILE *page);

/* A number, ready for a page. Returned by value, so that one printf can take several. */
typedef struct {
    char text[40];
} vfl_shown;

/* A value that is not finite is shown as a dash. */
vfl_shown vfl_show(double value);         /* four significant digits, or 1,234,567 */
vfl_shown vfl_show_metric(double value);  /* four decimals, where that suits its size */
vfl_shown vfl_show_share(double value);   /* as a percentage */
vfl_shown vfl_show_seconds(double value); /* with a unit */
vfl_shown vfl_show_bytes(double value);   /* with a unit */

#endif
