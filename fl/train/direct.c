/* A data party under the direct solver. The anchor of a gaussian fit is its gradient at 0, so one
 * Newton step from there, with the Hessian that the arbiter holds, solves the normal equations. */
#include "core/solver/vector.h"
#include "fl/train/trainer.h"

static vfl_status take_newton_step(vfl_trainer *trainer, vfl_error *err)
{
    vfl_party *party = trainer->party;
    double *hidden = trainer->gradient;

    vfl_basis_hide(&trainer->bases[0], hidden, trainer->anchors);
    VFL_TRY(vfl_net_send(party->net, VFL_ARBITER, "hidden-gradient", hidden, trainer->columns,
                         sizeof *hidden, err));
    VFL_TRY(vfl_receive_numbers(party, VFL_ARBITER, "direction", hidden, trainer->columns, err));
    vfl_basis_restore(&trainer->bases[0], trainer->w, hidden);

    /* At the optimum the loss's gradient is minus the penalty's. */
    vfl_scale(trainer->gradient, -party->job->model.l2, trainer->w, trainer->columns);
    if (trainer->guest)
        trainer->gradient[0] = 0;
    vfl_add_known_loss(trainer, 0, 0);
    return VFL_OK;
}

vfl_status vfl_solve_directly(vfl_trainer *trainer, vfl_error *err)
{
    VFL_TRY(vfl_send_hessian(trainer, 0, err));
    if (trainer->party->leader)
        VFL_TRY(take_newton_step(trainer, err));
    VFL_TRY(vfl_total_losses(trainer, trainer->objective, err));
    trainer->states[0] = VFL_LBFGS_CONVERGED;
    return trainer->party->leader ? vfl_end_pass(trainer, 0, err) : VFL_OK;
}
