#include "fl/output/record.h"

#include "core/base/json.h"
#include "core/table/file_name.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sodium.h>
#include <sys/stat.h>
#include <unistd.h>

#define FORMAT 1

/* Only a regular file is read: a pipe could not be read again. On failure, `out` is left empty. */
static void hash_file(char *out, size_t room, const char *path)
{
    struct stat about;
    uint8_t block[1 << 16];

    if (path == NULL || stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    EVP_MD_CTX *digest = EVP_MD_CTX_new();
    bool ok = file >= 0 && digest != NULL && EVP_DigestInit(digest, EVP_sha256());
    ssize_t length = 0;

    while (ok && (length = read(file, block, sizeof block)) > 0)
        ok = EVP_DigestUpdate(digest, block, (size_t)length);
    if (ok && length == 0 && EVP_DigestFinal(digest, block, NULL))
        sodium_bin2hex(out, room, block, room / 2);
    EVP_MD_CTX_free(digest);
    if (file >= 0)
        close(file);
}

static void *hash_files(void *context)
{
    vfl_origin *origin = context;

    for (size_t k = 0; k < VFL_COUNT(origin->paths); k++)
        hash_file(origin->digests[k], sizeof *origin->digests, origin->paths[k]);
    return NULL;
}

void vfl_origin_start(vfl_origin *origin, const char *data, const char *validation)
{
    *origin = (vfl_origin){.paths = {data, validation}};
    origin->running = pthread_create(&origin->thread, NULL, hash_files, origin) == 0;
    if (!origin->running)
        hash_files(origin);
}

void vfl_origin_finish(vfl_origin *origin)
{
    if (origin->running)
        pthread_join(origin->thread, NULL);
    origin->running = false;
}

vfl_timestamp vfl_timestamp_now(void)
{
    const time_t now = time(NULL);
    vfl_timestamp stamp;
    struct tm parts;

    strftime(stamp.text, sizeof stamp.text, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &parts));
    return stamp;
}

cJSON *vfl_record_json(const vfl_job *job, const char *command, const char *run, vfl_origin *origin)
{
    cJSON *json = cJSON_CreateObject();
    bool ok = true;

    vfl_origin_finish(origin);
    vfl_json_put_number(&ok, json, "format", FORMAT);
    vfl_json_put(&ok, json, "command", cJSON_CreateString(command));
    vfl_json_put(&ok, json, "run", cJSON_CreateString(run));
    vfl_json_put(&ok, json, "version", cJSON_CreateString(VFL_VERSION));
    vfl_json_put(&ok, json, "date", cJSON_CreateString(vfl_timestamp_now().text));
    vfl_json_put_number(&ok, json, "seed", (double)job->train.seed);
    for (size_t k = 0; k < VFL_COUNT(origin->paths) && origin->paths[k] != NULL; k++) {
        cJSON *file = vfl_json_put(&ok, json, k == 0 ? "data" : "validation", cJSON_CreateObject());
        vfl_json_put(&ok, file, "file", cJSON_CreateString(vfl_file_name(origin->paths[k]).text));
        vfl_json_put(&ok, file, "sha256",
                     *origin->digests[k] ? cJSON_CreateString(origin->digests[k])
                                         : cJSON_CreateNull());
    }
    vfl_json_put(&ok, json, "job", cJSON_CreateRaw(job->text));
    cJSON *settings = vfl_json_put(&ok, json, "set", cJSON_CreateArray());
    for (size_t i = 0; i < job->settings.count; i++)
        vfl_json_put(&ok, settings, NULL, cJSON_CreateString(job->settings.items[i]));
    if (ok)
        return json;
    cJSON_Delete(json);
    return NULL;
}
