#include "fl/predict/kept_table.h"

#include "core/base/file.h"
#include "core/match/tag_file.h"
#include "fl/net/call.h"
#include "fl/output/record.h"

#include <dirent.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define FORMAT 1
#define LEAST_KEPT_ENTRIES 10000
#define MONTH_SECONDS ((time_t)31 * 24 * 60 * 60)
#define CHECKED_BYTES ((size_t)1 << 20) /* by one thread */

bool vfl_uses_tickets(const vfl_lookup_session *session)
{
    const vfl_party *party = session->party;

    return session->batch && vfl_party_hosts(party) == 1 && !party->job->same_order &&
           !vfl_lookup_shows_ids(session, VFL_FIRST_HOST);
}

/* It shows damage, not forgery. */
static uint64_t check_of(const void *data, size_t bytes)
{
    uint64_t sum = 0;

#pragma omp parallel for reduction(+ : sum) if (bytes > CHECKED_BYTES)
    for (size_t at = 0; at < bytes; at += CHECKED_BYTES)
        sum += crc32_z(at / CHECKED_BYTES, (const uint8_t *)data + at,
                       vfl_min(CHECKED_BYTES, bytes - at));
    return sum;
}

/* No file that is older than a month can be used again. */
static void remove_lapsed(const char *path)
{
    DIR *folder = opendir(path);
    struct stat about;

    if (folder == NULL)
        return;
    for (const struct dirent *entry = NULL; (entry = readdir(folder)) != NULL;)
        if (fstatat(dirfd(folder), entry->d_name, &about, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(about.st_mode) && about.st_mtime < time(NULL) - MONTH_SECONDS)
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

typedef struct {
    const void *data;
    size_t bytes;
} part;

/* Write STATE/FOLDER/NAME. */
static vfl_status write_parts(const char *state, const char *folder, const char *name,
                              const part *parts, size_t count, vfl_error *err)
{
    char path[2 * PATH_MAX];
    vfl_file file;

    snprintf(path, sizeof path, "%s/%s", state, folder);
    remove_lapsed(path);
    VFL_TRY(vfl_folder_prepare(state, folder, err));
    VFL_TRY(vfl_file_create(&file, err, "%s/%s", path, name));
    setvbuf(file.stream, NULL, _IONBF, 0); /* a buffer would keep a copy of a key */
    for (size_t i = 0; i < count; i++)
        if (parts[i].bytes > 0)
            fwrite(parts[i].data, 1, parts[i].bytes, file.stream);
    return vfl_file_commit(&file, err);
}

static void warn_not_kept(vfl_notes *notes, const vfl_error *err)
{
    vfl_warn(notes, "the next predict will make the sealed table again, since we %s", err->message);
}

/* The host */

typedef struct {
    uint64_t format, check;
    vfl_table_key key;
} key_file;

typedef struct {
    char folder[VFL_MAX_NAME + 8], name[2 * sizeof(vfl_ticket) + 1];
} key_path;

static key_path path_of_key(const vfl_job *job, vfl_ticket ticket)
{
    key_path path;

    snprintf(path.folder, sizeof path.folder, "tags/%s", job->guest_name);
    sodium_bin2hex(path.name, sizeof path.name, ticket.bytes, sizeof ticket.bytes);
    return path;
}

vfl_fingerprint vfl_table_fingerprint(const vfl_lookup_session *session)
{
    const vfl_party *party = session->party;
    const vfl_job_party *own = &party->job->parties[party->self];
    uint8_t settings[crypto_generichash_BYTES];
    char context[256], digits[2 * sizeof settings + 1];

    crypto_generichash(settings, sizeof settings, (const uint8_t *)party->job->text,
                       strlen(party->job->text), NULL, 0);
    snprintf(context, sizeof context, "%.7s %s %s %u %zu", vfl_timestamp_now().text,
             session->predictor->model.run,
             sodium_bin2hex(digits, sizeof digits, settings, sizeof settings),
             session->predictor->rules.md5_keys, vfl_record_bytes(session, party->self));
    return vfl_fingerprint_of(own->data, &own->table, context);
}

bool vfl_table_key_find(vfl_table_key *out, const vfl_party *host, vfl_ticket ticket,
                        const vfl_fingerprint *source)
{
    char path[2 * PATH_MAX];
    key_file kept = {0};

    if (host->job->guest_name == NULL)
        return false;
    const key_path place = path_of_key(host->job, ticket);
    snprintf(path, sizeof path, "%s/%s/%s", host->job->state, place.folder, place.name);
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const bool good = vfl_read_at(file, &kept, sizeof kept, 0) == 0 && kept.format == FORMAT &&
                      kept.check == check_of(&kept.key, sizeof kept.key) &&
                      memcmp(&kept.key.source, source, sizeof *source) == 0;
    close(file);
    if (good)
        *out = kept.key;
    else
        unlink(path);
    sodium_memzero(&kept, sizeof kept);
    return good;
}

vfl_ticket vfl_table_key_keep(const vfl_party *host, const vfl_table_key *key)
{
    vfl_ticket ticket = {0};
    vfl_error err;

    if (host->job->guest_name == NULL || key->entries < LEAST_KEPT_ENTRIES)
        return ticket;
    key_file kept = {.format = FORMAT, .check = check_of(key, sizeof *key), .key = *key};
    randombytes_buf(&ticket, sizeof ticket);
    const key_path place = path_of_key(host->job, ticket);
    const vfl_status status = write_parts(host->job->state, place.folder, place.name,
                                          &(part){&kept, sizeof kept}, 1, &err);
    sodium_memzero(&kept, sizeof kept);
    if (status == VFL_OK)
        return ticket;
    warn_not_kept(host->notes, &err);
    return (vfl_ticket){0};
}

/* The guest */

/* The shares follow it, and then the entries. Its size keeps the shares aligned. */
typedef struct {
    uint64_t format, check;
    vfl_ticket ticket;
    uint64_t rows, nonce;
} table_head;

static size_t share_bytes(const vfl_lookup_session *session)
{
    return session->predictor->model.shared ? 0 : session->sharing.outcomes * sizeof(vfl_u128);
}

static size_t entry_bytes(const vfl_lookup_session *session)
{
    return VFL_TAG_BYTES + vfl_record_bytes(session, VFL_FIRST_HOST);
}

static uint64_t check_table(const vfl_sealed_table *table, const vfl_lookup_session *session)
{
    return table->nonce + check_of(table->shares, table->rows * share_bytes(session)) +
           check_of(table->entries, table->rows * entry_bytes(session));
}

void vfl_sealed_table_free(vfl_sealed_table *table)
{
    if (table->mapping != NULL) {
        munmap(table->mapping, table->mapped_bytes);
    } else {
        free(table->entries);
        free(table->shares);
    }
    *table = (vfl_sealed_table){0};
}

static void map_file(vfl_sealed_table *out, const char *path)
{
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat about;

    if (file < 0)
        return;
    if (fstat(file, &about) == 0 && (size_t)about.st_size > sizeof(table_head)) {
        void *mapping = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_SHARED, file, 0);
        if (mapping != MAP_FAILED)
            *out = (vfl_sealed_table){.mapping = mapping, .mapped_bytes = (size_t)about.st_size};
    }
    close(file);
}

static bool lay_out(vfl_sealed_table *table, const vfl_lookup_session *session)
{
    const table_head *head = table->mapping;
    uint8_t *body = (uint8_t *)table->mapping + sizeof *head;

    if (head->format != FORMAT || head->rows > UINT32_MAX ||
        table->mapped_bytes !=
            sizeof *head + head->rows * (share_bytes(session) + entry_bytes(session)))
        return false;
    table->rows = table->received = head->rows;
    table->nonce = head->nonce;
    table->shares = share_bytes(session) > 0 ? (void *)body : NULL;
    table->entries = body + head->rows * share_bytes(session);
    return head->check == check_table(table, session);
}

static bool can_keep(const vfl_lookup_session *session)
{
    return session->party->job->state != NULL && vfl_is_run_id(session->predictor->model.run);
}

vfl_ticket vfl_sealed_table_find(vfl_sealed_table *out, const vfl_lookup_session *session)
{
    char path[2 * PATH_MAX];

    *out = (vfl_sealed_table){0};
    if (!can_keep(session))
        return (vfl_ticket){0};
    snprintf(path, sizeof path, "%s/tables/%s", session->party->job->state,
             session->predictor->model.run);
    map_file(out, path);
    if (out->mapping != NULL && lay_out(out, session))
        return ((const table_head *)out->mapping)->ticket;
    vfl_sealed_table_free(out);
    return (vfl_ticket){0};
}

void vfl_sealed_table_keep(const vfl_sealed_table *table, const vfl_lookup_session *session,
                           vfl_ticket ticket)
{
    vfl_error err;

    if (!can_keep(session))
        return;
    const table_head head = {.format = FORMAT,
                             .check = check_table(table, session),
                             .ticket = ticket,
                             .rows = table->rows,
                             .nonce = table->nonce};
    const part parts[] = {{&head, sizeof head},
                          {table->shares, table->rows * share_bytes(session)},
                          {table->entries, table->rows * entry_bytes(session)}};
    if (write_parts(session->party->job->state, "tables", session->predictor->model.run, parts,
                    VFL_COUNT(parts), &err) != VFL_OK)
        warn_not_kept(session->party->notes, &err);
}
