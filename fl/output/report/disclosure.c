/* The page for a party's reviewer. It lists the messages that this run sent and received, with
 * their rows of the table of messages, so it cannot say other than what happened. */
#include "fl/output/report/sections.h"

#include <string.h>

static void write_tally(FILE *page, vfl_message_count tally)
{
    if (tally.messages == 0)
        fputs("<td></td>", page);
    else
        fprintf(page, "<td>%s (%s)</td>", vfl_show((double)tally.messages).text,
                vfl_show_bytes((double)tally.bytes).text);
}

static void write_kinds(FILE *page, const vfl_traffic *traffic, size_t peer, vfl_message_form form)
{
    for (size_t k = 0; k < vfl_message_kind_count; k++) {
        const vfl_message_kind *kind = &vfl_message_kinds[k];
        const vfl_message_count sent = traffic->sent[peer][k],
                                received = traffic->received[peer][k];
        if (kind->form != form || sent.messages + received.messages == 0)
            continue;
        fprintf(page, "<tr><th>%s</th><td>%s</td>", kind->name, vfl_message_form_name(form));
        write_tally(page, sent);
        write_tally(page, received);
        vfl_html_between(page, "<td>", kind->discloses, "</td></tr>\n");
    }
}

/* What can be read comes first. */
static void write_peer(FILE *page, const vfl_results *results, size_t peer)
{
    vfl_html_between(page, "<h3>Messages with ", results->job->parties[peer].name, "</h3>\n");
    fputs("<div class='table'><table class='prose'><thead><tr><th>Kind</th><th>Form</th>"
          "<th>We sent</th><th>We received</th><th>What it discloses</th></tr></thead><tbody>\n",
          page);
    for (int form = VFL_FORM_PLAIN; form <= VFL_FORM_OBLIVIOUS; form++)
        write_kinds(page, results->record->traffic, peer, (vfl_message_form)form);
    fputs("</tbody></table></div>\n", page);
}

static bool has_traded(const vfl_traffic *traffic, size_t peer)
{
    for (size_t k = 0; k < vfl_message_kind_count; k++)
        if (traffic->sent[peer][k].messages > 0)
            return true;
    return false;
}

static const char *guards_of(const vfl_job *job)
{
    if (job->one_machine)
        return "Every party ran on one machine, so no privacy guard applied.";
    if (job->privacy.warn)
        return "Our privacy policy is <b>warn</b>, which lifts the guards that protect us.";
    return "Our privacy policy is <b>refuse</b>, and every guard held.";
}

static void write_guests_terms(FILE *page, const vfl_results *results)
{
    const vfl_job *job = results->job;
    const vfl_budget *budget = &results->record->budget;

    if (results->record->noisy)
        fprintf(page,
                "This run spends epsilon %g and delta %g of the labels’ privacy, with noise of "
                "deviation %s. The %zu remembered run(s) with noise have spent epsilon %g and "
                "delta %g in all.",
                job->privacy.epsilon, job->privacy.delta, vfl_show(budget->deviation).text,
                budget->runs, budget->epsilon, budget->delta);
    else if (results->model->shared)
        fputs("Each host got its own coefficients, which are sums over the labels with no noise.",
              page);
    else
        fputs("No host got its coefficients, or any other sum over the labels.", page);
}

static void write_hosts_terms(FILE *page, const vfl_model *model)
{
    if (!model->shared && model->blur.step + model->rounding == 0)
        fputs("We did not get our coefficients. Our scores are not blurred.", page);
    else if (!model->shared)
        fputs("We did not get our coefficients. Our scores are blurred with noise.", page);
    else if (model->rounding > 0)
        fprintf(page, "Our scores are rounded to multiples of %g.", model->rounding);
    else
        fputs("Our scores are not rounded.", page);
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
            "<p class='muted'>These are our messages and their bytes, up to the writing of this "
            "report. "
            "What they disclose assumes that every party follows the protocol%s. record.json names "
            "the job and our file.</p>\n",
            job->two_party ? "" : ", and that the arbiter colludes with nobody");
    fprintf(page, "<p>%s ", guards_of(job));
    if (results->model->guest)
        write_guests_terms(page, results);
    else
        write_hosts_terms(page, results->model);
    fputs("</p>\n", page);
    for (size_t peer = 0; peer < job->party_count; peer++)
        if (strcmp(job->parties[peer].name, results->model->party) != 0 &&
            has_traded(results->record->traffic, peer))
            write_peer(page, results, peer);
}
