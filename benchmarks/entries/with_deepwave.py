"""Deepwave, with its compiled propagator and exact gradients."""

import deepwave
import torch
from job import Job


def _gather(problem, **options):
    # Deepwave's source term has the opposite sign.
    amplitudes = torch.from_numpy(-problem.source_density)[None, None]
    source, receivers = torch.from_numpy(problem.source), torch.from_numpy(problem.receivers)

    def gather(speed):
        return (
            deepwave.scalar(
                speed,
                problem.spacing,
                problem.dt,
                source_amplitudes=amplitudes,
                source_locations=source[None, None],
                receiver_locations=receivers[None],
                accuracy=problem.order,
                pml_width=problem.cells,
                pml_freq=problem.frequency,
                max_vel=problem.max_speed,
                check_output_finite=False,
                **options,
            )
            .receiver_amplitudes[0]
            .T
        )

    return gather


def shot(problem):
    gather, speed = _gather(problem), torch.from_numpy(problem.speed)
    return Job(lambda: gather(speed))


def shot_gradient(problem, *, checkpoint_segments):
    gather = _gather(problem, checkpoint_segments=checkpoint_segments)
    speed = torch.from_numpy(problem.speed).requires_grad_()
    observed = torch.from_numpy(problem.observed)

    def run():
        speed.grad = None
        problem.misfit(gather(speed) - observed).backward()
        return speed.grad

    return Job(run)
