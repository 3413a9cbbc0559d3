#include "fl/job/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool vfl_address_parse(vfl_address *out, const char *text)
{
    const char *colon = strrchr(text, ':');

    if (colon == NULL)
        return false;
    const bool bracketed = text[0] == '[' && colon[-1] == ']';
    const char *host = text + bracketed, *port = colon + 1;
    const size_t length = (size_t)(colon - host) - bracketed;
    const unsigned long number = strtoul(port, NULL, 10);
    if (length >= sizeof out->host || strcspn(host, bracketed ? " /[]" : " /[]:") < length ||
        port[strspn(port, "0123456789")] != '\0' || number < 1 || number > 65535)
        return false;
    snprintf(out->host, sizeof out->host, "%.*s", (int)length, host);
    snprintf(out->port, sizeof out->port, "%hu", (unsigned short)number);
    return true;
}
