/* The lines that the program writes to standard error. Any thread may write one, and it stays
 * whole. A line is "SPEAKER: text". Once stamps are on, it starts with the time in UTC and with the
 * thread's run, if it has one:
 *
 *     2030-01-31T12:00:00.250Z run=5d41402abc4b2a76b9719d911017c592 guest: ready to score */
#ifndef VFL_BASE_LOG_H
#define VFL_BASE_LOG_H

#include "core/base/error.h"

#include <stdbool.h>

/* Turn stamps on for the whole process. From then on, no text can pass for a line of its own: what
 * follows a line break is indented, and other control characters are escaped. */
void vfl_log_start_stamps(void);
bool vfl_log_has_stamps(void);

/* Name the run that this thread works on from now; NULL for none. The id is copied. */
void vfl_log_set_run(const char *run);

VFL_PRINTF(2, 3) void vfl_log(const char *speaker, const char *format, ...);

/* The time now, as a stamp has it. */
typedef struct {
    char text[32];
} vfl_log_time;

vfl_log_time vfl_log_time_now(void);

#endif
