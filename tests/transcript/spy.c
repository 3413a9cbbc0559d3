/* Each party's view. "sent.N" has party N's messages in clear, and "own.N" some of what it holds or
 * works out. Both are lists of a line, "PEER KIND FORM COUNT SIZE", and then the items. "primes"
 * has a line for each private key. */
#include "tests/transcript/spy.h"

#include "fl/host/columns.h"
#include "fl/mpc/curvature.h"
#include "fl/mpc/keys.h"
#include "fl/mpc/link.h"
#include "fl/mpc/row_packing.h"
#include "fl/mpc/sums.h"
#include "fl/net/kinds.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

WRAP(vfl_job_from_arguments);
WRAP(vfl_net_send);
WRAP(vfl_private_key_generate);
WRAP(vfl_answer_columns);
WRAP(vfl_design_open);
WRAP(vfl_row_packings_agree);
WRAP(vfl_answer_link);
WRAP(vfl_link_split);
WRAP(vfl_ask_sums);
WRAP(vfl_ask_known_sums);
WRAP(vfl_ask_open_curvature);

_Thread_local size_t spy_party = SIZE_MAX;

/* Of the design whose rows this party last packed. */
static _Thread_local const vfl_row_packings *packings;
static _Thread_local vfl_party *packer;

static void *need(void *pointer)
{
    if (pointer == NULL)
        abort();
    return pointer;
}

/* As the table of messages gives it. */
static const char *form_of(const char *kind)
{
    for (size_t k = 0; k < vfl_message_kind_count; k++)
        if (strcmp(vfl_message_kinds[k].name, kind) == 0)
            return vfl_message_form_name(vfl_message_kinds[k].form);
    return "none";
}

static void append(const char *list, size_t peer, const char *kind, const void *items, size_t count,
                   size_t size)
{
    char path[32];

    snprintf(path, sizeof path, "%s.%zu", list, spy_party);
    FILE *file = need(fopen(path, "a"));
    fprintf(file, "%zu %s %s %zu %zu\n", peer, kind, form_of(kind), count, size);
    if (count * size > 0)
        fwrite(items, size, count, file);
    fclose(file);
}

void spy_keep(const char *kind, const void *items, size_t count, size_t size)
{
    append("own", spy_party, kind, items, count, size);
}

/* What a host makes of the sums that it has decrypted, if it reads them as the guest will. */
static vfl_status keep_lanes(const uint64_t *residues, vfl_error *err)
{
    const vfl_packing *packing = &packings->packings[spy_party];
    vfl_crypt *crypt = NULL;

    VFL_TRY(vfl_key_of(&crypt, packer, spy_party, 0, err));
    uint64_t *zeros = need(calloc(packing->width * packing->words, sizeof *zeros));
    double *sums = need(calloc(packing->columns, sizeof *sums));
    vfl_packing_read(packing, sums, residues, zeros, &packings->outlines[spy_party], VFL_SHARE_BITS,
                     vfl_crypt_key(crypt));
    spy_keep("sums", sums, packing->columns, sizeof *sums);
    free(sums);
    free(zeros);
    return VFL_OK;
}

/* The parties are threads, but unless VFL_SPY_ONE_MACHINE is set they have the defaults and the
 * guards of separate companies. */
vfl_status spy_vfl_job_from_arguments(vfl_job **out, vfl_names arguments, vfl_error *err)
{
    VFL_TRY(real_vfl_job_from_arguments(out, arguments, err));
    vfl_job_place(*out, getenv("VFL_SPY_ONE_MACHINE") != NULL);
    return VFL_OK;
}

vfl_status spy_vfl_net_send(vfl_net *net, size_t peer, const char *kind, const void *items,
                            size_t count, size_t size, vfl_error *err)
{
    spy_party = vfl_net_party(net);
    VFL_TRY(spy_stray(net, peer, kind, err));
    append("sent", peer, kind, items, count, size);
    if (packings != NULL && spy_party >= VFL_FIRST_HOST && strcmp(kind, "decrypted-sums") == 0)
        VFL_TRY(keep_lanes(items, err));
    return real_vfl_net_send(net, peer, kind, spy_spoil(kind, items, count * size), count, size,
                             err);
}

