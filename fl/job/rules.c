#include "fl/job/rules.h"

#include "core/table/dates.h"
#include "fl/job/address.h"
#include "fl/job/proxy.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Bytes over 127 spell other alphabets. */
bool vfl_is_safe_name(const char *name)
{
    for (size_t i = 0; name[i] != '\0'; i++) {
        const unsigned char letter = (unsigned char)name[i];
        if (!isalnum(letter) && letter < 128 && (i == 0 || strchr(" -_.", letter) == NULL))
            return false;
    }
    return strlen(name) <= VFL_MAX_NAME;
}

static vfl_status check_names(const vfl_job *job, vfl_error *err)
{
    for (size_t i = VFL_FIRST_HOST; i < job->party_count; i++) {
        const char *name = job->parties[i].name;
        if (!vfl_is_safe_name(name))
            return vfl_fail(err, VFL_EINPUT,
                            "hosts.%zu.name must start with a letter or digit, go on with those, "
                            "spaces, \"-\", \"_\" or \".\", and take at most %d bytes",
                            i - VFL_FIRST_HOST, VFL_MAX_NAME);
        for (size_t j = 0; j < i; j++)
            if (strcasecmp(name, job->parties[j].name) == 0)
                return vfl_fail(err, VFL_EINPUT,
                                "hosts.%zu.name is \"%s\", which another party has already",
                                i - VFL_FIRST_HOST, name);
    }
    return VFL_OK;
}

/* One unpinned party would be enough for an impostor to join. */
static vfl_status check_identities(const vfl_job *job, vfl_error *err)
{
    const vfl_job_party *first = job->parties + (job->two_party ? VFL_GUEST : VFL_ARBITER);
    const vfl_job_party *end = job->parties + job->party_count;
    bool wanted = false;

    for (const vfl_job_party *party = first; party < end; party++)
        wanted |= party->identity != NULL || party->identity_file != NULL ||
                  party->certificate != NULL || party->certificate_key != NULL ||
                  party->certificate_authority != NULL;
    for (const vfl_job_party *party = first; party < end && wanted; party++) {
        if (party->identity == NULL && party->certificate_authority == NULL)
            return vfl_fail(err, VFL_EINPUT,
                            "\"%s\" has no identity: pin the identity of every party, or of none. "
                            "A party's certificate_authority may stand for its identity",
                            party->name);
        for (const vfl_job_party *other = first; other < party && party->identity != NULL; other++)
            if (other->identity != NULL && strcasecmp(party->identity, other->identity) == 0)
                return vfl_fail(err, VFL_EINPUT, "\"%s\" and \"%s\" have the same identity",
                                other->name, party->name);
    }
    return VFL_OK;
}

static vfl_status check_addresses(const vfl_job *job, vfl_error *err)
{
    vfl_address parsed;

    for (const vfl_job_party *party = job->parties; party < job->parties + job->party_count;
         party++) {
        const bool bad_address =
            party->address != NULL &&
            (!vfl_address_parse(&parsed, party->address) || parsed.host[0] == '\0');
        if (bad_address || (party->listen != NULL && !vfl_address_parse(&parsed, party->listen)))
            return vfl_fail(err, VFL_EINPUT,
                            "the %s of \"%s\" is \"%s\", but must be HOST:PORT, such as "
                            "bank.example:7001 or [::1]:7001",
                            bad_address ? "address" : "listen", party->name,
                            bad_address ? party->address : party->listen);
    }
    return VFL_OK;
}

/* A job is copied into record.json, so it holds no secret. */
static vfl_status check_proxy(const vfl_job *job, vfl_error *err)
{
    vfl_proxy proxy;

    if (job->proxy == NULL)
        return VFL_OK;
    if (strchr(job->proxy, '@') != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "proxy has a login, which record.json would keep: leave the key out, and "
                        "give the proxy in $https_proxy");
    return vfl_proxy_parse(&proxy, job->proxy, "proxy", err);
}

