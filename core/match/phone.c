/* libphonenumber has only a C++ interface. This file calls it as a C++ compiler would, by the names
 * and the calling convention of the Itanium C++ ABI, which Linux uses on every processor. `this`
 * and references are pointers. Objects are built and destroyed by the libraries' own functions, and
 * the only layout that we read is the start of a std::string, which libstdc++'s ABI fixes. */
#include "core/match/phone.h"

#include "core/base/basics.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdalign.h>
#include <string.h>

#define LIBRARY "libphonenumber.so.8"
#define UNKNOWN_COUNTRY "ZZ"
#define IN_LIBRARY "4i18n12phonenumbers"
#define STRING "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE"

/* The library's own constants. */
enum {
    NO_PARSING_ERROR = 0,
    IS_POSSIBLE = 0,
    E164 = 0,
    RFC3966 = 3,
};

typedef struct {
    const char *text;
    size_t length;
    char rest[16];
} cpp_string;

/* Room for a PhoneNumber, which takes 72 bytes in release 8.12. */
typedef struct {
    alignas(max_align_t) char bytes[512];
} phone_number;

static struct {
    bool works;
    const void *util;
    const phone_number *empty;
    const void *(*get_instance)(void);
    int (*parse)(const void *, const cpp_string *text, const cpp_string *country, phone_number *);
    int (*is_possible)(const void *, const phone_number *);
    void (*format)(const void *, const phone_number *, int style, cpp_string *);
    int (*calling_code)(const void *, const cpp_string *country);
    void (*copy_number)(phone_number *, const phone_number *);
    void (*destroy_number)(phone_number *);
    void (*make_string)(cpp_string *, const char *, const void *allocator);
    void (*destroy_string)(cpp_string *);
} library;

static void make_string(cpp_string *out, const char *text)
{
    const char allocator = 0; /* which has no state */

    library.make_string(out, text, &allocator);
}

static bool has_extension(const phone_number *number)
{
    cpp_string written;

    make_string(&written, "");
    library.format(library.util, number, RFC3966, &written);
    const bool found = strstr(written.text, ";ext=") != NULL;
    library.destroy_string(&written);
    return found;
}

bool vfl_phone_normalise(char out[VFL_PHONE_BYTES], const char *text, const char *country)
{
    const bool plain = text[strspn(text, "0123456789+() ")] == '\0';
    cpp_string typed, region, written;
    phone_number number;

    make_string(&typed, text);
    make_string(&region, country != NULL ? country : UNKNOWN_COUNTRY);
    make_string(&written, "");
    library.copy_number(&number, library.empty);
    if (library.parse(library.util, &typed, &region, &number) == NO_PARSING_ERROR &&
        library.is_possible(library.util, &number) == IS_POSSIBLE &&
        (plain || !has_extension(&number)))
        library.format(library.util, &number, E164, &written);
    const bool usable = written.length > 0 && written.length < VFL_PHONE_BYTES;
    if (usable)
        memcpy(out, written.text, written.length + 1);
    library.destroy_number(&number);
    library.destroy_string(&written);
    library.destroy_string(&region);
    library.destroy_string(&typed);
    return usable;
}

static bool find_symbols(void *handle)
{
    const struct {
        void *pointer;
        const char *name;
    } symbols[] = {
        {(void *)&library.empty, "_ZN" IN_LIBRARY "30_PhoneNumber_default_instance_E"},
        {(void *)&library.get_instance, "_ZN" IN_LIBRARY "15PhoneNumberUtil11GetInstanceEv"},
        {(void *)&library.parse,
         "_ZNK" IN_LIBRARY "15PhoneNumberUtil5ParseERK" STRING "ES9_PNS0_11PhoneNumberE"},
        {(void *)&library.is_possible,
         "_ZNK" IN_LIBRARY "15PhoneNumberUtil26IsPossibleNumberWithReasonERKNS0_11PhoneNumberE"},
        {(void *)&library.format,
         "_ZNK" IN_LIBRARY
         "15PhoneNumberUtil6FormatERKNS0_11PhoneNumberENS1_17PhoneNumberFormatEP" STRING "E"},
        {(void *)&library.calling_code,
         "_ZNK" IN_LIBRARY "15PhoneNumberUtil23GetCountryCodeForRegionERK" STRING "E"},
        {(void *)&library.copy_number, "_ZN" IN_LIBRARY "11PhoneNumberC1ERKS1_"},
        {(void *)&library.destroy_number, "_ZN" IN_LIBRARY "11PhoneNumberD1Ev"},
        {(void *)&library.make_string, "_Z" STRING "C1EPKcRKS3_"},
        {(void *)&library.destroy_string, "_Z" STRING "D1Ev"},
    };

    for (size_t i = 0; i < VFL_COUNT(symbols); i++) {
        const void *address = dlsym(handle, symbols[i].name);
        if (address == NULL)
            return false;
        memcpy(symbols[i].pointer, (const void *)&address, sizeof address);
    }
    return true;
}

/* A known answer shows that this build of the library takes our calls as we mean them. */
static void load(void)
{
    void *handle = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    char number[VFL_PHONE_BYTES];

    if (handle == NULL || !find_symbols(handle))
        return;
    library.util = library.get_instance();
    library.works =
        vfl_phone_normalise(number, "07700 900001", "GB") && strcmp(number, "+447700900001") == 0;
}

vfl_status vfl_phone_prepare(const char *country, vfl_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    cpp_string region;

    pthread_once(&once, load);
    if (!library.works)
        return vfl_fail(err, VFL_EINPUT,
                        "a \"phone\" key of \"match\" needs " LIBRARY ", which is missing or "
                        "cannot be used. On Debian or Ubuntu, install libphonenumber8");
    if (country == NULL)
        return VFL_OK;
    make_string(&region, country);
    const int code = library.calling_code(library.util, &region);
    library.destroy_string(&region);
    if (code != 0)
        return VFL_OK;
    return vfl_fail(err, VFL_EINPUT,
                    "\"match\" has the country \"%s\", which is no code of ISO 3166. The United "
                    "Kingdom's is \"GB\"",
                    country);
}
