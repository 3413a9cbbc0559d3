/* convert.py describes what passes between the two processes. */
#include "core/table/converter.h"

#include "core/base/json.h"
#include "core/table/unpack.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SCRIPT "tools/convert/convert.py"
#define DATA_DESCRIPTOR 3
#define PIPE_BYTES (1 << 20)
/* The reader goes back to the start after it has found the header, and again after a sample. So
 * much of the start is kept, to spare a new process for each. */
#define HEAD_BYTES (8 << 20)

enum {
    EXIT_REFUSED = 2,
    EXIT_NO_TABLE = 3,
    EXIT_NO_LIBRARY = 4,
    EXIT_OVER_LIMIT = 5
};

struct vfl_converter {
    vfl_conversion task;
    vfl_converted result;
    vfl_arena arena;
    char folder[PATH_MAX];  /* the program's */
    int request, complaint; /* files in memory: the process's standard input and standard error */
    int output;             /* the pipe from the process, or -1 once that has ended */
    pid_t process;
    vfl_buffer head;
    uint64_t position, received; /* in the CSV: the next byte to give out, and the next to come */
};

const char *vfl_marker_column(const vfl_table_options *options, const vfl_schema *schema)
{
    /* The keys are read in a pass of their own, with no schema, which must find the same table. */
    if (options->match.count > 0)
        return options->match.items[0].column;
    if (schema == NULL)
        return options->label;
    if (schema->sparse)
        return NULL;
    const vfl_names features = schema->numbers.count > 0 ? schema->numbers : schema->text;
    return features.count > 0 ? features.items[0] : NULL;
}

static void put_text(bool *ok, cJSON *parent, const char *key, const char *text)
{
    vfl_json_put(ok, parent, key, text != NULL ? cJSON_CreateString(text) : cJSON_CreateNull());
}

static void put_names(bool *ok, cJSON *parent, const char *key, vfl_names names)
{
    cJSON *list = vfl_json_put(ok, parent, key, cJSON_CreateArray());

    for (size_t i = 0; i < names.count; i++)
        if (names.items[i] != NULL)
            put_text(ok, list, NULL, names.items[i]);
}

static vfl_status write_request(vfl_converter *converter, vfl_error *err)
{
    const vfl_conversion *task = &converter->task;
    const vfl_table_options *options = task->options;
    const char *roles[] = {options->label, options->weight, options->exposure, options->offset,
                           options->date};
    cJSON *request = cJSON_CreateObject();
    bool ok = true;

    put_text(&ok, request, "format", task->format->reader);
    put_text(&ok, request, "folder", converter->folder);
    vfl_json_put_number(&ok, request, "limit", (double)task->limit);
    put_names(&ok, request, "id", options->id);
    /* A key of `match` identifies a person as an id does, so its numbers are written alike. */
    for (size_t k = 0; k < options->match.count; k++)
        put_text(&ok, cJSON_GetObjectItem(request, "id"), NULL, options->match.items[k].column);
    cJSON *keys = vfl_json_put(&ok, request, "keys", cJSON_CreateArray());
    for (size_t k = 0; k < options->match.count; k++)
        put_text(&ok, keys, NULL, options->match.items[k].column);
    put_text(&ok, request, "group", options->group);
    put_text(&ok, request, "marker", vfl_marker_column(options, task->schema));
    put_names(&ok, request, "roles", (vfl_names){VFL_COUNT(roles), roles});
    put_names(&ok, request, "text", task->schema ? task->schema->text : options->categorical);
    put_names(&ok, request, "missing_values", options->missing_values);
    vfl_json_put(&ok, request, "training", cJSON_CreateBool(task->schema == NULL));
    put_text(&ok, request, "decimal", options->decimal);
    put_text(&ok, request, "charset", options->charset);
    put_text(&ok, request, "sheet", options->sheet);
    vfl_json_put_number(&ok, request, "header_line", (double)options->header_line);

    char *text = ok ? cJSON_PrintUnformatted(request) : NULL;
    ok = text != NULL && dprintf(converter->request, "%s", text) >= 0;
    cJSON_Delete(request);
    free(text);
    return ok ? VFL_OK : vfl_no_memory(err);
}

static vfl_status cannot_start(const vfl_converter *converter, int cause, vfl_error *err)
{
    return vfl_fail(err, VFL_EIO, "cannot start the reader of %s: %s", converter->task.name,
                    strerror(cause));
}

