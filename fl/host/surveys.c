#include "fl/host/surveys.h"

vfl_status vfl_answer_survey(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    (void)request;
    return vfl_bad_request(host->session->party, err);
}
