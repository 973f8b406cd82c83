"""Deepwave, with its compiled propagator and exact gradients."""

from functools import partial

import deepwave
import torch
from job import Job


def _gather(problem, device, **options):
    tensor = partial(torch.as_tensor, device=device)
    # Deepwave's source term has the opposite sign.
    amplitudes = tensor(-problem.source_density).repeat(problem.shots, 1, 1)
    sources = tensor(problem.sources)[:, None]
    receivers = tensor(problem.receivers).repeat(problem.shots, 1, 1)

    def gather(speed):
        result = deepwave.scalar(
            speed,
            problem.spacing,
            problem.dt,
            source_amplitudes=amplitudes,
            source_locations=sources,
            receiver_locations=receivers,
            accuracy=problem.order,
            pml_width=problem.cells,
            pml_freq=problem.frequency,
            max_vel=problem.max_speed,
            check_output_finite=False,
            **options,
        )
        return problem.answer(result.receiver_amplitudes.mT)

    return gather


def shot(problem, *, device="cpu"):
    gather, speed = _gather(problem, device), torch.as_tensor(problem.speed, device=device)
    return Job(lambda: gather(speed))


def shot_gradient(problem, *, checkpoint_segments=None, device="cpu"):
    gather = _gather(problem, device, checkpoint_segments=checkpoint_segments)
    speed = torch.as_tensor(problem.speed, device=device).requires_grad_()
    observed = torch.as_tensor(problem.observed, device=device)

    def run():
        speed.grad = None
        problem.misfit(gather(speed) - observed).backward()
        return speed.grad

    return Job(run)
