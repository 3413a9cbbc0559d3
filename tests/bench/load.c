/* load FILE [LABEL]: how fast a file is read and encoded, and in how much memory. */
#include "core/encode/encoder.h"
#include "core/table/columns.h"

#include <omp.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define RUNS 3

typedef struct {
    vfl_table *table;
    vfl_encoder *encoder;
    vfl_matrix x;
    vfl_notes notes;
    vfl_arena arena;
} loaded;

static vfl_status time_reading(loaded *data, const char *path, const char *label, vfl_error *err)
{
    const vfl_table_options options = {.label = label};
    struct rusage usage;
    struct stat file = {0};

    stat(path, &file);
    for (size_t run = 0; run < RUNS; run++) {
        vfl_table_free(data->table);
        const double start = vfl_now(), cpu_start = (double)clock();
        VFL_TRY(vfl_table_read(&data->table, path, &options, &data->notes, err));
        const double seconds = vfl_now() - start;
        const double cpu_seconds = ((double)clock() - cpu_start) / CLOCKS_PER_SEC;
        printf("read %.0f MB in %.3f s: %.0f MB/s, and %.0f MB a second of CPU time\n",
               1e-6 * (double)file.st_size, seconds, 1e-6 * (double)file.st_size / seconds,
               1e-6 * (double)file.st_size / cpu_seconds);
    }

    const size_t rows = data->table->rows, columns = data->table->column_count - 1;
    getrusage(RUSAGE_SELF, &usage);
    printf("%zu x %zu on %d threads: peak memory %.0f MB, %.2f times the numbers as doubles\n",
           rows, columns, omp_get_max_threads(), 1024e-6 * (double)usage.ru_maxrss,
           1024.0 * (double)usage.ru_maxrss / (double)(rows * columns * sizeof(double)));
    return VFL_OK;
}

static vfl_status time_encoding(loaded *data, vfl_error *err)
{
    uint32_t *index = VFL_NEW(&data->arena, uint32_t, data->table->rows);
    const vfl_rows rows = {data->table->rows, index};
    vfl_device device;

    if (index == NULL)
        return vfl_no_memory(err);
    for (uint32_t i = 0; i < rows.count; i++)
        index[i] = i;
    VFL_TRY(vfl_device_open(&device, VFL_DEVICE_CPU, 0, err));

    const double start = vfl_now();
    VFL_TRY(vfl_encoder_fit(&data->encoder, data->table, rows, &(vfl_encoder_options){0}, &device,
                            &data->notes, err));
    VFL_TRY(vfl_encoder_apply(data->encoder, &data->x, data->table, rows, true, &data->notes, err));
    printf("encoded in %.3f s\n", vfl_now() - start);
    return VFL_OK;
}

int main(int argc, char **argv)
{
    loaded data = {0};
    vfl_error err = {.message = "usage: load FILE [LABEL]"};
    const bool done = argc > 1 && time_reading(&data, argv[1], argv[2], &err) == VFL_OK &&
                      time_encoding(&data, &err) == VFL_OK;

    if (!done)
        fprintf(stderr, "%s\n", err.message);
    vfl_matrix_free(&data.x);
    vfl_encoder_free(data.encoder);
    vfl_table_free(data.table);
    vfl_notes_free(&data.notes);
    vfl_arena_free(&data.arena);
    return !done;
}
