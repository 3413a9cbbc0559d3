#include "fl/privacy/ledger_tables.h"

#include "fl/state/known_as.h"

#include <math.h>
#include <string.h>

vfl_status vfl_ledger_add(const vfl_ledger *ledger, size_t host, const vfl_ledger_run *run,
                          vfl_error *err)
{
    const vfl_job_party *party = &ledger->job->parties[host];
    const vfl_known_as known_as = vfl_party_known_as(party);

    if (run->noise[0] != '\0')
        return vfl_database_run(ledger->database,
                                VFL_SQL("INSERT INTO noise VALUES (?, ?, ?, ?, ?, ?)"
                                        " ON CONFLICT (known_as, mark) DO NOTHING",
                                        {.text = run->date}, {.text = party->name},
                                        {.text = known_as.text}, {.text = run->noise},
                                        {.number = run->epsilon}, {.number = run->delta}),
                                err);
    return vfl_database_run(
        ledger->database,
        VFL_SQL("INSERT INTO cohorts SELECT ?1, ?2, ?3, ?4, ?5 WHERE NOT EXISTS"
                " (SELECT 1 FROM cohorts WHERE known_as = ?3 AND rows = ?4 AND sketch = ?5)",
                {.text = run->date}, {.text = party->name}, {.text = known_as.text},
                {.number = run->cohort.rows},
                {.bytes = run->cohort.sketch, .length = sizeof run->cohort.sketch}),
        err);
}

vfl_status vfl_ledger_spent(vfl_budget *out, const vfl_ledger *ledger, size_t host, vfl_error *err)
{
    const vfl_known_as known_as = vfl_party_known_as(&ledger->job->parties[host]);
    double totals[3];

    VFL_TRY(vfl_database_numbers(
        ledger->database, totals, VFL_COUNT(totals),
        VFL_SQL("SELECT count(*), total(epsilon), total(delta) FROM noise WHERE known_as = ?",
                {.text = known_as.text}),
        err));
    *out = (vfl_budget){.runs = (size_t)totals[0], .epsilon = totals[1], .delta = totals[2]};
    return VFL_OK;
}

typedef struct {
    const vfl_ledger *ledger;
    const vfl_cohort *cohort;
    double nearest;
} search;

/* The same cohort again gives a host no difference to take, and nor does an unrelated one. */
static vfl_status compare_cohort(void *context, sqlite3_stmt *row, vfl_error *err)
{
    search *s = context;
    const void *sketch = sqlite3_column_blob(row, 0);
    vfl_cohort known;

    if (sketch == NULL || sqlite3_column_bytes(row, 0) != sizeof known.sketch)
        return vfl_database_damaged(s->ledger->database, err);
    memcpy(known.sketch, sketch, sizeof known.sketch);
    const double distance = vfl_cohort_distance(s->cohort, &known);
    if (distance > 0 && distance < s->cohort->rows)
        s->nearest = fmin(s->nearest, distance);
    return VFL_OK;
}

vfl_status vfl_ledger_nearest(double *out, const vfl_ledger *ledger, size_t host,
                              const vfl_cohort *cohort, vfl_error *err)
{
    const vfl_known_as known_as = vfl_party_known_as(&ledger->job->parties[host]);
    search s = {.ledger = ledger, .cohort = cohort, .nearest = INFINITY};

    VFL_TRY(vfl_database_rows(
        ledger->database,
        VFL_SQL("SELECT sketch FROM cohorts WHERE known_as = ?", {.text = known_as.text}),
        compare_cohort, &s, err));
    *out = s.nearest;
    return VFL_OK;
}
