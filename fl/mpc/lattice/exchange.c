#include "fl/mpc/lattice/exchange.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(VFL_LATTICE_CELL_BITS == VFL_FEATURE_BITS, "quantised cells must not be rounded");

/* Memory for messages, which hold no secrets. It only grows. */
typedef struct {
    uint8_t *bytes;
    size_t room;
} buffer;

struct vfl_lattice_keys {
    vfl_lattice *own;
    bool given[VFL_MAX_PARTIES];
    const vfl_rlwe_ciphertext *theirs[VFL_MAX_PARTIES];
    buffer ciphertexts, replies;
};

static vfl_status reserve(buffer *b, size_t bytes, vfl_error *err)
{
    if (b->room >= bytes)
        return VFL_OK;
    free(b->bytes);
    b->bytes = malloc(bytes);
    b->room = b->bytes != NULL ? bytes : 0;
    return b->bytes != NULL ? VFL_OK : vfl_no_memory(err);
}

static vfl_status prepare(vfl_party *party, const vfl_lattice_tiling *tiling, vfl_error *err)
{
    if (party->lattice == NULL && (party->lattice = calloc(1, sizeof *party->lattice)) == NULL)
        return vfl_no_memory(err);
    struct vfl_lattice_keys *keys = party->lattice;
    if (keys->own == NULL)
        VFL_TRY(vfl_lattice_open(&keys->own, vfl_lattice_fastest(), err));
    VFL_TRY(reserve(&keys->ciphertexts, tiling->ciphertexts * VFL_LATTICE_CIPHERTEXT_BYTES, err));
    return reserve(&keys->replies, tiling->replies * tiling->reply_bytes, err);
}

void vfl_lattice_keys_free(vfl_party *party)
{
    struct vfl_lattice_keys *keys = party->lattice;

    if (keys == NULL)
        return;
    vfl_lattice_close(keys->own);
    free(keys->ciphertexts.bytes);
    free(keys->replies.bytes);
    free(keys);
}

/* Name the peer whose message could not be read. */
static vfl_status blame(vfl_status status, const vfl_party *party, size_t peer, const char *kind,
                        vfl_error *err)
{
    return status == VFL_EPROTO ? vfl_out_of_range(party, peer, kind, err) : status;
}

vfl_status vfl_lattice_ask(vfl_party *party, size_t peer, vfl_lattice_shape shape,
                           const vfl_u128 *vectors, vfl_error *err)
{
    const vfl_lattice_tiling tiling = vfl_lattice_tile(shape);

    VFL_TRY(prepare(party, &tiling, err));
    struct vfl_lattice_keys *keys = party->lattice;
    uint8_t *wire = keys->ciphertexts.bytes;
    if (!keys->given[peer]) {
        vfl_lattice_public_key(keys->own, wire);
        VFL_TRY(vfl_net_send(party->net, peer, "lattice-key", wire, 1, VFL_LATTICE_CIPHERTEXT_BYTES,
                             err));
        keys->given[peer] = true;
    }
    vfl_lattice_encrypt(keys->own, wire, &tiling, vectors);
    return vfl_net_send(party->net, peer, "lattice-vectors", wire, tiling.ciphertexts,
                        VFL_LATTICE_CIPHERTEXT_BYTES, err);
}

vfl_status vfl_lattice_answer(vfl_u128 *shares, vfl_party *party, size_t peer,
                              vfl_lattice_shape shape, const vfl_lattice_matrix *matrix,
                              vfl_error *err)
{
    const vfl_lattice_tiling tiling = vfl_lattice_tile(shape);

    VFL_TRY(prepare(party, &tiling, err));
    struct vfl_lattice_keys *keys = party->lattice;
    uint8_t *wire = keys->ciphertexts.bytes;
    if (keys->theirs[peer] == NULL) {
        VFL_TRY(vfl_net_receive(party->net, peer, "lattice-key", wire, 1,
                                VFL_LATTICE_CIPHERTEXT_BYTES, err));
        VFL_TRY(blame(vfl_lattice_parse_key(keys->own, &keys->theirs[peer], wire, err), party, peer,
                      "lattice-key", err));
    }
    VFL_TRY(vfl_net_receive(party->net, peer, "lattice-vectors", wire, tiling.ciphertexts,
                            VFL_LATTICE_CIPHERTEXT_BYTES, err));
    VFL_TRY(blame(vfl_lattice_reply(keys->own, keys->replies.bytes, shares, &tiling, matrix,
                                    keys->theirs[peer], wire, err),
                  party, peer, "lattice-vectors", err));
    return vfl_net_send(party->net, peer, "lattice-products", keys->replies.bytes, tiling.replies,
                        tiling.reply_bytes, err);
}

vfl_status vfl_lattice_collect(vfl_u128 *shares, vfl_party *party, size_t peer,
                               vfl_lattice_shape shape, vfl_error *err)
{
    const vfl_lattice_tiling tiling = vfl_lattice_tile(shape);

    VFL_TRY(prepare(party, &tiling, err));
    struct vfl_lattice_keys *keys = party->lattice;
    VFL_TRY(vfl_net_receive(party->net, peer, "lattice-products", keys->replies.bytes,
                            tiling.replies, tiling.reply_bytes, err));
    return blame(vfl_lattice_decrypt(keys->own, shares, &tiling, keys->replies.bytes, err), party,
                 peer, "lattice-products", err);
}

void vfl_lattice_write_column(double *out, size_t stride, const vfl_matrix *x, size_t column,
                              vfl_span rows)
{
    if (column < x->dense_columns) {
        const double *cells = x->dense + column * x->rows + rows.first;
        if (stride == 1)
            memcpy(out, cells, rows.count * sizeof *out);
        else
            for (size_t i = 0; i < rows.count; i++)
                out[i * stride] = cells[i];
        return;
    }
    const size_t k = column - x->dense_columns,
                 end = vfl_matrix_seek(x, k, rows.first + rows.count);
    for (size_t i = 0; i < rows.count; i++)
        out[i * stride] = -x->centre[k];
    for (size_t at = vfl_matrix_seek(x, k, rows.first); at < end; at++)
        out[(x->row[at] - rows.first) * stride] += x->value[at];
}
