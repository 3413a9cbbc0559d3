/* The input is a job file. If it has a backquote, what follows is the value of a --set. */
#include "fl/job/job.h"
#include "tests/fuzz/input.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *mark = memchr(data, '`', size);
    const size_t file_size = mark != NULL ? (size_t)(mark - data) : size;
    char *setting = mark != NULL ? strndup((const char *)mark + 1, size - file_size - 1) : NULL;
    const char *arguments[] = {fuzz_file(data, file_size), "--set", setting};
    vfl_error err = {0};
    vfl_job *job = NULL;

    if (fuzz_accepted(vfl_job_from_arguments(&job, (vfl_names){mark ? 3 : 1, arguments}, &err),
                      &err)) {
        assert(job->party_count >= VFL_FIRST_HOST && job->key_bits >= 1024);
        for (size_t party = 0; party < job->party_count; party++)
            assert(job->parties[party].name[0] != '.' && !strchr(job->parties[party].name, '/'));
    }
    vfl_job_free(job);
    free(setting);
    return 0;
}
