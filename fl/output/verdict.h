/* Whether the model beats its best challenger, and what to try if it does not, in the words that
 * the log and the report share. They hold no user's text. */
#ifndef VFL_OUTPUT_VERDICT_H
#define VFL_OUTPUT_VERDICT_H

#include "fl/output/results.h"

#define VFL_MOST_ADVICE 6

typedef struct {
    /* As "the joint model beats the incumbent score"; empty if there is no challenger. */
    char claim[120];
    size_t advice_count;
    const char *advice[VFL_MOST_ADVICE]; /* whole sentences, the most promising first */
} vfl_model_verdict;

vfl_model_verdict vfl_verdict_of(const vfl_results *results);

#endif
