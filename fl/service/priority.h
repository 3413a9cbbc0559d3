/* Work that must not hold up the look-ups. */
#ifndef VFL_SERVICE_PRIORITY_H
#define VFL_SERVICE_PRIORITY_H

/* Let this thread, and those that it starts from now on, give way to the others. On a busy machine
 * it still gets a tenth of their share, so that its partners do not take it for frozen. */
void vfl_lower_priority(void);

#endif
