#include "fl/service/repeats.h"

#include "core/base/basics.h"

#include <sodium.h>
#include <string.h>

#define QUIET_SECONDS 60.0

bool vfl_is_news(vfl_repeats *repeats, const char *text)
{
    const double now = vfl_now();
    uint8_t hash[sizeof repeats->said[0].hash];
    size_t vacant = SIZE_MAX;
    bool said = false;

    crypto_generichash(hash, sizeof hash, (const uint8_t *)text, strlen(text), NULL, 0);
    pthread_mutex_lock(&repeats->lock);
    for (size_t i = 0; i < VFL_COUNT(repeats->said); i++) {
        if (repeats->said[i].until <= now)
            vacant = i;
        else
            said |= memcmp(hash, repeats->said[i].hash, sizeof hash) == 0;
    }
    const bool news = !said && vacant != SIZE_MAX;
    if (news) {
        memcpy(repeats->said[vacant].hash, hash, sizeof hash);
        repeats->said[vacant].until = now + QUIET_SECONDS;
    }
    pthread_mutex_unlock(&repeats->lock);
    return news;
}
