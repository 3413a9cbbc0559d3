/* A machine's time for each kind of operation, and the file that keeps it:
 * $XDG_CACHE_HOME/vfl/cost.json, or ~/.cache/vfl/cost.json. */
#ifndef VFL_COST_RATES_H
#define VFL_COST_RATES_H

#include "core/cost/cost.h"

/* Seconds. A GPU's operands are already on it, and a CPU's unit is the time of one thread. */
typedef struct {
    double call[VFL_COST_KINDS], unit[VFL_COST_KINDS];
} vfl_device_rates;

typedef struct {
    vfl_device_rates cpu, gpu;
} vfl_rates;

extern const char *const vfl_cost_names[VFL_COST_KINDS];

/* The saved rates. A file that is missing, damaged or in another format gives the built-in ones. */
vfl_rates vfl_rates_load(void);

VFL_MUST_USE vfl_status vfl_rates_save(const vfl_rates *rates, vfl_notes *notes, vfl_error *err);

/* How many times longer than at 2048 bits a unit takes. */
double vfl_cost_key_factor(vfl_cost_kind kind, unsigned key_bits);

#endif
