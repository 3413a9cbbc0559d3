/* A job's HOST:PORT. An IPv6 host stands in brackets, and an empty one means every interface. */
#ifndef VFL_JOB_ADDRESS_H
#define VFL_JOB_ADDRESS_H

#include <stdbool.h>

typedef struct {
    char host[256], port[6];
} vfl_address;

/* False if the text is no such address. */
bool vfl_address_parse(vfl_address *out, const char *text);

#endif
