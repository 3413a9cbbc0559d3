/* The input is what a guest sends to a standing host: a call's head, and its proposal. An input
 * that starts with a brace is a proposal alone, which goes with a sound head for each command.
 * Whatever is admitted must keep to the policy. */
#include "core/base/file.h"
#include "core/paillier/key.h"
#include "fl/net/frame.h"
#include "fl/net/hello.h"
#include "fl/net/identity.h"
#include "fl/standing/admit.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RUN "0123456789abcdef0123456789abcdef"
#define PIN(digit) "\"identity\": \"" RUN "0000000000000000000000000000000" digit "\""

static const vfl_policy *the_policy(void)
{
    static vfl_policy policy;
    char key[PATH_MAX], text[2 * PATH_MAX];
    vfl_key_pair keys;
    vfl_error err;

    if (policy.guest_count > 0)
        return &policy;
    snprintf(key, sizeof key, "%s/bureau.key", fuzz_folder());
    snprintf(text, sizeof text,
             "{\"name\": \"bureau\", \"data\": \"bureau.csv\", \"identity_file\": \"%s\","
             " \"listen\": \":7001\", \"state\": \"/nowhere\", \"exclude\": [\"secret\"],"
             " \"min_rows\": 500, \"arbiter\": {%s}, \"hosts\": [{\"name\": \"telco\", %s}],"
             " \"guests\": [{\"name\": \"bank\", %s, \"columns\": [\"income\", \"debt\"]}]}",
             key, PIN("1"), PIN("2"), PIN("3"));
    if (vfl_crypto_start(&err) != VFL_OK || vfl_identity_create(&keys, key, &err) != VFL_OK ||
        vfl_policy_parse(&policy, text, strlen(text), "the policy", &err) != VFL_OK)
        abort();
    unlink(key);
    return &policy;
}

static bool is_a_runs_folder(const char *path)
{
    static const char runs[] = "/nowhere/runs/bank/";

    return strncmp(path, runs, strlen(runs)) == 0 && vfl_is_run_id(path + strlen(runs));
}

static void check_limits(const vfl_job *job, const vfl_job *policy)
{
    const vfl_job_party *own = &job->parties[job->party];

    assert(strcmp(own->name, "bureau") == 0 && strcmp(own->data, "bureau.csv") == 0);
    assert(own->disclose == VFL_DISCLOSE_NOTHING && own->min_rows == 500 && own->max_passes == 500);
    assert(!job->privacy.warn && !job->one_machine && job->key_bits >= 2048 &&
           own->score_rounding < 0);
    assert(is_a_runs_folder(job->output) && job->predictions == NULL);
    assert(job->train.warm_start == NULL || is_a_runs_folder(job->train.warm_start));
    assert(own->table.columns.count > 0);
    for (size_t i = 0; i < own->table.columns.count; i++)
        assert(strcmp(own->table.columns.items[i], "income") == 0 ||
               strcmp(own->table.columns.items[i], "debt") == 0);
    for (size_t party = 0; party < job->party_count; party++)
        assert(job->parties[party].address == NULL && job->parties[party].identity != NULL);
    for (size_t party = VFL_ARBITER; party <= VFL_GUEST; party++)
        assert(strcmp(job->parties[party].identity, policy->parties[party].identity) == 0);
}

static void admit(vfl_call_head head, const uint8_t *proposal, size_t size)
{
    const vfl_policy *policy = the_policy();
    vfl_call call = {.head = head};
    vfl_error err = {0};
    vfl_job *job = NULL;

    if (!fuzz_accepted(vfl_call_check(&head, &err), &err) || head.proposal_bytes > size)
        return;
    call.proposal = calloc(head.proposal_bytes + 1, 1);
    assert(call.proposal != NULL);
    memcpy(call.proposal, proposal, head.proposal_bytes);
    if (fuzz_accepted(vfl_admit(&job, policy, policy->guests, &call, &err), &err))
        check_limits(job, policy->guests->job);
    else
        assert(vfl_is_printable(vfl_reply_to_failure(VFL_EINPUT, &err).reason, sizeof err.reason));
    vfl_job_free(job);
    vfl_call_free(&call);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vfl_call_head head = {
        .protocol = VFL_PROTOCOL_VERSION, .proposal_bytes = (uint32_t)size, .runs.run = RUN};

    for (size_t kind = 0; size > 0 && data[0] == '{' && kind < VFL_CALL_KINDS; kind++) {
        snprintf(head.command, sizeof head.command, "%s", vfl_call_commands[kind]);
        admit(head, data, size);
    }
    if (size >= sizeof head && data[0] != '{') {
        memcpy(&head, data, sizeof head);
        head.protocol += VFL_PROTOCOL_VERSION; /* so that the seeds outlast a new version */
        admit(head, data + sizeof head, size - sizeof head);
    }
    return 0;
}
