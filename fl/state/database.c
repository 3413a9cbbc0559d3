#include "fl/state/database.h"

#include "core/base/basics.h"
#include "core/base/file.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define VERSION 1
#define TEXT_OF(number) #number
#define STAMP(version) "PRAGMA user_version = " TEXT_OF(version) ";"
#define MOST_STATEMENTS 16
#define BUSY_PAUSE 200000 /* nanoseconds; SQLite's own pauses are too long for a look-up */
#define BUSY_TRIES 200000 /* about a minute's worth */

static const char schema[] =
    "CREATE TABLE scores (host TEXT NOT NULL, guest TEXT NOT NULL, day TEXT NOT NULL,"
    "  count INTEGER NOT NULL, PRIMARY KEY (host, guest, day)) WITHOUT ROWID;"
    "CREATE TABLE runs (time TEXT NOT NULL, host TEXT NOT NULL, guest TEXT NOT NULL,"
    "  command TEXT NOT NULL, run TEXT NOT NULL);"
    "CREATE TABLE lookups (time TEXT NOT NULL, host TEXT NOT NULL, guest TEXT NOT NULL,"
    "  run TEXT NOT NULL, id TEXT NOT NULL, found INTEGER NOT NULL);"
    "CREATE TABLE cohorts (time TEXT NOT NULL, host TEXT NOT NULL, known_as TEXT NOT NULL,"
    "  rows INTEGER NOT NULL, sketch BLOB NOT NULL);"
    "CREATE TABLE noise (time TEXT NOT NULL, host TEXT NOT NULL, known_as TEXT NOT NULL,"
    "  mark TEXT NOT NULL, epsilon REAL NOT NULL CHECK (epsilon > 0),"
    "  delta REAL NOT NULL CHECK (delta > 0), UNIQUE (known_as, mark));"
    "CREATE TABLE taken_over (path TEXT PRIMARY KEY) WITHOUT ROWID;" STAMP(VERSION);

struct vfl_database {
    sqlite3 *handle;
    char path[PATH_MAX];
    struct {
        const char *text;
        sqlite3_stmt *statement;
    } prepared[MOST_STATEMENTS];
};

vfl_status vfl_database_damaged(const vfl_database *database, vfl_error *err)
{
    return vfl_refuse(err, "its state is damaged",
                      "%s is damaged, or from a newer vfl: restore it from a backup",
                      database->path);
}

static vfl_status check(const vfl_database *database, int code, vfl_error *err)
{
    if (code == SQLITE_OK || code == SQLITE_DONE)
        return VFL_OK;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
        return vfl_database_damaged(database, err);
    if (code == SQLITE_NOMEM)
        return vfl_no_memory(err);
    vfl_explain(err, "cannot write %s: %s", database->path, sqlite3_errstr(code));
    vfl_set_reason(err, "it cannot write its state, as when its disk is full");
    return VFL_EIO;
}

static vfl_status execute(vfl_database *database, const char *statements, vfl_error *err)
{
    return check(database, sqlite3_exec(database->handle, statements, NULL, NULL, NULL), err);
}

static int wait_a_little(void *unused, int tries)
{
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = BUSY_PAUSE}, NULL);
    return tries < BUSY_TRIES;
}

static vfl_status connect_to(vfl_database *database, const char *path, vfl_error *err)
{
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;

    VFL_TRY(check(database, sqlite3_open_v2(path, &database->handle, flags, NULL), err));
    return check(database, sqlite3_busy_handler(database->handle, wait_a_little, NULL), err);
}

static vfl_status cannot_write(const char *path, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO, "cannot write %s: %s", path, strerror(errno));
}

/* The file gets its name only once it has its tables, so one without them is known to be damaged.
 */
static vfl_status create(vfl_database *database, int folder, vfl_error *err)
{
    char partial[PATH_MAX + 16];

    snprintf(partial, sizeof partial, "%s.partial", database->path);
    unlink(partial);
    const int file = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0 || close(file) != 0)
        return cannot_write(database->path, err);
    vfl_status status = connect_to(database, partial, err);
    if (status == VFL_OK)
        status = execute(database, "PRAGMA journal_mode = OFF; BEGIN", err);
    if (status == VFL_OK)
        status = execute(database, schema, err);
    if (status == VFL_OK)
        status = execute(database, "COMMIT; PRAGMA journal_mode = WAL", err);
    sqlite3_close(database->handle);
    database->handle = NULL;
    if (status == VFL_OK && (rename(partial, database->path) != 0 || fsync(folder) != 0))
        status = cannot_write(database->path, err);
    unlink(partial);
    return status;
}

static vfl_status create_once(vfl_database *database, const char *state, vfl_error *err)
{
    vfl_status status = VFL_OK;

    if (access(database->path, F_OK) == 0)
        return VFL_OK;
    if (vfl_folder_prepare(state, ".", err) != VFL_OK && access(state, W_OK | X_OK) != 0)
        return vfl_fail(err, VFL_EIO, "%s. Give another folder as \"state\"", err->message);
    const int folder = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) != 0)
        status = cannot_write(state, err);
    else if (access(database->path, F_OK) != 0)
        status = create(database, folder, err);
    if (folder >= 0)
        close(folder);
    return status;
}

