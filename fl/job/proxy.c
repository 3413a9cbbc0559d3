#include "fl/job/proxy.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SCHEME "http://"

/* Undo the percent-encoding of a URL's login. False if it is too long. */
static bool decode_login(vfl_proxy *out, const char *text, const char *end)
{
    size_t length = 0;

    for (; text < end && length + 2 < sizeof out->login; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            out->login[length++] = (char)strtol((const char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        } else {
            out->login[length++] = *text;
        }
    }
    if (strchr(out->login, ':') == NULL)
        out->login[length] = ':';
    return text == end;
}

static bool has_port(const char *text, size_t length)
{
    return memchr(text, ':', length) != NULL && text[length - 1] != ']';
}

vfl_status vfl_proxy_parse(vfl_proxy *out, const char *text, const char *name, vfl_error *err)
{
    vfl_address address;

    *out = (vfl_proxy){0};
    if (strcmp(text, "none") == 0)
        return VFL_OK;
    if (strncasecmp(text, SCHEME, strlen(SCHEME)) == 0)
        text += strlen(SCHEME);
    const char *at = strrchr(text, '@'), *host = at != NULL ? at + 1 : text;
    const size_t length = strcspn(host, "/");
    const int written = snprintf(out->address, sizeof out->address, "%.*s%s", (int)length, host,
                                 has_port(host, length) ? "" : ":80");
    if (strstr(text, "://") != NULL || (size_t)written >= sizeof out->address ||
        (at != NULL && !decode_login(out, text, at)) ||
        !vfl_address_parse(&address, out->address) || address.host[0] == '\0')
        return vfl_fail(err, VFL_EINPUT,
                        "%s must be an HTTP proxy, such as http://proxy.example:3128, or \"none\"",
                        name);
    return VFL_OK;
}

/* The number of bits in an IP address, or 0 if the text is none. */
static size_t read_ip(uint8_t bytes[16], const char *text)
{
    if (inet_pton(AF_INET, text, bytes) == 1)
        return 32;
    return inet_pton(AF_INET6, text, bytes) == 1 ? 128 : 0;
}

static bool is_in_network(const char *host, const char *network, size_t bits)
{
    uint8_t ours[16], theirs[16];
    const size_t size = read_ip(ours, host);
    bool inside = size > 0 && size == read_ip(theirs, network);

    for (size_t bit = 0; inside && bit < bits && bit < size; bit++)
        inside = ((ours[bit / 8] ^ theirs[bit / 8]) & (0x80U >> bit % 8)) == 0;
    return inside;
}

static size_t length_less_dot(const char *name)
{
    const size_t length = strlen(name);

    return length - (length > 0 && name[length - 1] == '.');
}

static bool is_in_domain(const char *host, const char *domain)
{
    domain += strspn(domain, "*.");
    const size_t whole = length_less_dot(host), part = length_less_dot(domain);
    return part > 0 && part <= whole && strncasecmp(host + whole - part, domain, part) == 0 &&
           (part == whole || host[whole - part - 1] == '.');
}

static bool entry_matches(char *entry, const vfl_address *target)
{
    char *prefix = strchr(entry, '/');
    const char *host = entry;
    vfl_address with_port;
    uint8_t ip[16];

    if (prefix != NULL)
        *prefix++ = '\0';
    if (vfl_address_parse(&with_port, entry)) {
        if (strcmp(with_port.port, target->port) != 0)
            return false;
        host = with_port.host;
    } else if (entry[0] == '[') {
        entry[strcspn(entry, "]")] = '\0';
        host++;
    }
    if (strcmp(host, "*") == 0)
        return true;
    if (read_ip(ip, target->host) == 0)
        return is_in_domain(target->host, host);
    return is_in_network(
        target->host, host,
        prefix != NULL && isdigit((unsigned char)*prefix) ? strtoul(prefix, NULL, 10) : SIZE_MAX);
}

bool vfl_proxy_is_bypassed(const char *list, const vfl_address *target)
{
    static const char separators[] = ", \t";
    char entry[sizeof(vfl_address) + 8];

    for (list += strspn(list, separators); *list != '\0'; list += strspn(list, separators)) {
        const size_t length = strcspn(list, separators);
        snprintf(entry, sizeof entry, "%.*s", (int)length, list);
        if (entry_matches(entry, target))
            return true;
        list += length;
    }
    return false;
}

static const char *variable(const char *name, const char *in_capitals)
{
    const char *value = getenv(name);

    if (value == NULL || *value == '\0')
        value = getenv(in_capitals);
    return value != NULL ? value : "";
}

static bool is_loopback(const vfl_address *address)
{
    return vfl_proxy_is_bypassed("localhost,127.0.0.0/8,::1", address);
}

vfl_status vfl_proxy_choose(vfl_proxy *out, const char *given, const vfl_address *target,
                            vfl_error *err)
{
    const char *found = variable("https_proxy", "HTTPS_PROXY");
    vfl_address proxy;

    *out = (vfl_proxy){0};
    if (given != NULL)
        return vfl_proxy_parse(out, given, "proxy", err);
    if (*found == '\0' || vfl_proxy_is_bypassed(variable("no_proxy", "NO_PROXY"), target))
        return VFL_OK;
    const vfl_status status = vfl_proxy_parse(out, found, "$https_proxy", err);
    if (!is_loopback(target) ||
        (status == VFL_OK && vfl_address_parse(&proxy, out->address) && is_loopback(&proxy)))
        return status;
    *out = (vfl_proxy){0};
    return VFL_OK;
}
