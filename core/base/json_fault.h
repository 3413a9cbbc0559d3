/* Why a text is not JSON. cJSON gives no cause, and often points past the fault. */
#ifndef VFL_BASE_JSON_FAULT_H
#define VFL_BASE_JSON_FAULT_H

#include <stddef.h>

typedef struct {
    size_t line, column; /* from 1, in characters */
    const char *cause;   /* a literal: it quotes nothing of the text, which may be a secret key */
} vfl_json_fault;

/* The first fault in a text that cJSON refused at `stop`. */
vfl_json_fault vfl_json_find_fault(const char *text, const char *stop);

#endif
