#include "core/base/notes.h"

#include "core/base/log.h"
#include "core/base/utf8.h"

#include <stdarg.h>
#include <stdio.h>

VFL_PRINTF(3, 0)
static void add(vfl_notes *notes, bool warning, const char *format, va_list arguments)
{
    char text[2048];

    vsnprintf(text, sizeof text, format, arguments);
    vfl_utf8_mend(text);
    flockfile(stderr); /* it keeps each line whole, and guards the list too */
    if (notes->speaker != NULL)
        vfl_log(notes->speaker, "%s%s", warning ? "warning: " : "", text);

    vfl_note_entry *entry = VFL_NEW(&notes->arena, vfl_note_entry, 1);
    const char *copy = vfl_arena_printf(&notes->arena, "%s", text);
    if (entry != NULL && copy != NULL) {
        *entry = (vfl_note_entry){.warning = warning, .text = copy};
        *(notes->last != NULL ? &notes->last->next : &notes->first) = entry;
        notes->last = entry;
    }
    funlockfile(stderr);
}

void vfl_note(vfl_notes *notes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(notes, false, format, arguments);
    va_end(arguments);
}

void vfl_warn(vfl_notes *notes, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add(notes, true, format, arguments);
    va_end(arguments);
}

void vfl_notes_pass_on(vfl_notes *to, vfl_notes *from)
{
    for (const vfl_note_entry *note = from->first; note != NULL; note = note->next)
        (note->warning ? vfl_warn : vfl_note)(to, "%s", note->text);
    vfl_notes_free(from);
}

void vfl_notes_free(vfl_notes *notes)
{
    vfl_arena_free(&notes->arena);
    notes->first = notes->last = NULL;
}
