/* The readers take paths, so each input is put in a file first. */
#ifndef VFL_FUZZ_INPUT_H
#define VFL_FUZZ_INPUT_H

#include "core/base/error.h"

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A temporary folder, removed at exit. Its one file is guest/model.json, whatever it holds. */
const char *fuzz_folder(void);

/* Replace that file, and give its path. */
const char *fuzz_file(const uint8_t *data, size_t size);

/* Whether the input was accepted. Aborts if it was refused as anything but bad input. */
int fuzz_accepted(vfl_status status, const vfl_error *err);

#endif
