/* The input is one run of a ledger, or of a cohorts.json. */
#include "core/base/json.h"
#include "fl/privacy/ledger_json.h"
#include "tests/fuzz/input.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    vfl_error err = {0};
    cJSON *json = NULL;
    vfl_ledger_run run;

    if (fuzz_accepted(vfl_json_read(&json, fuzz_file(data, size), size, &err), &err) &&
        vfl_ledger_run_read(&run, json)) {
        const bool exact = run.noise[0] == '\0';
        assert(exact ? run.epsilon == 0 : run.epsilon > 0 && run.delta > 0);
        assert(vfl_cohort_distance(&run.cohort, &run.cohort) == 0);
    }
    cJSON_Delete(json);
    return 0;
}
