#include "fl/mpc/row_packing.h"

#include <math.h>

#define MOST_LANE_BITS 256

typedef struct {
    uint32_t bits, sparse;
    double unit, centre;
} lane_description;

static unsigned residual_bits(const vfl_layout *layout)
{
    return VFL_SHARE_BITS + (layout->bounded ? 0 : VFL_UNBOUNDED_BITS);
}

static vfl_status describe_lanes(const vfl_packing *packing, vfl_layout *layout, vfl_error *err)
{
    const vfl_matrix *x = layout->design->own.x;
    lane_description *lanes = VFL_NEW(&layout->arena, lane_description, packing->lanes);

    VFL_TRY(vfl_arena_check(&layout->arena, err));
    for (size_t j = 0; j < packing->lanes; j++)
        lanes[j] = (lane_description){.bits = packing->lane[j].bits, .unit = packing->lane[j].unit};
    for (size_t k = 0; k < x->sparse_columns; k++) {
        lanes[x->dense_columns + k].sparse = true;
        lanes[x->dense_columns + k].centre = x->centre[k];
    }
    return vfl_net_send(layout->design->party->net, VFL_GUEST, "row-lanes", lanes, packing->lanes,
                        sizeof *lanes, err);
}

static vfl_status hear_lanes(vfl_row_packings *out, vfl_layout *layout, size_t host, vfl_error *err)
{
    vfl_party *party = layout->design->party;
    const size_t columns = layout->design->blocks[host].columns, count = columns + (columns > 0);
    lane_description *lanes = VFL_NEW(&layout->arena, lane_description, count);
    vfl_packing *packing = &out->packings[host];
    vfl_matrix *outline = &out->outlines[host];

    *packing = (vfl_packing){.columns = columns,
                             .lanes = count,
                             .lane = VFL_NEW(&layout->arena, vfl_packed_column, count)};
    outline->centre = VFL_NEW(&layout->arena, double, columns);
    VFL_TRY(vfl_arena_check(&layout->arena, err));
    VFL_TRY(vfl_net_receive(party->net, host, "row-lanes", lanes, count, sizeof *lanes, err));
    for (size_t j = 0; j < count; j++) {
        if (lanes[j].bits == 0 || lanes[j].bits > MOST_LANE_BITS ||
            !isfinite(lanes[j].unit + lanes[j].centre))
            return vfl_out_of_range(party, host, "row-lanes", err);
        packing->lane[j] = (vfl_packed_column){.bits = lanes[j].bits, .unit = lanes[j].unit};
        if (j < columns && (lanes[j].sparse || outline->sparse_columns > 0))
            outline->centre[outline->sparse_columns++] = lanes[j].centre;
    }
    outline->dense_columns = columns - outline->sparse_columns;
    vfl_packing_lay_out(packing, party->job->key_bits);
    return VFL_OK;
}

static vfl_status find_packing(vfl_row_packings *out, vfl_layout *layout, size_t owner,
                               vfl_error *err)
{
    const vfl_design *design = layout->design;
    const unsigned key_bits = design->party->job->key_bits;
    vfl_packing *packing = &out->packings[owner];

    if (design->blocks[owner].closed || design->blocks[owner].columns == 0)
        return vfl_packing_plain(packing, &layout->arena, design->rows,
                                 design->blocks[owner].columns, residual_bits(layout), key_bits,
                                 err);
    if (owner != design->party->self)
        return hear_lanes(out, layout, owner, err);
    out->outlines[owner] = *design->own.x;
    VFL_TRY(vfl_packing_fit(packing, &layout->arena, design->own.x, residual_bits(layout), key_bits,
                            err));
    return owner == VFL_GUEST ? VFL_OK : describe_lanes(packing, layout, err);
}

vfl_status vfl_row_packings_agree(vfl_row_packings *out, vfl_layout *layout, vfl_error *err)
{
    const vfl_design *design = layout->design;
    vfl_party *party = design->party;
    const size_t parties = party->job->party_count;

    for (size_t owner = VFL_GUEST; owner < parties; owner++) {
        if (party->self == VFL_GUEST || party->self == owner)
            VFL_TRY(find_packing(out, layout, owner, err));
        out->widths[owner] = out->packings[owner].width;
    }
    VFL_TRY(vfl_broadcast(party, VFL_GUEST, VFL_GUEST, "row-width", out->widths, parties,
                          sizeof *out->widths, err));
    for (size_t owner = VFL_GUEST; owner < parties; owner++)
        if (out->widths[owner] > design->blocks[owner].columns + 1 ||
            out->widths[party->self] != out->packings[party->self].width)
            return vfl_out_of_range(party, VFL_GUEST, "row-width", err);
    return VFL_OK;
}
