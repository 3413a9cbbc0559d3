#include "core/cipher/power_table.h"

#include "core/base/basics.h"
#include "core/cipher/tasks.h"

typedef struct {
    const vfl_power_table *table;
    const vfl_ring *ring;
    const uint64_t *bases;
    size_t count, field_bits;
} job;

static uint64_t *entry(const vfl_power_table *table, const vfl_ring *ring, size_t window, size_t d)
{
    return table->entries + ((window << table->width) + d) * ring->number_words;
}

/* The entry that has one bit of the exponents alone. */
static uint64_t *entry_of_bit(const job *j, size_t bit)
{
    return entry(j->table, j->ring, bit / j->table->width, (size_t)1 << bit % j->table->width);
}

/* Write those entries for some bases, which are their repeated squares. */
static void square_bases(const void *context, size_t first, size_t count)
{
    const job *j = context;
    const vfl_ring *ring = j->ring;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS];
    uint64_t *targets[VFL_MAX_LANES];

    vfl_ring_import_var(ring, batch, j->bases + first * 2 * (size_t)ring->modulus.words, count);
    for (size_t bit = 0; bit < j->field_bits; bit++) {
        for (size_t lane = 0; lane < count; lane++)
            targets[lane] = entry_of_bit(j, (first + lane) * j->field_bits + bit);
        ring->engine->scatter(ring, targets, batch, count);
        ring->engine->square(ring, batch, batch);
    }
}

/* Each bit doubles the entries that are known. A bit beyond the last field has the base 1. */
static void fill_window(const void *context, size_t window, size_t count)
{
    const job *j = context;
    const vfl_ring *ring = j->ring;
    alignas(64) uint64_t batch[VFL_BATCH_WORDS], base[VFL_BATCH_WORDS];

    (void)count;
    vfl_ring_write(ring, entry(j->table, ring, window, 0), ring->one, 1);
    for (size_t known = 1, bit = window * j->table->width; known >> j->table->width == 0;
         known *= 2, bit++) {
        const size_t lanes = vfl_min(ring->lanes, known);
        if (bit >= j->count * j->field_bits)
            vfl_ring_write(ring, entry_of_bit(j, bit), ring->one, 1);
        vfl_ring_read(ring, base, entry_of_bit(j, bit), 1);
        for (size_t d = 0; d < known && known > 1; d += lanes) {
            vfl_ring_read(ring, batch, entry(j->table, ring, window, d), lanes);
            ring->engine->multiply(ring, batch, batch, base, NULL);
            vfl_ring_write(ring, entry(j->table, ring, window, known + d), batch, lanes);
        }
    }
}

vfl_status vfl_power_table_build(vfl_power_table *table, const vfl_ring *ring,
                                 const uint64_t *bases, size_t count, size_t field_bits,
                                 vfl_error *err)
{
    const job j = {table, ring, bases, count, field_bits};

    table->entries = vfl_ring_numbers_new(ring, table->windows << table->width);
    if (table->entries == NULL)
        return vfl_no_memory(err);
    vfl_run_tasks(square_bases, &j, count, ring->lanes, VFL_HEAVY);
    vfl_run_tasks(fill_window, &j, table->windows, 1, VFL_HEAVY);
    return VFL_OK;
}

/* Find each lane's entry in a window. */
static void look_up(const vfl_power_table *table, const vfl_ring *ring, vfl_upcoming *entries,
                    const uint64_t *exponents, size_t words, size_t window)
{
    for (size_t lane = 0; lane < entries->count; lane++, exponents += words)
        entries->numbers[lane] =
            entry(table, ring, window,
                  vfl_bit_field(exponents, words, window * table->width, table->width));
}

void vfl_power_table_walk_var(const vfl_power_table *table, const vfl_ring *ring, uint64_t *batch,
                              const uint64_t *exponents, size_t words, size_t count)
{
    alignas(64) uint64_t factor[VFL_BATCH_WORDS];
    vfl_upcoming entries = {.count = count};

    look_up(table, ring, &entries, exponents, words, 0);
    for (size_t next = 1; next <= table->windows; next++) {
        ring->engine->gather(ring, factor, entries.numbers, count);
        if (next < table->windows)
            look_up(table, ring, &entries, exponents, words, next);
        ring->engine->multiply(ring, batch, batch, factor, &entries);
    }
}
