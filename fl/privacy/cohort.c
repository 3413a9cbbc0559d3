#include "fl/privacy/cohort.h"

#include <sodium.h>
#include <string.h>

/* Each row adds 1 or -1 to one cell, by a hash of its id, label and weight. Ledgers hold these
 * sketches, so the hash must not change. */
void vfl_cohort_of(vfl_cohort *out, const vfl_dataset *guest)
{
    const vfl_target *target = &guest->training.target;
    const vfl_ids ids = vfl_table_ids(guest->table);
    double *sketch = out->sketch;

    *out = (vfl_cohort){.rows = (double)target->rows};
#pragma omp parallel for reduction(+ : sketch[:VFL_SKETCH_CELLS]) if (target->rows > 100000)
    for (size_t i = 0; i < target->rows; i++) {
        const double key[] = {target->y[i] + 0.0, target->weight != NULL ? target->weight[i] : 1};
        const char *id = vfl_id_at(ids, guest->training_rows.rows.index[i]);
        uint64_t hash = 0;
        crypto_shorthash((uint8_t *)&hash, (const uint8_t *)id, strlen(id), (const uint8_t *)key);
        sketch[hash % VFL_SKETCH_CELLS] += hash >> 63 ? 1 : -1;
    }
}

double vfl_cohort_distance(const vfl_cohort *a, const vfl_cohort *b)
{
    double distance = 0;

    for (size_t k = 0; k < VFL_SKETCH_CELLS; k++)
        distance += (a->sketch[k] - b->sketch[k]) * (a->sketch[k] - b->sketch[k]);
    return distance;
}
