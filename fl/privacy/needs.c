#include "fl/privacy/needs.h"

#include <string.h>

#define MOST_PARTIES (VFL_FIRST_HOST + VFL_MAX_HOSTS)

static bool tries_l1(const vfl_job *job)
{
    for (size_t i = 0; i < job->validation.l1.count; i++)
        if (job->validation.l1.items[i] > 0)
            return true;
    return false;
}

/* The setting that acts on single columns of every host, or NULL. */
static const char *needs_sums_of_all(const vfl_job *job, const vfl_party_options *options)
{
    const bool by_batches = job->train.solver == VFL_SOLVER_MINIBATCH;

    if (job->model.l1 > 0)
        return "model.l1";
    if (tries_l1(job))
        return "validation.l1";
    if (job->model.max_vif > 0)
        return "model.max_vif";
    if (by_batches && job->train.rule == VFL_ADAGRAD)
        return "train.solver \"adagrad\"";
    if (by_batches && job->train.rule == VFL_RMSPROP)
        return "train.solver \"rmsprop\"";
    if (by_batches && job->train.rule == VFL_ADAM)
        return "train.solver \"adam\"";
    for (size_t p = VFL_GUEST; p < job->party_count && job->model.standard_errors; p++) {
        if (options[p].woe)
            return "model.standard_errors with binning \"woe\"";
        if (options[p].min_iv)
            return "model.standard_errors with min_iv";
        if (options[p].auto_bins && p != VFL_GUEST)
            return "model.standard_errors with a host's bins \"auto\"";
    }
    return NULL;
}

/* The host's own setting that acts on its single columns, or NULL. */
static const char *needs_own_sums(vfl_party_options host)
{
    if (host.auto_bins)
        return "the host's bins \"auto\"";
    if (host.monotone)
        return "the host's \"monotone\"";
    if (host.woe)
        return "the host's binning \"woe\"";
    if (host.min_iv)
        return "the host's \"min_iv\"";
    return NULL;
}

static vfl_status check_sums(const vfl_job *job, const vfl_party_options *options, size_t host,
                             vfl_error *err)
{
    const char *setting = needs_own_sums(options[host]);

    if (setting == NULL)
        setting = needs_sums_of_all(job, options);
    if (setting == NULL || options[host].disclose >= VFL_DISCLOSE_SUMS)
        return VFL_OK;
    return vfl_refuse(err, "the job needs a host to set hosts[].disclose to \"sums\"",
                      "%s acts on single columns, so the guest must see the host's sums by column: "
                      "\"%s\" must set hosts.%zu.disclose to \"sums\" in its own copy of the job",
                      setting, job->parties[host].name, host - VFL_FIRST_HOST);
}

static vfl_status check_coefficients(const vfl_job *job, const vfl_party_options *options,
                                     size_t host, vfl_error *err)
{
    const char *name = job->parties[host].name;
    const size_t position = host - VFL_FIRST_HOST;

    if (options[VFL_GUEST].share_model)
        return VFL_OK;
    if (options[host].disclose_reasons)
        return vfl_refuse(err, "a host's disclose_reasons needs the guest to set guest.share_model",
                          "hosts.%zu.disclose_reasons needs \"%s\" to know its coefficients: the "
                          "guest must set guest.share_model to true in its own copy of the job",
                          position, name);
    if (options[host].disclose_columns && options[host].disclose != VFL_DISCLOSE_MODEL)
        return vfl_refuse(err,
                          "a host's disclose_columns needs the guest to set guest.share_model, or "
                          "that host to set hosts[].disclose to \"model\"",
                          "hosts.%zu.disclose_columns needs one party to know both the columns' "
                          "names and their coefficients: the guest must set guest.share_model to "
                          "true, or \"%s\" must set hosts.%zu.disclose to \"model\", in its own "
                          "copy of the job",
                          position, name, position);
    return VFL_OK;
}

vfl_status vfl_check_needs(const vfl_job *job, const vfl_party_options *options, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        VFL_TRY(check_sums(job, options, host, err));
        VFL_TRY(check_coefficients(job, options, host, err));
    }
    return VFL_OK;
}

vfl_status vfl_check_needs_alone(const vfl_job *job, vfl_error *err)
{
    vfl_party_options options[MOST_PARTIES] = {0};

    for (size_t party = 0; party < job->party_count; party++)
        options[party] = vfl_job_party_options(job, party);
    return vfl_check_needs(job, options, err);
}

void vfl_note_differences(const vfl_job *job, vfl_notes *notes)
{
    vfl_job_party parties[MOST_PARTIES];
    vfl_job apart = *job;
    bool closes = false;
    vfl_error refusal;

    apart.parties = memcpy(parties, job->parties, job->party_count * sizeof *parties);
    vfl_job_place(&apart, false);
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        closes |= parties[host].disclose != job->parties[host].disclose;
    const bool withholds = job->share_model && !apart.share_model;

    vfl_note(notes,
             "all parties run on this machine, so no privacy guard applies. Between companies, the "
             "guards may pool or clip rare cells, or refuse too few rows%s%s",
             withholds ? "; a host gets its coefficients only with guest.share_model" : "",
             closes ? "; the guest sees a host's columns only with hosts[].disclose" : "");
    if (vfl_check_needs_alone(&apart, &refusal) != VFL_OK)
        vfl_note(notes, "between companies, this job would be refused, because %s",
                 refusal.message);
}
