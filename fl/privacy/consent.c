#include "fl/privacy/consent.h"

#include "core/privacy/exposure.h"
#include "fl/privacy/needs.h"

vfl_status vfl_consent_to_settings(vfl_party *party, vfl_error *err)
{
    VFL_TRY(vfl_check_needs(party->job, party->options, err));
    if (party->self == VFL_GUEST && party->job->one_machine)
        vfl_note_differences(party->job, party->notes);
    return VFL_OK;
}

static vfl_status host_consents(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    const bool pool = vfl_guards_labels(party->options[VFL_GUEST]);
    vfl_declaration own;
    uint8_t consent = 0;

    VFL_TRY(vfl_host_prepare(&own, data, &party->device, pool, err));
    VFL_TRY(vfl_net_send(party->net, VFL_GUEST, "exposure", &own, 1, sizeof own, err));
    return vfl_net_receive(party->net, VFL_GUEST, "consent", &consent, 1, 1, err);
}

/* A NaN or a negative count would pass every guard. */
static bool is_declaration(vfl_declaration host)
{
    return host.parameters >= 0 && host.parameters <= UINT32_MAX && host.row_bits >= 0 &&
           host.row_bits <= VFL_AMPLE_BITS && (host.pooled == 0 || host.pooled == 1);
}

static vfl_status hear_hosts(vfl_declaration *hosts, vfl_party *party, vfl_error *err)
{
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        VFL_TRY(vfl_net_receive(party->net, host, "exposure", &hosts[host], 1, sizeof *hosts, err));
        if (!is_declaration(hosts[host]))
            return vfl_out_of_range(party, host, "exposure", err);
        if (hosts[host].pooled != 0)
            vfl_warn(party->notes,
                     "the model will differ from a plain fit of the joined files, because \"%s\" "
                     "pools its rarest levels and bins",
                     party->job->parties[host].name);
    }
    return VFL_OK;
}

/* Of the hosts that want guarding, the one whose rows are easiest to work out, since what guards it
 * guards the rest. VFL_GUEST if there is none. */
static size_t most_exposed(const vfl_party *party, const vfl_declaration *hosts)
{
    size_t found = VFL_GUEST;

    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++) {
        const double bits = hosts[host].row_bits;
        if (party->options[host].warns)
            continue;
        if (found == VFL_GUEST || hosts[found].row_bits == 0 ||
            (bits > 0 && bits < hosts[found].row_bits))
            found = host;
    }
    return found;
}

static vfl_status apply_guards(vfl_dataset *data, vfl_party *party, const vfl_declaration *hosts,
                               vfl_error *err)
{
    const vfl_job *job = party->job;
    const size_t host = most_exposed(party, hosts);

    if (host == VFL_GUEST)
        VFL_TRY(vfl_dataset_prepare(data, &party->device, err));
    else
        VFL_TRY(vfl_guard_host(data, &party->device, job->parties[host].name, hosts[host].row_bits,
                               err));
    if (!job->share_model || job->privacy.epsilon > 0)
        return VFL_OK;
    return vfl_guard_shared_model(data, hosts, err);
}

static vfl_status guest_consents(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    vfl_declaration hosts[VFL_MAX_PARTIES];
    const uint8_t consent = 1;

    if (party->job->one_machine) {
        VFL_TRY(vfl_dataset_prepare(data, &party->device, err));
        VFL_TRY(hear_hosts(hosts, party, err));
    } else {
        VFL_TRY(hear_hosts(hosts, party, err));
        VFL_TRY(apply_guards(data, party, hosts, err));
    }
    for (size_t host = VFL_FIRST_HOST; host < party->job->party_count; host++)
        VFL_TRY(vfl_net_send(party->net, host, "consent", &consent, 1, 1, err));
    return VFL_OK;
}

vfl_status vfl_consent_to_train(vfl_dataset *data, vfl_party *party, vfl_error *err)
{
    if (party->self == VFL_GUEST)
        return guest_consents(data, party, err);
    return host_consents(data, party, err);
}