vfl_status vfl_database_open(vfl_database **out, const char *folder, vfl_durability durability,
                             vfl_error *err)
{
    vfl_database *database = *out = calloc(1, sizeof *database);
    double version = 0;

    if (database == NULL)
        return vfl_no_memory(err);
    if (folder == NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "the ledger and the counts have no folder, because neither HOME nor "
                        "XDG_STATE_HOME is set: give one as \"state\"");
    snprintf(database->path, sizeof database->path, "%s/state.db", folder);
    VFL_TRY(create_once(database, folder, err));
    VFL_TRY(connect_to(database, database->path, err));
    VFL_TRY(vfl_database_numbers(database, &version, 1, VFL_SQL("PRAGMA user_version", {0}), err));
    if (version != VERSION)
        return vfl_database_damaged(database, err);
    VFL_TRY(execute(database, "PRAGMA cache_size = 64", err));
    return execute(database,
                   durability == VFL_SURVIVE_KILL ? "PRAGMA synchronous = NORMAL"
                                                  : "PRAGMA synchronous = FULL",
                   err);
}

void vfl_database_close(vfl_database *database)
{
    if (database == NULL)
        return;
    for (size_t i = 0; i < MOST_STATEMENTS; i++)
        sqlite3_finalize(database->prepared[i].statement);
    sqlite3_close(database->handle);
    free(database);
}

/* SQLite would go on with a file that has lost its name, and all that we wrote would be lost. */
static vfl_status check_in_place(vfl_database *database, vfl_error *err)
{
    int moved = 0;

    sqlite3_file_control(database->handle, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    if (!moved)
        return VFL_OK;
    return vfl_refuse(err, "its state is damaged",
                      "%s was removed or replaced while it was in use: start vfl again",
                      database->path);
}

vfl_status vfl_database_begin(vfl_database *database, vfl_error *err)
{
    VFL_TRY(check_in_place(database, err));
    return execute(database, "BEGIN IMMEDIATE", err);
}

vfl_status vfl_database_end(vfl_database *database, vfl_status status, vfl_error *err)
{
    if (status == VFL_OK)
        status = execute(database, "COMMIT", err);
    if (!sqlite3_get_autocommit(database->handle))
        sqlite3_exec(database->handle, "ROLLBACK", NULL, NULL, NULL);
    /* On a full disk, this lets the next transaction use the log's space again. */
    if (status == VFL_EIO)
        sqlite3_wal_checkpoint(database->handle, NULL);
    return status;
}

static vfl_status prepare(sqlite3_stmt **out, vfl_database *database, const char *text,
                          vfl_error *err)
{
    size_t i = 0;

    while (database->prepared[i].text != NULL && database->prepared[i].text != text) {
        i++;
        assert(i < MOST_STATEMENTS);
    }
    sqlite3_stmt **kept = &database->prepared[i].statement;
    if (*kept == NULL)
        VFL_TRY(check(database, sqlite3_prepare_v2(database->handle, text, -1, kept, NULL), err));
    database->prepared[i].text = text;
    *out = *kept;
    return VFL_OK;
}

static int bind_value(sqlite3_stmt *statement, int position, const vfl_sql_value *value)
{
    if (value->text != NULL)
        return sqlite3_bind_text(statement, position, value->text, -1, SQLITE_STATIC);
    if (value->bytes != NULL)
        return sqlite3_bind_blob64(statement, position, value->bytes, value->length, SQLITE_STATIC);
    return sqlite3_bind_double(statement, position, value->number);
}

vfl_status vfl_database_rows(vfl_database *database, vfl_sql sql, vfl_row_reader *read,
                             void *context, vfl_error *err)
{
    sqlite3_stmt *statement = NULL;
    vfl_status status = VFL_OK;
    int code = SQLITE_OK;

    VFL_TRY(prepare(&statement, database, sql.text, err));
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        VFL_TRY(check(database, bind_value(statement, i + 1, &sql.values[i]), err));
    while (status == VFL_OK && (code = sqlite3_step(statement)) == SQLITE_ROW)
        if (read != NULL)
            status = read(context, statement, err);
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
    return status == VFL_OK ? check(database, code, err) : status;
}

vfl_status vfl_database_run(vfl_database *database, vfl_sql sql, vfl_error *err)
{
    return vfl_database_rows(database, sql, NULL, NULL, err);
}

static vfl_status read_numbers(void *context, sqlite3_stmt *row, vfl_error *err)
{
    const vfl_numbers *numbers = context;

    (void)err;
    for (size_t i = 0; i < numbers->count; i++)
        numbers->items[i] = sqlite3_column_double(row, (int)i);
    return VFL_OK;
}

vfl_status vfl_database_numbers(vfl_database *database, double *out, size_t count, vfl_sql sql,
                                vfl_error *err)
{
    memset(out, 0, count * sizeof *out);
    VFL_TRY(check_in_place(database, err));
    return vfl_database_rows(database, sql, read_numbers, &(vfl_numbers){count, out}, err);
}
