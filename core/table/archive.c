#include "core/table/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "libarchive.so.13"
#define BLOCK_BYTES (1 << 16)

/* The functions that are used, without their prefix "archive_". */
#define FUNCTIONS(X)                                                                               \
    X(read_new)                                                                                    \
    X(read_free)                                                                                   \
    X(read_support_filter_bzip2)                                                                   \
    X(read_support_filter_xz)                                                                      \
    X(read_support_filter_zstd)                                                                    \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_zip_seekable)                                                            \
    X(read_open_fd)                                                                                \
    X(read_next_header)                                                                            \
    X(read_data)                                                                                   \
    X(filter_bytes)                                                                                \
    X(error_string)                                                                                \
    X(entry_filetype)                                                                              \
    X(entry_is_encrypted)                                                                          \
    X(entry_pathname)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name that is declared */
#define DECLARE(function) __typeof__(archive_##function) *function;
static struct {
    FUNCTIONS(DECLARE)
    bool loaded;
    locale_t utf8; /* libarchive gives names in the character set of the thread's locale */
} library;

struct vfl_archive {
    struct archive *reader;
    struct archive_entry *entry;
    const char *name;
    const vfl_file_format *format;
    uint64_t size;
};

static void load_library(void)
{
    void *module = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);

    if (module == NULL)
        return;
    library.loaded = true;
#define FIND(function)                                                                             \
    *(void **)&library.function = dlsym(module, "archive_" #function);                             \
    library.loaded &= library.function != NULL;
    FUNCTIONS(FIND)
    library.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
}

static vfl_status damaged(const vfl_archive *archive, vfl_error *err)
{
    const char *cause = library.error_string(archive->reader);

    return vfl_refuse(err, "its packed data is damaged or cut short",
                      "%s is %s that cannot be unpacked. It may be damaged or cut short (%s)",
                      archive->name, archive->format->title,
                      cause != NULL ? cause : "it ends too soon");
}

vfl_status vfl_archive_open(vfl_archive **out, int descriptor, const char *name,
                            const vfl_file_format *format, vfl_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    *out = NULL;
    pthread_once(&once, load_library);
    if (!library.loaded)
        return vfl_refuse(err, "it lacks the library that unpacks its data file",
                          "%s is %s, and unpacking it needs libarchive. Add it with: "
                          "sudo apt-get install libarchive13",
                          name, format->title);

    vfl_archive *archive = *out = calloc(1, sizeof *archive);
    if (archive == NULL || (archive->reader = library.read_new()) == NULL)
        return vfl_no_memory(err);
    archive->name = name;
    archive->format = format;
    archive->size = (uint64_t)lseek(descriptor, 0, SEEK_END);
    lseek(descriptor, 0, SEEK_SET);
    if (format->kind == VFL_FILE_ZIP) {
        library.read_support_format_zip_seekable(archive->reader);
    } else {
        library.read_support_filter_bzip2(archive->reader);
        library.read_support_filter_xz(archive->reader);
        library.read_support_filter_zstd(archive->reader);
        library.read_support_format_empty(archive->reader);
        library.read_support_format_raw(archive->reader);
    }
    if (library.read_open_fd(archive->reader, descriptor, BLOCK_BYTES) != ARCHIVE_OK)
        return damaged(archive, err);
    return VFL_OK;
}

void vfl_archive_close(vfl_archive *archive)
{
    if (archive != NULL)
        library.read_free(archive->reader);
    free(archive);
}

/* Such as the "._loans.csv" that macOS adds, or the "~$loans.xlsx" of an open workbook. */
static bool is_hidden(const char *member)
{
    const char *slash = strrchr(member, '/');
    const char *last = slash != NULL ? slash + 1 : member;

    return last[0] == '.' || strncmp(last, "~$", 2) == 0;
}

static int next_entry(vfl_archive *archive, const char **member)
{
    const locale_t before = uselocale(library.utf8);
    const int code = library.read_next_header(archive->reader, &archive->entry);

    /* A warning is about a name that could not be decoded. The file can still be read. */
    if (code == ARCHIVE_OK || code == ARCHIVE_WARN) {
        const char *name = library.entry_pathname(archive->entry);
        *member = name != NULL ? name : "(no name)";
    }
    uselocale(before);
    return code;
}

vfl_status vfl_archive_next(vfl_archive *archive, const char **member, vfl_error *err)
{
    do {
        *member = NULL;
        const int code = next_entry(archive, member);
        if (*member == NULL)
            return code == ARCHIVE_EOF ? VFL_OK : damaged(archive, err);
    } while (!S_ISREG(library.entry_filetype(archive->entry)) || is_hidden(*member));
    return VFL_OK;
}

vfl_status vfl_archive_read(vfl_archive *archive, void *out, size_t *count, vfl_error *err)
{
    size_t done = 0;

    if (library.entry_is_encrypted(archive->entry))
        return vfl_refuse(err, "its data file has a password", "%s has a password: unpack it first",
                          archive->name);
    while (done < *count) {
        const la_ssize_t got =
            library.read_data(archive->reader, (char *)out + done, *count - done);
        if (got < 0)
            return damaged(archive, err);
        if (got == 0)
            break;
        done += (size_t)got;
    }
    /* libarchive stops quietly at bytes that start no further stream, though they may be rows. */
    if (done < *count && archive->format->kind == VFL_FILE_COMPRESSED &&
        vfl_archive_position(archive) < archive->size)
        return vfl_refuse(err, "its packed data is damaged or cut short",
                          "%s is %s, but something else follows the packed data", archive->name,
                          archive->format->title);
    *count = done;
    return VFL_OK;
}

uint64_t vfl_archive_position(const vfl_archive *archive)
{
    return (uint64_t)library.filter_bytes(archive->reader, -1);
}
