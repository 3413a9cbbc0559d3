/* The page for a party's reviewer: what left, to whom, and what follows from it, under this job's
 * settings. It follows docs/security.md. */
#include "fl/output/report/sections.h"

static void write_what_left(FILE *page, const vfl_results *results, size_t to)
{
    const vfl_job *job = results->job;
    const bool guest = results->model->guest,
               features = results->record->layout == VFL_LAYOUT_FEATURES;

    if (to == VFL_ARBITER) {
        fputs("Masked scores and columns. Gradients in a secret basis. Our part of a shuffled list "
              "of summed scores",
              page);
        fputs(guest ? ", with the labels and no ids." : ".", page);
        return;
    }
    fputs(!guest && to != VFL_GUEST ? ""
          : job->same_order         ? "One hash of all our ids. "
                                    : "Our ids, blinded. ",
          page);
    fputs(features ? "Our columns, encrypted under our own key, and encrypted sums. "
                   : "Shares of the residuals, encrypted under the arbiter’s key. ",
          page);
    if (job->two_party)
        fputs(guest ? "Oblivious transfers, and the solver’s steps. "
                    : "Oblivious transfers, and gradients in a secret basis. ",
              page);
    fputs("Row and column counts.", page);
}

static void write_inference(FILE *page, const vfl_results *results, size_t to)
{
    const vfl_job *job = results->job;
    const vfl_job_party *own = &job->parties[VFL_GUEST];

    if (to == VFL_ARBITER) {
        fputs("How well the model fits, the label’s distribution, and how strongly the parties’ "
              "columns correlate. It can tie nothing to an id or to a named column.",
              page);
    } else if (results->model->guest) {
        fputs("Which of its ids all parties hold. The product of its columns with the labels",
              page);
        fputs(results->record->noisy
                  ? ", with noise, which keeps each label differentially private."
                  : ", so it can fit a model of its own.",
              page);
        fputs(own->table.group != NULL || own->table.id.count > 1 ? " Which rows are one person’s."
                                                                  : "",
              page);
        fputs(job->validation.fraction > 0 || job->validation.folds > 0
                  ? " Which rows are held out, or in which fold."
                  : "",
              page);
        fputs(job->validation.after != NULL ? " The month of each held-out row." : "", page);
        fputs(own->table.weight != NULL
                  ? " Which rows have no weight, and its columns’ weighted moments."
                  : "",
              page);
    } else if (to == VFL_GUEST) {
        fputs("Which of its ids we hold. Its own gradients, which are sums over our scores. The "
              "metrics, and a bound on our scores.",
              page);
        fputs(job->two_party
                  ? " How its columns correlate with ours, in a basis that it does not know."
                  : "",
              page);
        fputs(" Training opens no row’s score; scoring does, to the precision below.", page);
    } else {
        fputs("Its own gradients, which are sums over everyone’s scores.", page);
    }
}

static void write_terms(FILE *page, const vfl_results *results)
{
    const vfl_budget *budget = &results->record->budget;

    fprintf(page, "<p>Our privacy policy is <b>%s</b>%s",
            results->job->privacy.warn ? "warn" : "refuse",
            results->job->privacy.warn ? ": any guard that tripped is among the warnings."
                                       : ", and every guard held.");
    if (results->model->guest && results->record->noisy)
        fprintf(page,
                " This run spends epsilon %g and delta %g of the labels’ privacy, with noise of "
                "deviation %s. The %zu remembered run(s) with noise have spent epsilon %g and "
                "delta %g in all.",
                results->job->privacy.epsilon, results->job->privacy.delta,
                vfl_show(budget->deviation).text, budget->runs, budget->epsilon, budget->delta);
    else if (results->model->guest)
        fputs(" No budget is spent, because no noise is added: the guards are heuristics, and "
              "privacy.label_epsilon gives a guarantee.",
              page);
    else if (results->model->rounding > 0)
        fprintf(page, " Our scores are rounded to multiples of %g.", results->model->rounding);
    else
        fputs(" Our scores are not rounded.", page);
    fputs("</p>\n", page);
}

void vfl_report_disclosure(FILE *page, const vfl_results *results)
{
    const vfl_job *job = results->job;

    fputs("<h2 id='review'>For the reviewer: who learned what</h2>\n", page);
    if (!results->record->federated) {
        fputs("<p>This was a plaintext fit. One process read every party’s file, and nothing was "
              "hidden from it.</p>\n",
              page);
        return;
    }
    fprintf(page,
            "<p class='muted'>This assumes that every party follows the protocol%s. record.json "
            "names the job and our file.</p>\n<div class='table'><table "
            "class='prose'><thead><tr><th>To</th><th>Bytes</th><th>What left</th><th>What it can "
            "infer</th></tr></thead><tbody>\n",
            job->two_party ? "" : ", and that the arbiter colludes with nobody");
    for (size_t to = job->two_party ? VFL_GUEST : VFL_ARBITER; to < job->party_count; to++) {
        if (results->record->bytes_to[to] == 0)
            continue;
        vfl_html_between(page, "<tr><th>", job->parties[to].name, "</th>");
        fprintf(page, "<td>%s</td><td>",
                vfl_show_bytes((double)results->record->bytes_to[to]).text);
        write_what_left(page, results, to);
        fputs("</td><td>", page);
        write_inference(page, results, to);
        fputs("</td></tr>\n", page);
    }
    fputs("</tbody></table></div>\n", page);
    write_terms(page, results);
}