/* Give 0, or the cause of the failure. */
static int spawn(vfl_converter *converter, const char *python, int output)
{
    char script[sizeof converter->folder + sizeof SCRIPT];
    const char *const arguments[] = {python, "-B", "-Wignore", script, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t settings;

    snprintf(script, sizeof script, "%s/" SCRIPT, converter->folder);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, converter->request, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, converter->complaint, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, converter->task.descriptor, DATA_DESCRIPTOR);
    /* In a group of its own it gets no Ctrl-C, which would look like a damaged file. */
    posix_spawnattr_init(&settings);
    posix_spawnattr_setflags(&settings, POSIX_SPAWN_SETPGROUP);
    const int cause = posix_spawnp(&converter->process, python, &files, &settings,
                                   (char *const *)arguments, environ);
    posix_spawnattr_destroy(&settings);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

static vfl_status start_process(vfl_converter *converter, vfl_error *err)
{
    const char *chosen = getenv("VFL_PYTHON");
    const char *python = chosen != NULL && *chosen != '\0' ? chosen : "python3";
    int ends[2];

    if (lseek(converter->request, 0, SEEK_SET) != 0 || pipe2(ends, O_CLOEXEC) != 0)
        return cannot_start(converter, errno, err);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES); /* only for speed */
    const int cause = spawn(converter, python, ends[1]);
    close(ends[1]);
    if (cause == 0) {
        converter->output = ends[0];
        return VFL_OK;
    }
    close(ends[0]);
    if (cause != ENOENT)
        return cannot_start(converter, cause, err);
    return vfl_refuse(err, "it lacks the library that reads its data file",
                      "%s is %s, and reading it needs Python, but there is no %s. Add it with: "
                      "sudo apt-get install python3 python3-pip",
                      converter->task.name, converter->task.format->title, python);
}

/* Give the process's exit status, or -1 if it has none. */
static int await_process(vfl_converter *converter)
{
    int status = 0;

    close(converter->output);
    converter->output = -1;
    if (TEMP_FAILURE_RETRY(waitpid(converter->process, &status, 0)) < 0 || !WIFEXITED(status))
        return -1;
    return WEXITSTATUS(status);
}

static void stop_process(vfl_converter *converter)
{
    if (converter->output < 0)
        return;
    kill(converter->process, SIGKILL);
    await_process(converter);
}

/* The last line that the process wrote to standard error. It lies in `text`. */
static const char *last_words(const vfl_converter *converter, char *text, size_t room)
{
    const size_t size = (size_t)lseek(converter->complaint, 0, SEEK_END);
    const size_t wanted = vfl_min(size, room - 1);
    const ssize_t got = pread(converter->complaint, text, wanted, (off_t)(size - wanted));
    size_t length = got > 0 ? (size_t)got : 0;

    while (length > 0 && text[length - 1] == '\n')
        length--;
    text[length] = '\0';
    const char *line_end = strrchr(text, '\n');
    return line_end != NULL ? line_end + 1 : text;
}

static vfl_status over_limit(const vfl_converter *converter, vfl_error *err)
{
    return vfl_refuse_inflation(converter->task.name, "export it as CSV", err);
}

/* The pipe has ended. That is the end of the table only if the process says so. */
static vfl_status finish_process(vfl_converter *converter, vfl_error *err)
{
    const char *name = converter->task.name, *format = converter->task.format->title;
    const int status = await_process(converter);
    char text[sizeof err->message];
    const char *words = last_words(converter, text, sizeof text);

    converter->result.no_table = status == EXIT_NO_TABLE;
    if (status == 0)
        return VFL_OK;
    if (status == EXIT_OVER_LIMIT)
        return over_limit(converter, err);
    if (status == EXIT_NO_LIBRARY)
        return vfl_refuse(err, "it lacks the library that reads its data file", "%s is %s, and %s",
                          name, format, words);
    if (status == EXIT_REFUSED || status == EXIT_NO_TABLE)
        return vfl_refuse(err, "it cannot read its data file", "%s: %s", name, words);
    return vfl_refuse(err, "it cannot read its data file",
                      "%s is %s that cannot be read. It may be damaged or cut short (%s)", name,
                      format, *words != '\0' ? words : "its reader was killed, or crashed");
}

static vfl_status receive(vfl_converter *converter, char *out, size_t *count, vfl_error *err)
{
    size_t done = 0;

    while (done < *count && converter->output >= 0) {
        const ssize_t got = TEMP_FAILURE_RETRY(read(converter->output, out + done, *count - done));
        if (got > 0)
            done += (size_t)got;
        else
            VFL_TRY(finish_process(converter, err));
    }
    *count = done;
    return VFL_OK;
}

static vfl_status receive_line(vfl_converter *converter, vfl_buffer *line, vfl_error *err)
{
    for (char byte = 0; byte != '\n';) {
        size_t count = 1;
        VFL_TRY(receive(converter, &byte, &count, err));
        if (count == 0)
            return vfl_fail(err, VFL_EIO, "the reader of %s gave nothing", converter->task.name);
        if (!vfl_buffer_append(line, byte == '\n' ? "" : &byte, 1))
            return vfl_no_memory(err);
    }
    return VFL_OK;
}

