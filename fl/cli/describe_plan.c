#include "fl/cli/describe_plan.h"

#include <stdio.h>

static void describe_guest(const vfl_job *job)
{
    static const char *const learns[] = {
        [VFL_DISCLOSE_NOTHING] =
            "sums over its columns, mixed in a secret basis (disclose: nothing)",
        [VFL_DISCLOSE_SUMS] = "sums and coefficients by numbered column (disclose: sums)",
        [VFL_DISCLOSE_MODEL] = "sums, coefficients, names, cuts and levels (disclose: model)",
    };

    printf("  guest learns the common ids, its own coefficients and the metrics\n");
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        const vfl_job_party *own = &job->parties[host];
        printf("    and of %s: %s\n", own->name, learns[own->disclose]);
        if (own->disclose_columns && own->disclose != VFL_DISCLOSE_MODEL)
            printf("    and its columns' names and signs (disclose_columns: true)\n");
    }
}

static void describe_host(const vfl_job *job, const vfl_job_party *host)
{
    printf("  %s learns the common ids, and which rows are one person's\n", host->name);
    if (!job->share_model)
        printf("    and nothing of the labels (share_model: false)\n");
    else if (job->privacy.epsilon > 0)
        printf("    and its coefficients, with noise (share_model: true, label_epsilon: %g)\n",
               job->privacy.epsilon);
    else if (job->one_machine)
        printf("    and its coefficients and its bins' events (share_model: true)\n");
    else
        printf("    and its coefficients (share_model: true)\n");
    if (host->min_rows > 0)
        printf("    it refuses a join of under %zu people (min_rows)\n", host->min_rows);
    if (host->max_passes != SIZE_MAX)
        printf("    it answers at most %zu passes in a run (max_passes)\n", host->max_passes);
}

void vfl_describe_plan(const vfl_job *job)
{
    const bool is_guest = !job->one_party || job->party == VFL_GUEST;
    const bool records = job->privacy.epsilon > 0 || (job->share_model && !job->one_machine);

    if (job->one_machine)
        printf("plan: on one machine\n");
    else
        printf("plan: between companies, if the other parties' copies of the job agree\n");
    describe_guest(job);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        describe_host(job, &job->parties[host]);
    if (!job->two_party)
        printf("  arbiter learns the scores and labels, shuffled and without ids\n");
    if (is_guest && records && job->state != NULL)
        printf("  the guest's ledger is in %s\n", job->state);
}
