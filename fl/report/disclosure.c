/* Who learned what, under this job's settings. docs/protocol.md has the reasons. */
#include "fl/report/sections.h"

static void write_data_party(FILE *page, const vfl_job *job)
{
    fprintf(page,
            "<tr><th>Guest and hosts</th><td>%s Each party’s own gradients, steps and "
            "coefficients.</td><td>A host has the product of its columns with the labels, so it "
            "can fit its own model of the label. The guest learns likewise about the hosts’ "
            "scores.</td></tr>\n",
            job->same_order ? "That their files list the same ids." : "The ids in common.");
}

static void write_guest(FILE *page, const vfl_job *job)
{
    bool scoring = true;

    for (size_t party = VFL_FIRST_HOST; party < job->party_count; party++)
        scoring &= job->parties[party].allow_scoring;
    fprintf(page, "<tr><th>Guest, also</th><td>The loss.%s %s</td><td>%s</td></tr>\n",
            job->same_order ? "" : " Which of its ids each host holds.",
            scoring ? "After training, the hosts’ summed score for each row."
                    : "No row’s score, because a host refused scoring.",
            scoring ? "The metrics, and a prediction for each row." : "How well the model fits.");
}

static void write_arbiter(FILE *page, const vfl_results *results)
{
    const vfl_job *job = results->job;
    const bool steps = job->train.solver != VFL_SOLVER_MINIBATCH;
    const bool gram = job->train.solver == VFL_SOLVER_DIRECT || job->model.standard_errors;

    fputs("<tr><th>Arbiter</th><td>Row and column counts. Masked values to decrypt.", page);
    if (results->model->labels.family == VFL_BINOMIAL && !job->model.taylor)
        fputs(" Masked scores, and rounded bounds on them.", page);
    if (steps)
        fputs(" The loss, and gradients in bases that it does not know.", page);
    if (gram)
        fputs(" The Hessian, in such bases.", page);
    fprintf(page, "</td><td>%s</td></tr>\n",
            steps || gram ? "The label’s prevalence, each party’s share of the signal, and a "
                            "one-column party’s coefficient up to its sign."
                          : "The size of the problem.");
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
    write_guest(page, results->job);
    write_arbiter(page, results);
    fputs("</tbody></table></div>\n", page);
}
