/* A standing party's answer to a caller: learn who it is, read its call, find or start the worker
 * for that, and then carry the connection's bytes. */
#ifndef VFL_STANDING_DOOR_H
#define VFL_STANDING_DOOR_H

#include "fl/net/listener.h"

/* For a listener whose context is the vfl_supervisor. */
vfl_answer_caller vfl_door_answer;

#endif
