#include "fl/privacy/consent.h"

#include "core/privacy/exposure.h"
#include "fl/privacy/cohorts.h"

#include <math.h>

/* Whether a party that our columns could endanger would refuse. */
static bool must_tame(const vfl_party *party)
{
    bool strict = !party->stances[VFL_GUEST].warns && !party->stances[VFL_GUEST].noisy;

    if (party->self != VFL_GUEST)
        return strict;
    strict = false;
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        strict |= !party->stances[host].warns;
    return strict;
}

static vfl_status guard_difference(const vfl_dataset *guest, const vfl_cohort *cohort, double sums,
                                   vfl_error *err)
{
    const double needed =
        VFL_BITS_A_COLUMN * sums / vfl_label_entropy(guest, (vfl_span){0, guest->training.x.rows});
    double distance = 0;

    VFL_TRY(vfl_cohort_distance(&distance, cohort, guest->job, err));
    if (!(distance < needed))
        return VFL_OK;
    return vfl_refuse(
        err,
        "its rows are nearly those of an earlier run, and the difference would give labels away",
        "a host could work out labels: an earlier run trained on these rows but for about %.0f, "
        "and the difference of the two runs' sums is over those alone. Train on the same rows, or "
        "on rows that differ in at least %.0f, or set privacy.label_epsilon",
        distance, ceil(needed));
}

/* What a party says of itself leaves out the bits in its own rows or labels. *heard is filled in at
 * party `to`. A NaN or a negative count would pass every guard, and is refused. */
static vfl_status tell_exposure(vfl_exposure *heard, vfl_party *party, size_t from, size_t to,
                                vfl_exposure own, vfl_error *err)
{
    double wire[] = {own.singled_out, own.sums, floor(own.people)};

    VFL_TRY(vfl_hand_over(party, from, to, "exposure", wire, VFL_COUNT(wire), sizeof *wire, err));
    for (size_t k = 0; k < VFL_COUNT(wire) && party->self == to; k++)
        if (!isfinite(wire[k]) || wire[k] < 0)
            return vfl_out_of_range(party, from, "exposure", err);
    *heard = (vfl_exposure){.singled_out = wire[0], .sums = wire[1], .people = wire[2]};
    return VFL_OK;
}

static vfl_status hear_hosts(vfl_cohort *cohort, const vfl_dataset *data, vfl_party *party,
                             vfl_exposure own, vfl_error *err)
{
    const vfl_job *job = party->job;
    double sums = 0;

    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++) {
        vfl_exposure theirs;
        VFL_TRY(tell_exposure(&theirs, party, host, VFL_GUEST, own, err));
        VFL_TRY(vfl_guard_apply(vfl_guard_labels(job, own, theirs, job->parties[host].name, err),
                                job, party->notes, err));
        sums = fmax(sums, theirs.sums);
    }
    if (job->privacy.epsilon > 0)
        return VFL_OK;
    vfl_cohort_of(cohort, data);
    return vfl_guard_apply(guard_difference(data, cohort, sums, err), job, party->notes, err);
}

static vfl_status test_guards(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    uint8_t agreed[VFL_MAX_PARTIES] = {0};
    vfl_exposure own, told = {0};
    vfl_cohort cohort;

    VFL_TRY(vfl_dataset_guard(&own, data, &party->device, must_tame(party), err));
    if (party->self == VFL_GUEST)
        VFL_TRY(hear_hosts(&cohort, data, party, own, err));
    else
        VFL_TRY(tell_exposure(&told, party, party->self, VFL_GUEST, own, err));
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        if (party->self == VFL_GUEST || party->self == host)
            VFL_TRY(tell_exposure(&told, party, VFL_GUEST, host, own, err));
    if (party->self != VFL_GUEST)
        VFL_TRY(vfl_guard_apply(vfl_guard_host(party->job, told, own, err), party->job,
                                party->notes, err));
    VFL_TRY(vfl_report(party, VFL_GUEST, "consent", agreed, 1, err));
    if (party->self == VFL_GUEST && party->job->privacy.epsilon == 0)
        VFL_TRY(vfl_cohort_keep(NULL, &cohort, party->job, err));
    return vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "consent", agreed, 1, 1, err);
}

vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    if (party->leader)
        VFL_TRY(test_guards(data, party, err));
    return VFL_OK;
}
