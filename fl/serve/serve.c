#include "fl/serve/serve.h"

#include "fl/net/launch.h"
#include "fl/serve/host.h"
#include "fl/serve/http.h"

/* The parties that this process plays. */
typedef struct {
    vfl_service guest;
    vfl_serving_host hosts[VFL_MAX_PARTIES];
} players;

static vfl_status start(vfl_job *job, void *context, vfl_error *err)
{
    players *all = context;

    if (job->one_party && job->party == VFL_ARBITER)
        return vfl_fail(err, VFL_EINPUT, "the arbiter has no part in serving");
    job->two_party = true; /* which leaves it out */
    job->shards = 1;
    for (size_t host = VFL_FIRST_HOST; host < job->party_count; host++)
        if (!job->one_party || job->party == host)
            VFL_TRY(vfl_host_start(&all->hosts[host], job, host, err));
    if (job->one_party && job->party != VFL_GUEST)
        return VFL_OK;
    pthread_mutex_init(&all->guest.lock, NULL);
    VFL_TRY(vfl_desk_start(&all->guest.desk, job, err));
    return vfl_http_start(&all->guest, job, err);
}

static vfl_status play(const vfl_job *job, vfl_net *net, vfl_notes *notes, void *context,
                       vfl_error *err)
{
    players *all = context;
    vfl_party party;
    vfl_status status = vfl_party_open(&party, job, net, notes, err);

    if (status == VFL_OK)
        status = party.self == VFL_GUEST ? vfl_desk_run(&all->guest.desk, &party, err)
                                         : vfl_host_answer(&all->hosts[party.self], &party, err);
    vfl_party_close(&party);
    return status;
}

int vfl_command_serve(vfl_names arguments)
{
    static players all;

    return vfl_launch(
        &(vfl_command){.name = "serve", .run = play, .context = &all, .start_service = start},
        arguments);
}
