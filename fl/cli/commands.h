/* The subcommands. Each takes the arguments after its name and gives the exit status. */
#ifndef VFL_CLI_COMMANDS_H
#define VFL_CLI_COMMANDS_H

#include "core/base/basics.h"
#include "core/base/error.h"

int vfl_command_train(vfl_names arguments);
int vfl_command_predict(vfl_names arguments);
int vfl_command_fit(vfl_names arguments);
int vfl_command_check(vfl_names arguments);
int vfl_command_bench(vfl_names arguments);
int vfl_command_identity(vfl_names arguments);
int vfl_command_paillier(vfl_names arguments);

/* The value of a --key-bits option. */
VFL_MUST_USE vfl_status vfl_parse_key_bits(unsigned *out, const char *text, vfl_error *err);

/* Print a failure as "SPEAKER: error: ...", and give the exit status for any status. */
int vfl_exit_status(vfl_status status, const char *speaker, const vfl_error *err);

#endif
