/* Keeping a fault that repeats, such as a caller who is refused every second, from filling a log.
 */
#ifndef VFL_SERVICE_REPEATS_H
#define VFL_SERVICE_REPEATS_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    pthread_mutex_t lock;
    struct {
        uint8_t hash[16];
        double until;
    } said[50];
} vfl_repeats;

#define VFL_NO_REPEATS                                                                             \
    {                                                                                              \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                          \
    }

/* Whether to log this text: not if it was in the last minute, nor if 50 others were. Any thread may
 * ask. */
bool vfl_is_news(vfl_repeats *repeats, const char *text);

#endif
