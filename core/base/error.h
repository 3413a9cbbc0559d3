/* Statuses and messages. A function that can fail returns a status and explains it in a vfl_error.
 * A message names the file, line, key or party at fault, and never holds a secret. */
#ifndef VFL_BASE_ERROR_H
#define VFL_BASE_ERROR_H

#define VFL_MUST_USE __attribute__((warn_unused_result))
#define VFL_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

typedef enum {
    VFL_OK = 0,
    VFL_EINPUT,   /* a bad job or bad data: exit status 2 */
    VFL_EPROTO,   /* a peer sent something wrong, or nothing */
    VFL_ENOMEM,   /* host memory */
    VFL_EIO,      /* an output could not be written */
    VFL_EDEVICE,  /* no GPU, a CUDA error, or device memory */
    VFL_ENUMERIC, /* arithmetic that cannot go on */
} vfl_status;

typedef struct {
    char message[1024]; /* for the party's own user; always valid UTF-8 */
    /* Why, in words that may go to another party. It is made of the program's own string literals
     * alone, so it holds no cell, column name, level, count or path. */
    char reason[256];
} vfl_error;

/* Set the message. The reason becomes the format, a literal, with "..." for each argument. If one
 * argument is err->message itself, the message is being wrapped and its reason stays. */
VFL_PRINTF(2, 3) void vfl_explain(vfl_error *err, const char *format, ...);

/* After vfl_explain, give a better reason than the format's. It accepts only a literal. */
#define vfl_set_reason(err, literal) vfl_set_reason_literal(err, "" literal)
void vfl_set_reason_literal(vfl_error *err, const char *literal);

/* Set the message and give the status. A macro, so that static analysis sees the value. */
#define vfl_fail(err, status, ...) (vfl_explain(err, __VA_ARGS__), (vfl_status)(status))
/* A refusal of a party's input, with a reason of its own. */
#define vfl_refuse(err, reason, ...)                                                               \
    (vfl_explain(err, __VA_ARGS__), vfl_set_reason(err, reason), VFL_EINPUT)
#define vfl_no_memory(err) vfl_fail(err, VFL_ENOMEM, "out of memory")

/* Return at once if the call fails. For functions that hold nothing of their own to free. */
#define VFL_TRY(call)                                                                              \
    do {                                                                                           \
        const vfl_status vfl_tried = (call);                                                       \
        if (vfl_tried != VFL_OK)                                                                   \
            return vfl_tried;                                                                      \
    } while (0)

#endif
