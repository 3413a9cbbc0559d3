#include "fl/output/verdict.h"

#include <math.h>
#include <stdio.h>

static const char *standing(vfl_gain advantage)
{
    if (advantage.low > 0)
        return "beats";
    if (advantage.high < 0)
        return "loses to";
    return advantage.gain > 0 ? "does not clearly beat" : "does not beat";
}

static void advise(vfl_model_verdict *verdict, bool applies, const char *advice)
{
    if (applies)
        verdict->advice[verdict->advice_count++] = advice;
}

vfl_model_verdict vfl_verdict_of(const vfl_results *results)
{
    const vfl_gain advantage = results->advantage;
    const vfl_model *model = results->model;
    const size_t best = results->best_challenger;
    vfl_model_verdict verdict = {0};

    if (!model->guest || !isfinite(advantage.gain))
        return verdict;
    snprintf(verdict.claim, sizeof verdict.claim, "the %smodel %s %s",
             model->hosts > 0 ? "joint " : "", standing(advantage),
             vfl_challengers_named[best].phrase);
    if (advantage.low > 0)
        return verdict;

    const bool binned = results->job->parties[VFL_GUEST].encoding.bins.count > 0;
    advise(&verdict, results->record->noisy,
           "The joint model has the noise of privacy.label_epsilon, and its challengers need none. "
           "Allow a larger epsilon, or give the model fewer columns.");
    advise(&verdict, !binned && best != VFL_GUEST_ALONE,
           "Set guest.bins, so that the model can bend where the guest's columns do.");
    advise(&verdict, binned && best == VFL_GUEST_BINNED,
           "The guest's columns do better in other bins. Give every column more of them, or loosen "
           "monotone and min_iv.");
    advise(&verdict, best == VFL_INCUMBENT,
           "The incumbent may know things that these columns do not. Make a copy of its column a "
           "feature, to see what the others add to it.");
    advise(&verdict, model->hosts > 0,
           "Ask each host to set bins, if it has none, or to offer other columns.");
    advise(
        &verdict, !(advantage.high < 0),
        "These rows may be too few to show a small gain. Bring more, or hold out a larger share.");
    return verdict;
}
