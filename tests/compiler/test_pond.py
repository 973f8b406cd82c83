"""The pond as a user writes it: values, gradients, and what the compiler makes of it."""

import numpy as np
import pytest
from support import KERNEL, assert_close, numpy_laplacian, numpy_pond, pond

import wavesim as ws
from wavesim.cpu import cache
from wavesim.errors import GradientError


@pytest.fixture
def start(rng):
    return rng.standard_normal((2, 61, 83))


def slope(u, ut, steps=1000):
    return ws.grad(lambda d: ws.sum(pond(u, ut, d, steps) ** 2))


def test_the_step_on_variables_matches_numpy(start):
    @ws.function
    def step(u, ut, eps, damping):
        new_u = u + eps * ut
        new_ut = ut + eps * (ws.convolve(u, KERNEL, mode="same") - damping * ut)
        u.assign(new_u)
        ut.assign(new_ut)
        return u, ut

    a, b = start.astype(np.float32)
    u, ut = ws.Variable(a), ws.Variable(b)
    for _ in range(100):
        u, ut = step(u, ut, 0.03, 0.04)
        a, b = a + 0.03 * b, b + 0.03 * (numpy_laplacian(a) - 0.04 * b)
    assert_close((u.numpy(), ut.numpy()), (a, b), 1e-5)
    assert step.trace_count == 1


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_the_loop_and_its_gradient_match_numpy(start, dtype, tolerance):
    u, ut = start.astype(dtype)
    assert_close(pond(u, ut, 0.04, 1000), numpy_pond(u, ut, 0.04, 1000), tolerance)
    complex_step = np.sum(numpy_pond(*start, 0.04 + 1e-30j, 1000) ** 2).imag / 1e-30
    gradient = slope(u, ut)(0.04).item()
    assert gradient == pytest.approx(complex_step, rel=tolerance)
    for states in (4, 20, 120):
        with ws.options(memory=states * 2 * u.nbytes):
            assert slope(u, ut)(0.04).item() == gradient


def test_a_budget_too_small_to_work_in_says_what_would_do(start):
    with ws.options(memory=1000), pytest.raises(GradientError, match="at least"):
        slope(*start)(0.04)


def test_second_derivatives_stay_right_under_a_tight_budget(start):
    first, h = slope(*start, 50), 1e-6
    expected = (first(0.04 + h) - first(0.04 - h)).item() / (2 * h)
    with ws.options(memory=12 * start.nbytes):
        assert ws.grad(first)(0.04).item() == pytest.approx(expected, rel=1e-7)
        assert ws.jvp(first, (0.04,), (1.0,))[1].item() == pytest.approx(expected, rel=1e-7)


def test_the_adjoint_passes_the_dot_product_test(start, rng):
    du, dv, weights = rng.standard_normal((3, *start.shape[1:]))
    _, forward = ws.jvp(lambda u, ut: pond(u, ut, 0.04, 60), tuple(start), (du, dv))
    gu, gv = ws.vjp(lambda u, ut: pond(u, ut, 0.04, 60), *start)[1](weights)
    assert ws.sum(gu * du + gv * dv).item() == pytest.approx(
        ws.sum(forward * weights).item(), 1e-12
    )


def test_bits_do_not_depend_on_the_thread_count(rng):
    u, ut = rng.standard_normal((2, 700, 900)).astype(np.float32)
    gradients = []
    for threads in (1, 2, 5):
        with ws.options(threads=threads):
            gradients.append(slope(u, ut, 30)(0.04).item())
    assert len(set(gradients)) == 1
    precise = slope(u.astype(float), ut.astype(float), 30)(0.04).item()
    assert gradients[0] == pytest.approx(precise, 1e-5)


def test_the_step_and_its_adjoint_are_one_nest_each(start):
    def nests(report, after):
        return report.split(after)[1].count("nest over 61 x 83")

    assert nests(pond.explain(*start, 0.04, 9), "loop") == 1
    report = ws.function(slope(*start)).explain(0.04)
    assert nests(report, "adjoint step") == 1
    assert f"each step keeps {ws.settings.format_bytes(start[0].nbytes)}" in report


def test_new_counts_sizes_and_numbers_compile_nothing(start, rng):
    pond(*start, 0.04, 10)
    kernels = len(cache._loaded)
    pond(*start, 0.05, 11)
    pond(*rng.standard_normal((2, 90, 101)), 0.06, 12)
    assert len(cache._loaded) == kernels
