/* Who learned what, under this job's settings. It follows the table in docs/security.md. */
#include "fl/output/report/sections.h"

static void write_data_party(FILE *page, const vfl_job *job)
{
    fprintf(page,
            "<tr><th>Guest and hosts</th><td>%s The others’ row and column counts, and a bound on "
            "the scores. Each party’s own gradients, steps and coefficients.</td><td>The guest’s "
            "gradients are sums over the hosts’ scores, and a host’s are sums over the labels."
            "</td></tr>\n",
            job->same_order ? "That their files list the same ids." : "The ids in common.");
}

static void write_host(FILE *page, const vfl_results *results)
{
    fprintf(page,
            "<tr><th>A host, also</th><td>The rough size or variance of the label.%s%s</td><td>It "
            "has the product of its columns with the labels, so it can fit its own model of the "
            "label.</td></tr>\n",
            results->job->validation.folds > 0 ? " Each fold’s total weight." : "",
            vfl_labels_outcomes(&results->model->labels) > 1 ? " The names of the classes." : "");
}

static void write_guest(FILE *page, const vfl_job *job)
{
    bool scoring = true;

    for (size_t party = VFL_FIRST_HOST; party < job->party_count; party++)
        scoring &= job->parties[party].allow_scoring;
    fprintf(
        page,
        "<tr><th>The guest, also</th><td>The loss.%s How many rows a host’s columns single out.",
        job->same_order ? "" : " Which of its ids each host holds.");
    if (!scoring || (job->model.family == VFL_GAUSSIAN && job->model.standard_errors))
        fputs(" The hosts’ summed penalty.", page);
    if (scoring)
        fprintf(page,
                " After training, the hosts’ summed score for each row.</td><td>The metrics, and a "
                "prediction for each row.%s</td></tr>\n",
                job->party_count == VFL_FIRST_HOST + 1 ? " The sum is the one host’s own score."
                                                       : "");
    else
        fputs(" No row’s score, because a host refused scoring.</td><td>How well the model fits."
              "</td></tr>\n",
              page);
}

static void write_arbiter(FILE *page, const vfl_results *results)
{
    const vfl_job *job = results->job;
    const bool steps = job->train.solver == VFL_SOLVER_LBFGS;
    const bool hessian = job->train.solver == VFL_SOLVER_DIRECT || job->model.standard_errors;
    const bool l1 = steps && (job->model.l1 > 0 || job->validation.l1.count > 0);

    fputs("<tr><th>The arbiter</th><td>Row and column counts. The loss. Masked values, and rounded "
          "bounds on the scores.",
          page);
    if (steps)
        fprintf(page, " Gradients and %ssteps, in bases that it does not know.",
                l1 ? "thresholded " : "");
    if (hessian)
        fputs(" The Hessian and the columns’ means, in bases that it does not know.", page);
    fputs("</td><td>The label’s prevalence.", page);
    if (steps || hessian)
        fputs(" Each party’s share of the signal, how strongly their columns correlate, and a "
              "one-column party’s coefficient up to its sign.",
              page);
    fprintf(page, "%s</td></tr>\n", l1 ? " Roughly how many coefficients are 0." : "");
}

void vfl_report_disclosure(FILE *page, const vfl_results *results)
{
    fputs("<h2>Who learned what</h2>\n", page);
    if (!results->record->federated) {
        fputs("<p>This was a plaintext fit. One process read every party’s file, and nothing was "
              "hidden from it.</p>\n",
              page);
        return;
    }
    fputs("<p class='muted'>In training, no row’s columns, label or score left its owner in "
          "readable form. This assumes that every party follows the protocol, and that the arbiter "
          "colludes with nobody. Sums over few rows are not private.</p>\n"
          "<div class='table'><table class='prose'><thead><tr><th>Party</th><th>Received</th>"
          "<th>From which follows</th></tr></thead><tbody>\n",
          page);
    write_data_party(page, results->job);
    write_host(page, results);
    write_guest(page, results->job);
    write_arbiter(page, results);
    fputs("</tbody></table></div>\n", page);
}
