#include "fl/predict/table_source.h"

#include "core/base/log.h"
#include "fl/service/priority.h"

#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

static const vfl_job_party *own_keys(const vfl_table_source *source)
{
    return &source->predictor->job->parties[source->predictor->self];
}

/* Zeros if there is no such file. */
static struct stat look_at(const char *path)
{
    struct stat about;

    return stat(path, &about) == 0 ? about : (struct stat){0};
}

static bool same_file(struct stat a, struct stat b)
{
    return a.st_ino == b.st_ino && a.st_size == b.st_size &&
           memcmp(&a.st_ctim, &b.st_ctim, sizeof a.st_ctim) == 0;
}

static vfl_status make_table(vfl_score_table **out, const vfl_table_source *source, vfl_error *err)
{
    const vfl_predictor *predictor = source->predictor;
    const vfl_job_party *own = own_keys(source);
    vfl_notes notes = {.speaker = own->name};
    vfl_host_file file = {0};
    vfl_status status = vfl_host_file_read(&file, predictor, NULL, &notes, err);

    if (status == VFL_OK)
        status = vfl_score_table_make(out, predictor, &file, NULL, !own->logged, &notes, err);
    vfl_host_file_free(&file);
    vfl_notes_free(&notes);
    return status;
}

/* A file that changes while it is read is left for next time, if we have a table already. */
static void load(vfl_table_source *source, struct stat before)
{
    const vfl_job_party *own = own_keys(source);
    vfl_score_table *table = NULL;
    vfl_error err = {0};
    const vfl_status status = make_table(&table, source, &err);
    const bool still = same_file(before, look_at(own->data));

    pthread_mutex_lock(&source->lock);
    vfl_score_table *earlier = source->newest;
    const bool taken = status == VFL_OK && (earlier == NULL || still);
    if (taken)
        source->newest = table;
    source->status = status;
    source->error = err;
    pthread_cond_broadcast(&source->changed);
    pthread_mutex_unlock(&source->lock);
    if (taken)
        vfl_log(own->name, "serving %zu rows of %s", table->file_rows, own->data);
    else if (status != VFL_OK && earlier != NULL)
        vfl_log(own->name, "warning: the earlier rows are still served: %s", err.message);
    vfl_score_table_release(taken ? earlier : table);
    malloc_trim(0);
}

/* Sleep for a second. False if it is time to stop. */
static bool rest(vfl_table_source *source)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec++;
    pthread_mutex_lock(&source->lock);
    while (!source->stopping &&
           pthread_cond_clockwait(&source->changed, &source->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
    const bool going = !source->stopping;
    pthread_mutex_unlock(&source->lock);
    return going;
}

static void *watch(void *context)
{
    vfl_table_source *source = context;
    const char *path = own_keys(source)->data;
    struct stat loaded = look_at(path), before = loaded;

    vfl_lower_priority();
    vfl_log_set_run(source->predictor->model.run);
    load(source, loaded);
    while (rest(source)) {
        const struct stat now = look_at(path);
        /* A want of memory, unlike a bad file, may pass by itself. */
        const bool due = !same_file(now, loaded) || source->status == VFL_ENOMEM;
        if (now.st_ino != 0 && same_file(now, before) && due) {
            loaded = now;
            load(source, loaded);
        }
        before = now;
    }
    return NULL;
}

vfl_status vfl_table_source_start(vfl_table_source *out, const vfl_predictor *predictor,
                                  vfl_error *err)
{
    *out = (vfl_table_source){.predictor = predictor,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    out->watching = pthread_create(&out->watcher, NULL, watch, out) == 0;
    return out->watching ? VFL_OK : vfl_fail(err, VFL_ENOMEM, "out of memory, or of threads");
}

vfl_status vfl_table_source_get(vfl_score_table **out, vfl_table_source *source, vfl_error *err)
{
    pthread_mutex_lock(&source->lock);
    while (source->newest == NULL && source->status == VFL_OK)
        pthread_cond_wait(&source->changed, &source->lock);
    *out = source->newest;
    const vfl_status status = *out != NULL ? VFL_OK : source->status;
    if (*out != NULL)
        (*out)->users++;
    else
        *err = source->error;
    pthread_mutex_unlock(&source->lock);
    return status;
}

bool vfl_table_source_is_stale(vfl_table_source *source)
{
    pthread_mutex_lock(&source->lock);
    const bool stale = source->status != VFL_OK;
    pthread_mutex_unlock(&source->lock);
    return stale;
}

void vfl_table_source_stop(vfl_table_source *source)
{
    if (!source->watching)
        return;
    pthread_mutex_lock(&source->lock);
    source->stopping = true;
    pthread_cond_broadcast(&source->changed);
    pthread_mutex_unlock(&source->lock);
    pthread_join(source->watcher, NULL);
    vfl_score_table_release(source->newest);
    *source = (vfl_table_source){0};
}
