"""The kernel cache, threads, forks, signals and memory."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import assert_close, pond, run_script

import wavesim as ws

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")
PRELUDE = """
import numpy as np, wavesim as ws
from support import pond
u = np.random.default_rng(0).standard_normal((300, 400)).astype(np.float32)
"""


def test_a_damaged_cache_heals_itself(tmp_path):
    script = PRELUDE + (
        "total = ws.sum(pond(u, u, 0.04, 5)).item()\n"
        "from wavesim.cpu import cache\n"
        "print(total, cache.compiled_count)"
    )

    def run():
        return run_script(tmp_path / "run.py", script, WAVESIM_CACHE=str(tmp_path)).split()

    total, compiled = run()
    assert run() == [total, "0"]
    code = sorted(tmp_path.glob("kernels/*/*/*.nbc"))
    assert len(code) == int(compiled) > 2
    code[0].write_bytes(code[0].read_bytes()[:-900] + bytes(900))
    code[1].unlink()
    next(code[2].parent.glob("*.nbi")).write_bytes(b"")
    assert run() == [total, "3"]
    assert run() == [total, "0"]


def test_denormals_are_flushed_inside_kernels_only():
    tiny = np.full(3, np.finfo(np.float32).tiny)
    assert not ws.function(lambda x: x / 2)(tiny).numpy().any()
    assert (tiny / 2).all()


def test_python_threads_may_share_a_function(rng):
    u = rng.standard_normal((300, 400))
    dampings = np.linspace(0, 1, 12).tolist()

    def both(damping):
        return ws.value_and_grad(lambda d: ws.sum(pond(u, u, d, 20) ** 2))(damping)

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(both, dampings)), list(map(both, dampings)), 0)


@linux_only
def test_a_forked_child_can_run_kernels(tmp_path):
    script = PRELUDE + (
        "import multiprocessing\n"
        "def total(damping): return ws.sum(pond(u, u, damping, 50)).item()\n"
        "expected = total(0.1)\n"
        "with multiprocessing.get_context('fork').Pool(2) as pool:\n"
        "    print(pool.map(total, [0.1, 0.1]) == [expected] * 2)"
    )
    assert run_script(tmp_path / "fork.py", script).strip() == "True"


@linux_only
def test_ctrl_c_ends_an_endless_run_and_the_next_one_works(tmp_path):
    script = PRELUDE + (
        "import signal\n"
        "expected = pond(u, u, 0.04, 5)\n"
        "signal.signal(signal.SIGALRM, signal.default_int_handler)\n"
        "signal.setitimer(signal.ITIMER_REAL, 0.5)\n"
        "try: pond(u, u, 0.04, 10**12)\n"
        "except KeyboardInterrupt: print(ws.all(pond(u, u, 0.04, 5) == expected))"
    )
    assert run_script(tmp_path / "interrupt.py", script).strip() == "True"


@linux_only
def test_a_gradient_adds_no_more_than_its_budget(tmp_path):
    script = PRELUDE + (
        "def peak(): return int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])\n"
        "def slope(steps): return ws.grad(lambda d: ws.sum(pond(u, u, d, steps) ** 2))(0.04)\n"
        "slope(2); before = peak()\n"
        "with ws.options(memory='24MiB'): [slope(3000) for _ in range(2)]\n"
        "print(peak() - before)"
    )
    assert int(run_script(tmp_path / "budget.py", script)) <= 24 * 1024


def test_a_processor_with_narrower_vectors_gives_the_same(tmp_path):
    script = PRELUDE + "print(ws.grad(lambda d: ws.sum(pond(u, u, d, 9) ** 2))(0.04))"
    generic = run_script(tmp_path / "a.py", script, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    assert float(generic) == pytest.approx(float(run_script(tmp_path / "b.py", script)), rel=1e-5)


@pytest.mark.parametrize("reduce", [ws.max, ws.min, ws.sum])
def test_a_field_is_reduced_before_its_memory_is_reused(reduce, rng):
    def step(_, state):
        old, new, total = state
        return 0.5 * new, new, total + reduce(old, 1)

    def run(u):
        return ws.fori_loop(0, 3, step, (2 * u, u + 1, u[:, 0]))

    u = rng.standard_normal((20, 13))
    with ws.options(eager=True):
        expected = run(u)
    assert_close(ws.function(run)(u), expected)
