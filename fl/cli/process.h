/* What the vfl command sets for its whole process, and a library must leave to its caller. */
#ifndef VFL_CLI_PROCESS_H
#define VFL_CLI_PROCESS_H

/* If a CPU quota is below the processors in sight and OMP_NUM_THREADS is unset, start the program
 * again with it set to the quota. Call it before anything else is done. */
void vfl_process_fit_cpu_quota(char **argv);

/* Forbid core dumps, since memory holds keys; make a write past `ulimit -f` an error; and arrange
 * to say so if memory runs out inside a library that cannot report it. */
void vfl_process_start(void);

/* Give `status` back for main to return, or end the process with it if that is quicker. Success
 * becomes 1 if standard output could not be written. */
int vfl_process_end(int status);

#endif