vfl_status spy_vfl_private_key_generate(vfl_private_key **out, unsigned bits, vfl_error *err)
{
    VFL_TRY(real_vfl_private_key_generate(out, bits, err));
    FILE *file = need(fopen("primes", "a"));
    gmp_fprintf(file, "%Zd %Zd\n", (*out)->p, (*out)->q);
    fclose(file);
    return VFL_OK;
}

/* The lines of a host's file that are its training rows. */
vfl_status spy_vfl_answer_columns(vfl_host *host, const vfl_request *request, vfl_error *err)
{
    VFL_TRY(real_vfl_answer_columns(host, request, err));
    const vfl_rows rows = host->data->training_rows.rows;
    spy_keep("lines", rows.index, rows.count, sizeof *rows.index);
    return VFL_OK;
}

/* A data party's training columns, as it serves them. */
vfl_status spy_vfl_design_open(vfl_design *design, vfl_party *party, vfl_columns own,
                               const vfl_request *request, vfl_error *err)
{
    if (request->design == VFL_TRAINING && own.x != NULL) {
        const size_t rows = own.x->rows, columns = vfl_matrix_columns(own.x);
        double *cells = need(calloc(rows * columns + 1, sizeof *cells));
        vfl_matrix_expand(own.x, cells, 0, rows);
        spy_keep("columns", cells, columns, rows * sizeof *cells);
        free(cells);
    }
    if (request->options & VFL_WITH_SUMS)
        packings = NULL;
    return real_vfl_design_open(design, party, own, request, err);
}

vfl_status spy_vfl_row_packings_agree(vfl_row_packings *out, vfl_layout *layout, vfl_error *err)
{
    packings = out;
    packer = layout->design->party;
    return real_vfl_row_packings_agree(out, layout, err);
}

/* A host's shares of the sigmoid. */
vfl_status spy_vfl_answer_link(vfl_session *session, const vfl_request *request, vfl_error *err)
{
    VFL_TRY(real_vfl_answer_link(session, request, err));
    if (spy_party >= VFL_FIRST_HOST && request->shape == VFL_SHAPE_SIGMOID &&
        !(request->options & VFL_AS_LOSS))
        spy_keep("shares", session->values, session->rows.span.count, sizeof *session->values);
    return VFL_OK;
}

/* The arbiter's sum of its own angles and the guest's. */
vfl_status spy_vfl_link_split(vfl_link *link, uint8_t *remainders, const vfl_series *series,
                              const vfl_seed *host_seeds, const vfl_link_rows *rows,
                              const uint32_t *summed_angles, vfl_error *err)
{
    spy_keep("angles", summed_angles, rows->count, sizeof *summed_angles);
    return real_vfl_link_split(link, remainders, series, host_seeds, rows, summed_angles, err);
}

/* The rest is what is opened to the guest. */
vfl_status spy_vfl_ask_sums(double *out, vfl_session *session, const vfl_sums_task *task,
                            vfl_error *err)
{
    VFL_TRY(real_vfl_ask_sums(out, session, task, err));
    spy_keep("sums", out, vfl_design_columns(session->design), sizeof *out);
    return VFL_OK;
}

vfl_status spy_vfl_ask_known_sums(double *out, vfl_session *session, vfl_design_slot design,
                                  uint32_t part, const double *numbers, vfl_error *err)
{
    VFL_TRY(real_vfl_ask_known_sums(out, session, design, part, numbers, err));
    spy_keep("sums", out, vfl_design_columns(session->design), sizeof *out);
    return VFL_OK;
}

vfl_status spy_vfl_ask_open_curvature(double *out, vfl_session *session,
                                      const vfl_curvature_task *task, vfl_error *err)
{
    const size_t size = vfl_design_columns(&session->designs[VFL_TRAINING]);

    VFL_TRY(real_vfl_ask_open_curvature(out, session, task, err));
    spy_keep("matrix", out, size, size * sizeof *out);
    return VFL_OK;
}
