/* The subcommands. Each takes the arguments after its name and gives the exit status. */
#ifndef VFL_CLI_COMMANDS_H
#define VFL_CLI_COMMANDS_H

#include "fl/job/exit.h"

int vfl_command_check(vfl_names arguments);
int vfl_command_bench(vfl_names arguments);
int vfl_command_experiment(vfl_names arguments);
int vfl_command_benchmark(vfl_names arguments);
int vfl_command_identity(vfl_names arguments);
int vfl_command_paillier(vfl_names arguments);

/* The value of a --key-bits option. */
VFL_MUST_USE vfl_status vfl_parse_key_bits(unsigned *out, const char *text, vfl_error *err);

#endif