static vfl_names names_in(vfl_arena *arena, const cJSON *object, const char *key)
{
    const cJSON *list = cJSON_GetObjectItemCaseSensitive(object, key), *item = NULL;
    vfl_names names = {0, VFL_NEW(arena, const char *, (size_t)cJSON_GetArraySize(list))};

    cJSON_ArrayForEach(item, list)
    {
        if (names.items != NULL && cJSON_IsString(item))
            names.items[names.count++] = vfl_arena_printf(arena, "%s", item->valuestring);
    }
    return names;
}

/* Start the process, and take the line of JSON that it sends before the CSV. */
static vfl_status start(vfl_converter *converter, vfl_error *err)
{
    vfl_converted *result = &converter->result;
    vfl_buffer line = {0};
    cJSON *found = NULL;

    converter->position = converter->received = converter->head.bytes = 0;
    VFL_TRY(start_process(converter, err));
    vfl_status status = receive_line(converter, &line, err);
    if (status == VFL_OK)
        status = vfl_json_parse(&found, line.data, line.bytes - 1, converter->task.name, err);
    if (status == VFL_OK) {
        const cJSON *header_line = cJSON_GetObjectItemCaseSensitive(found, "header_line");
        result->header_line = cJSON_IsNumber(header_line) ? (size_t)header_line->valueint : 1;
        result->categorical = names_in(&converter->arena, found, "categorical");
        result->notes = names_in(&converter->arena, found, "notes");
        result->warnings = names_in(&converter->arena, found, "warnings");
        status = vfl_arena_check(&converter->arena, err);
    }
    cJSON_Delete(found);
    vfl_buffer_free(&line);
    return status;
}

/* The script lies beside the program, or one folder up from a test or a benchmark. */
static vfl_status find_folder(vfl_converter *converter, vfl_error *err)
{
    char program[PATH_MAX] = "", script[PATH_MAX + sizeof SCRIPT];
    char *folder = program;

    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return cannot_start(converter, errno, err);
    for (size_t up = 0; up < 2; up++) {
        folder = dirname(folder);
        snprintf(script, sizeof script, "%s/" SCRIPT, folder);
        if (access(script, R_OK) == 0) {
            snprintf(converter->folder, sizeof converter->folder, "%s", folder);
            return VFL_OK;
        }
    }
    return vfl_refuse(err, "it lacks the library that reads its data file",
                      "%s is %s, and reading it needs " SCRIPT
                      " beside the program. Add it with: make install",
                      converter->task.name, converter->task.format->title);
}

vfl_status vfl_converter_open(vfl_converter **out, const vfl_conversion *task, vfl_error *err)
{
    vfl_converter *converter = *out = calloc(1, sizeof *converter);

    if (converter == NULL)
        return vfl_no_memory(err);
    converter->task = *task;
    converter->result.format = task->format->title;
    converter->output = -1;
    converter->request = memfd_create("request", MFD_CLOEXEC);
    converter->complaint = memfd_create("complaint", MFD_CLOEXEC);
    if (converter->request < 0 || converter->complaint < 0)
        return cannot_start(converter, errno, err);
    VFL_TRY(find_folder(converter, err));
    VFL_TRY(write_request(converter, err));
    return start(converter, err);
}

const vfl_converted *vfl_converter_result(const vfl_converter *converter)
{
    return &converter->result;
}

vfl_status vfl_converter_read(vfl_converter *converter, void *out, size_t *count, vfl_error *err)
{
    vfl_buffer *head = &converter->head;
    size_t kept = 0;

    if (converter->position < head->bytes) {
        kept = vfl_min(*count, head->bytes - converter->position);
        memcpy(out, (char *)head->data + converter->position, kept);
    }
    size_t fresh = *count - kept;
    VFL_TRY(receive(converter, (char *)out + kept, &fresh, err));
    if (converter->received < HEAD_BYTES && !vfl_buffer_append(head, (char *)out + kept, fresh))
        return vfl_no_memory(err);
    converter->received += fresh;
    *count = kept + fresh;
    converter->position += *count;
    return converter->received > converter->task.limit ? over_limit(converter, err) : VFL_OK;
}

vfl_status vfl_converter_rewind(vfl_converter *converter, vfl_error *err)
{
    converter->position = 0;
    if (converter->received == converter->head.bytes)
        return VFL_OK;
    stop_process(converter);
    return start(converter, err);
}

void vfl_converter_close(vfl_converter *converter)
{
    if (converter == NULL)
        return;
    stop_process(converter);
    if (converter->request >= 0)
        close(converter->request);
    if (converter->complaint >= 0)
        close(converter->complaint);
    vfl_buffer_free(&converter->head);
    vfl_arena_free(&converter->arena);
    free(converter);
}
