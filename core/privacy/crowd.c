#include "core/privacy/crowd.h"

#define FEW (VFL_LEAST_PEOPLE - 1)

static size_t row_at(vfl_rows rows, size_t i)
{
    return rows.index != NULL ? rows.index[i] : i;
}

/* `heaviest` is in rising order. */
static void keep_if_heavy(double heaviest[FEW], double weight)
{
    for (size_t k = 0; k < FEW && heaviest[k] < weight; k++) {
        if (k > 0)
            heaviest[k - 1] = heaviest[k];
        heaviest[k] = weight;
    }
}

vfl_crowd vfl_crowd_of(const double *weight, const uint32_t *group, vfl_rows rows)
{
    double heaviest[FEW] = {0}, person = 0, total = 0, squares = 0;
    vfl_crowd crowd = {0};

    for (size_t i = 0; i < rows.count; i++) {
        const size_t row = row_at(rows, i);
        person += weight != NULL ? weight[row] : 1;
        if (group != NULL && i + 1 < rows.count && group[row_at(rows, i + 1)] == group[row])
            continue;
        crowd.people += person > 0;
        total += person;
        squares += person * person;
        keep_if_heavy(heaviest, person);
        person = 0;
    }
    if (crowd.people == 0)
        return crowd;
    crowd.effective = total * total / squares;
    for (size_t k = 0; k < FEW; k++)
        crowd.few_share += heaviest[k] / total;
    return crowd;
}
