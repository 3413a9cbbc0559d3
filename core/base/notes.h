/* What a party tells its user on the way. Each line goes to standard error at once, and is kept
 * for the summary and the report. Any thread may add a line, to its own notes or to shared ones. */
#ifndef VFL_BASE_NOTES_H
#define VFL_BASE_NOTES_H

#include "core/base/arena.h"

typedef struct vfl_note_entry {
    struct vfl_note_entry *next;
    bool warning;
    const char *text;
} vfl_note_entry;

/* Start it as {.speaker = name}; a NULL speaker keeps the lines without printing them. */
typedef struct {
    const char *speaker;
    vfl_note_entry *first, *last;
    vfl_arena arena;
} vfl_notes;

VFL_PRINTF(2, 3) void vfl_note(vfl_notes *notes, const char *format, ...);
VFL_PRINTF(2, 3) void vfl_warn(vfl_notes *notes, const char *format, ...);
/* Repeat notes that were held back, and free them. */
void vfl_notes_pass_on(vfl_notes *to, vfl_notes *from);

void vfl_notes_free(vfl_notes *notes);

#endif
