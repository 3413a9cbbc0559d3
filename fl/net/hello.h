/* The first and last messages between two ranks. No other message leaves before the first have
 * shown that both speak one protocol and run one job. */
#ifndef VFL_NET_HELLO_H
#define VFL_NET_HELLO_H

#include "fl/net/message.h"

/* Raise it with any change to what the parties send. Releases that share it work together. */
#define VFL_PROTOCOL_VERSION 5

#define VFL_SETTINGS_LIMIT 65536 /* bytes */

/* Whether a command scores with a saved model or only matches, so that fewer settings must be
 * agreed. */
bool vfl_command_scores(const char *command);

/* Wait for every linked rank, for the job's `wait` at most, and compare `command` and the settings.
 */
VFL_MUST_USE vfl_status vfl_say_hello(vfl_net *net, const char *command, vfl_error *err);

/* A rank that still waits for a message gets a goodbye instead, and one that was never read stands
 * in its way. So ranks that are out of step fail, and do not hang or succeed. */
VFL_MUST_USE vfl_status vfl_say_goodbye(vfl_net *net, vfl_error *err);

/* Settings are "key=value" strings laid end to end, each with its NUL, in any order. VFL_EINPUT,
 * naming the key and both values, if those that `sender` sent are not ours. */
VFL_MUST_USE vfl_status vfl_settings_compare(const char *ours, size_t our_length,
                                             const char *theirs, size_t their_length,
                                             const char *sender, vfl_error *err);

#endif