static vfl_status check_settings(const vfl_job *job, vfl_error *err)
{
    const vfl_job_party *guest = &job->parties[VFL_GUEST];
    const bool binomial = job->model.family == VFL_BINOMIAL;
    const bool direct = job->train.solver == VFL_SOLVER_DIRECT;
    const bool folds = job->validation.folds > 0;
    bool tries_l1 = false, validation_files = false, needs_bins = false, needs_events = false,
         monotone = false, matches = false;
    bool any_auto = false, auto_needs_bins = false, merges_lines = false;

    for (size_t i = 0; i < job->validation.l1.count; i++)
        tries_l1 |= job->validation.l1.items[i] > 0;
    for (const vfl_job_party *party = job->parties; party < job->parties + job->party_count;
         party++) {
        const vfl_encoder_options *encoding = &party->encoding;
        validation_files |= party->validation != NULL;
        needs_bins |=
            encoding->bins.count == 0 && (encoding->special_values.count > 0 ||
                                          encoding->min_iv > 0 || encoding->binning != VFL_STEPS);
        needs_events |= encoding->min_iv > 0 || encoding->binning == VFL_WOE;
        matches |= party->table.match.count > 0;
        monotone |= encoding->monotone.count > 0;
        any_auto |= vfl_any_auto(encoding->bins) || vfl_any_auto(encoding->monotone);
        auto_needs_bins |= encoding->bins.count == 0 &&
                           (vfl_any_auto(encoding->monotone) || encoding->min_bin_share > 0);
        merges_lines |= vfl_any_auto(encoding->bins) && encoding->binning == VFL_LINES;
    }

    const struct {
        bool broken;
        const char *message;
    } rules[] = {
        {job->output == NULL, "output is required: the folder for the results"},
        {job->two_party && job->party_count > VFL_FIRST_HOST + 1,
         "protocol \"two_party\" takes one host; more need an arbiter"},
        {matches && job->same_order,
         "\"match\" cannot go with align \"same_order\", which joins the rows by their places"},
        {job->cipher == VFL_CIPHER_LATTICE && job->layout == VFL_LAYOUT_FEATURES,
         "crypto.layout \"features\" needs crypto.cipher \"paillier\""},
        {direct && job->model.family != VFL_GAUSSIAN,
         "train.solver \"direct\" needs model.family \"gaussian\""},
        {direct && job->model.l1 > 0, "train.solver \"direct\" cannot fit model.l1; use \"lbfgs\""},
        {job->model.taylor && !binomial,
         "model.sigmoid \"taylor\" needs model.family \"binomial\""},
        {job->model.balanced && !binomial,
         "model.class_weight \"balanced\" needs model.family \"binomial\""},
        {guest->event != NULL && !binomial, "guest.event needs model.family \"binomial\""},
        {guest->table.exposure != NULL && !vfl_family_of(job->model.family)->log_link,
         "guest.exposure needs model.family \"poisson\", or another with the log link"},
        {job->model.power != 1.5 && job->model.family != VFL_TWEEDIE,
         "model.power needs model.family \"tweedie\""},
        {job->model.theta != 1 && job->model.family != VFL_NEGATIVE_BINOMIAL,
         "model.theta needs model.family \"negative_binomial\""},
        {guest->proportions && (!binomial || guest->event != NULL || job->model.balanced),
         "guest.proportions needs model.family \"binomial\", with no guest.event or "
         "model.class_weight"},
        {(job->scorecard.wanted || guest->event_rate > 0 || needs_events) && !binomial,
         "scorecard, guest.event_rate, min_iv and binning \"woe\" need model.family \"binomial\""},
        {needs_bins, "special_values, min_iv and binning need that party's \"bins\""},
        {any_auto && !binomial,
         "\"auto\" for bins or monotone needs model.family \"binomial\": give a count of bins, or "
         "a trend"},
        {auto_needs_bins, "min_bin_share and monotone \"auto\" need that party's \"bins\""},
        {merges_lines, "bins \"auto\" needs binning \"steps\" or \"woe\""},
        {job->model.robust && !job->model.standard_errors,
         "model.robust needs model.standard_errors"},
        {job->model.standard_errors && monotone,
         "model.standard_errors are not defined under a \"monotone\" trend"},
        {job->validation.after != NULL && guest->data != NULL && guest->table.date == NULL,
         "validation.after needs guest.date, the column that dates a row"},
        {guest->table.date_format != NULL && guest->table.date == NULL,
         "guest.date_format needs guest.date, the column that dates a row"},
        {guest->table.date_format != NULL && !vfl_is_date_format(guest->table.date_format),
         "guest.date_format must be \"excel\", \"epoch\", or a format for strptime with the year "
         "(%Y or %y) and the month (%m or %b), such as \"%d/%m/%Y\""},
        {job->validation.after != NULL && validation_files,
         "give validation.after or the parties' validation files, but not both"},
        {job->privacy.epsilon > 0 && (!binomial || guest->table.weight != NULL ||
                                      guest->table.offset != NULL || job->model.balanced),
         "privacy.label_epsilon needs model.family \"binomial\", with no weight, offset or "
         "class_weight"},
        {job->privacy.epsilon > 0 && (folds || job->model.robust),
         "privacy.label_epsilon cannot go with validation.folds or model.robust, which would use "
         "the labels again"},
        {folds && job->train.solver != VFL_SOLVER_LBFGS,
         "validation.folds needs train.solver \"lbfgs\""},
        {job->validation.l2.count > 0 && !folds, "validation.l2 needs validation.folds"},
        {job->validation.l1.count > 0 && !folds, "validation.l1 needs validation.folds"},
        {job->validation.fraction > 0 && validation_files,
         "give validation.fraction or the parties' validation files, but not both"},
        {job->model.standard_errors && (job->model.l1 > 0 || tries_l1),
         "model.standard_errors are not defined under an l1 penalty (model.l1, validation.l1)"},
    };
    for (size_t i = 0; i < VFL_COUNT(rules); i++)
        if (rules[i].broken)
            return vfl_fail(err, VFL_EINPUT, "%s", rules[i].message);
    return VFL_OK;
}

vfl_status vfl_job_check_rules(const vfl_job *job, vfl_error *err)
{
    VFL_TRY(check_names(job, err));
    VFL_TRY(check_identities(job, err));
    VFL_TRY(check_addresses(job, err));
    VFL_TRY(check_proxy(job, err));
    return check_settings(job, err);
}
