#include "fl/mpc/ranks.h"

vfl_status vfl_answer_ranks(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    (void)request;
    return vfl_bad_request(session->party, err);
}
