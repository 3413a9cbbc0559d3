/* What the vfl command sets for its whole process, and a library must leave to its caller. */
#ifndef VFL_CLI_PROCESS_H
#define VFL_CLI_PROCESS_H

/* Forbid core dumps, since memory holds keys, and arrange to say so if memory runs out inside a
 * library that cannot report it. Call it first. */
void vfl_process_start(void);

/* Give `status` back for main to return, or end the process with it if that is quicker. */
int vfl_process_end(int status);

#endif
