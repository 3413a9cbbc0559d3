/* What vfl check prints about one file, on standard output. */
#ifndef VFL_CLI_DESCRIBE_H
#define VFL_CLI_DESCRIBE_H

#include "core/table/table.h"

/* How the file was read, and a line for each column. */
void vfl_describe_table(const vfl_table *table, const char *party);

#endif
