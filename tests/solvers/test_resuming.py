"""Checkpoints: a resumed run is the unbroken one, and nothing that goes wrong loses a result."""

import errno
import io
import multiprocessing
import os
import signal
import sys
import threading
import time

import h5py
import numpy as np
import pytest
from resumable import BUMP, CASES, SHAPE, bits, frames, noisy, oscillator, wave
from support import run_script

import wavesim as ws
from wavesim import solvers as pde
from wavesim.errors import GradientError
from wavesim.solvers import checkpoints, progress
from wavesim.storage import FrameWriter, StorageError

GRID = pde.Grid(SHAPE, spacing=1.0)
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def eager():
    with ws.options(eager=True):  # where compiling would add nothing but time
        yield


def files(name="run", *, saves=7, **snapshots):
    return {
        "output": pde.Snapshots(f"{name}.h5", **{"every": 4} | snapshots),
        "checkpoint": pde.Checkpoint(f"{name}.restart.h5", every=saves),
    }


def run(case, *arguments, **options):
    simulation, initial = case(*arguments)
    return simulation.run(initial, **options)


def resume(case, *arguments, **options):
    return case(*arguments)[0].resume(**options)


def on_disk():
    return {name: open(name, "rb").read() for name in os.listdir()}


def at_frame(monkeypatch, number, action):
    """Have `action` happen just before a frame is written."""
    write = FrameWriter.write

    def hooked(self, frame):
        if self.frames_written == number:
            monkeypatch.setattr(FrameWriter, "write", write)
            action()
        write(self, frame)

    monkeypatch.setattr(FrameWriter, "write", hooked)


def assert_resumes_exactly(case, integrator=None):
    plain = run(case, integrator, until=2.33)
    assert bits(run(case, integrator, until=2.33, **files("whole"))) == bits(plain)
    run(case, integrator, until=1.96, **files())  # its shorter last step must leave no trace
    assert bits(resume(case, integrator, until=2.33, **files())) == bits(plain)
    assert frames("run.h5") == frames("whole.h5")
    assert len(frames("run.h5")) == plain.steps // 4 + 1


@pytest.mark.parametrize("case", ["wave", "water", "noisy", "oscillator"])
def test_a_compiled_run_resumes_to_the_same_bits(case):
    assert_resumes_exactly(CASES[case])


@pytest.mark.parametrize(
    ("case", "integrator"),
    [
        ("acoustic", None),
        ("elastic", None),
        ("heat", None),
        ("wave", pde.RK4()),
        ("wave", pde.DormandPrince(rtol=1e-3)),
        ("noisy", pde.Heun()),
        ("oscillator", pde.SymplecticEuler()),
        ("oscillator", pde.Leapfrog()),
        ("oscillator", pde.SSPRK3()),
    ],
    ids=str,
)
def test_every_equation_and_integrator_resumes(eager, case, integrator):
    assert_resumes_exactly(CASES[case], integrator)


def test_sources_and_records_that_share_a_generator_resume():
    def hiss(integrator):
        random = ws.random.default_rng(1)
        sources = [pde.PointSource(at, lambda t: random.normal()) for at in [(3, 4), (9, 2)]]
        record = {"heard": pde.Record(lambda t, state: state["u"][5, 5] + random.normal())}
        return pde.Simulation(pde.Wave(GRID, sources=sources), dt=0.1, record=record), {}

    assert_resumes_exactly(hiss)


def test_another_process_resumes_an_equation_of_any_kind(tmp_path):
    script = """
import numpy as np
import wavesim as ws
from wavesim import solvers as pde

def rates(t, state):
    u = ws.ensure(state["u"], ws.all(state["u"] < 9), "too large")
    smooth = ws.real(ws.fft.ifft(ws.fft.fft(u) * np.linspace(0, 1, 4)))
    return {"u": ws.cond(t > 0.2, lambda: -ws.sort(smooth), lambda: straight_through(u))}

@ws.custom_gradient
def straight_through(x):
    return ws.round(x), lambda cotangent: cotangent

simulation = pde.Simulation(pde.Equation(None, rates), dt=0.1, check_stability=False)
with ws.options(eager=True):
    checkpoint = pde.Checkpoint("run.h5")
    simulation.resume({"u": np.arange(4.0)}, steps=STEPS, checkpoint=checkpoint, progress=True)
"""
    for steps, printed in [(3, ""), (5, "resuming from step 3\n")]:
        text = "\n" * steps + f"STEPS = {steps}" + script  # nor do line numbers matter
        assert run_script(tmp_path / f"{steps}.py", text, PYTHONHASHSEED=str(steps)) == printed


def test_an_unseeded_generator_goes_on_with_its_own_stream():
    simulation, initial = noisy(seed=None)
    simulation.run(initial, steps=7, **files())
    earlier = on_disk()
    expected = simulation.resume(steps=14, **files())
    for name, contents in earlier.items():
        with open(name, "wb") as file:
            file.write(contents)
    assert bits(resume(noisy, None, None, steps=14, **files())) == bits(expected)


@pytest.mark.parametrize("integrator", [pde.RK4(), pde.DormandPrince()], ids=str)
def test_a_record_may_ask_for_other_times_in_a_longer_run(eager, integrator):
    def timed(until):
        simulation, initial = oscillator()
        record = {"y": pde.Probes("y", times=np.linspace(0, until, 4))}
        options = {"dt": 0.1, "integrator": integrator, "record": record}
        return pde.Simulation(simulation.equation, **options), initial

    run(timed, 0.7, until=0.7, **files())
    assert bits(resume(timed, 1.1, until=1.1, **files())) == bits(run(timed, 1.1, until=1.1))


def test_resume_starts_only_from_a_given_state_and_defaults_to_the_first_end():
    simulation, initial = wave()
    with pytest.raises(FileNotFoundError, match=r"no checkpoint at run\.restart\.h5"):
        simulation.resume(until=1.05, **files())
    assert os.listdir() == []
    first = simulation.resume(initial, until=1.05, **files())
    finished = on_disk()
    assert bits(simulation.resume(**files())) == bits(first)
    assert on_disk() == finished
    with pytest.raises(pde.SetupError, match=r"at step 10 .* past this run's end at step 7"):
        simulation.resume(steps=7, **files())


def pond(*, grid=GRID, speed=1.0, dt=0.1, signal=pde.Ricker(0.02), every=1, integrator=None):  # noqa: B008
    equation = pde.Wave(grid, speed=speed + 0 * BUMP, sources=pde.PointSource((3, 4), signal))
    record = {"u": pde.Probes("u", (5, 5), every=every)}
    return pde.Simulation(equation, dt=dt, integrator=integrator, record=record)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dt": 0.05}, r"'dt' was 0.1 and is now 0.05\."),
        ({"speed": 1 + 1e-15 * (BUMP == 1)}, r"'speed' has other values\."),
        ({"grid": pde.Grid(SHAPE, spacing=1.0, order=4)}, "'grid.order' was 2 and is now 4"),
        (
            {"grid": pde.Grid(SHAPE, spacing=1.0, boundary={"y+": pde.Dirichlet(0.0)})},
            r"'grid.boundary.y\+' was Neumann and is now Dirichlet",
        ),
        ({"signal": pde.Ricker(0.01)}, "signal.frequency' was 0.02 and is now 0.01"),
        ({"signal": ws.sin}, r"signal' was Ricker and is now a function\."),
        ({"every": 2}, "'record.u.every' was 1 and is now 2"),
        ({"integrator": pde.RK4()}, r"'integrator' was Leapfrog and is now RK4\."),
    ],
)
def test_a_changed_set_up_is_named(eager, change, message):
    pond().run(steps=2, **files())
    finished = on_disk()
    with pytest.raises(pde.SetupError, match=message):
        pond(**change).resume(steps=4, **files())
    assert on_disk() == finished


def own(rates=lambda t, s: {"u": -s["u"]}, measure=lambda t, s: ws.sum(s["u"])):
    record = {"total": pde.Record(measure)}
    return pde.Simulation(pde.Equation(GRID, rates), dt=0.1, record=record, check_stability=False)


def test_changes_inside_a_users_functions_are_noticed(eager):
    scale, table, weight = [2.0], BUMP.copy(), ws.Variable(1.0)

    def rates(t, state):
        return {"u": -scale[0] * table * weight * state["u"] + ws.where(t > 50, 1.0, 0.0)}

    def respelled(time, fields):
        u = fields["u"]
        return {"u": -scale[0] * table * weight * u + ws.where(time > 50, 1.0, 0.0)}

    def differs_later(t, state):
        return {"u": -scale[0] * table * weight * state["u"] + ws.where(t > 60, 1.0, 0.0)}

    def assert_refused(simulation, message="the equation .*'rates'.* computes something else"):
        with pytest.raises(pde.SetupError, match=message):
            simulation.resume(steps=4, **files())

    own(rates).run({"u": BUMP}, steps=2, **files())
    assert_refused(own(differs_later))
    assert_refused(own(rates, lambda t, s: ws.max(s["u"])), "changed: the record 'total' computes")
    for values, place in ((scale, 0), (table, (3, 4))):
        values[place] *= 2
        assert_refused(own(rates))
        values[place] /= 2
    weight.assign(3.0)
    assert_refused(own(rates))
    weight.assign(1.0)
    with pytest.raises(pde.SetupError, match="initial state"):
        own(rates).resume({"u": 2 * BUMP}, steps=4, **files())
    assert own(respelled).resume({"u": BUMP}, steps=4, **files()).steps == 4


def test_a_changed_signal_function_is_noticed(eager):
    pond(signal=lambda t: ws.sin(0.1 * t)).run(steps=2, **files())
    with pytest.raises(pde.SetupError, match=r"sources\.u\.0\.signal"):
        pond(signal=lambda t: ws.sin(0.2 * t)).resume(steps=4, **files())


def test_a_gradient_is_never_cut_off_at_a_checkpoint(eager):
    def loss(rate, start):
        simulation = own(lambda t, s: {"u": -rate * s["u"]})
        return ws.sum(getattr(simulation, start)({"u": 1.0}, steps=3, **files()).state["u"])

    assert ws.grad(loss)(1.0, "run").item() == pytest.approx(-0.3 * np.exp(-0.3) * BUMP.size, 1e-5)
    with pytest.raises(GradientError, match="before the checkpoint"):
        ws.grad(loss)(1.0, "resume")


def test_frames_go_on_only_in_a_file_that_fits():
    run(wave, steps=28, **files("whole"))
    run(wave, steps=14, **files())
    for change in ({"every": 2}, {"every": 8}, {"fields": "u"}):
        with pytest.raises(pde.SetupError, match=r"has 4 frames of \['u', 'ut'\]"):
            resume(wave, steps=28, **files(**change))
    os.remove("run.h5")
    with pytest.raises(pde.SetupError, match=r"run\.h5 is missing"):
        resume(wave, steps=28, **files())
    for steps in (21, 28):
        resume(wave, steps=steps, **files() | {"output": pde.Snapshots("rest.h5", every=4)})
    assert list(frames("rest.h5").items()) == list(frames("whole.h5").items())[4:]


def test_max_frames_thins_a_longer_run_to_what_an_unbroken_one_writes(eager):
    run(noisy, steps=50, **files("whole", saves=50, max_frames=4))
    run(noisy, steps=14, **files(max_frames=4))
    assert list(frames("run.h5")) == pytest.approx([0, 0.4, 0.8, 1.2])
    resume(noisy, steps=50, **files(max_frames=4))
    assert frames("run.h5") == frames("whole.h5")
    assert list(frames("run.h5")) == pytest.approx([0, 2, 4])


def fuse(end):
    """Decay, until a time at which the rate stops being a number."""
    return own(lambda t, s: {"u": -ws.sqrt(end - t) * s["u"]}), {"u": BUMP}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_blow_up_keeps_the_last_good_checkpoint_and_the_finished_result(eager):
    run(fuse, 9.0, steps=10, **files())
    finished = on_disk()
    with pytest.raises(pde.BlowUpError, match="step 17") as raised:
        run(fuse, 1.62, steps=30, **files())
    assert "Step 14 is saved in run.restart.partial.h5" in raised.value.__notes__[-1]
    assert finished.items() <= on_disk().items()
    with pytest.raises(pde.BlowUpError):  # in the shorter last step, after every frame
        resume(fuse, 1.62, until=1.69, **files())
    assert finished.items() <= on_disk().items()
    assert bits(resume(fuse, 9.0, steps=12, **files())) == bits(run(fuse, 9.0, steps=12))
    good = resume(fuse, 1.62, steps=16, checkpoint=files()["checkpoint"])
    assert bits(good) == bits(run(fuse, 1.62, steps=16))


@pytest.fixture
def ctrl_c():
    """Python's own handler, which a background job does not get."""
    old = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, old)


@posix
@pytest.mark.parametrize(
    ("number", "leaves"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_leaves(monkeypatch, ctrl_c, number, leaves):
    expected, handler = run(wave, steps=28, **files("whole")), signal.getsignal(number)
    for frame, start in ((2, run), (4, resume)):
        at_frame(monkeypatch, frame, lambda: [signal.raise_signal(number) for _ in range(2)])
        with pytest.raises(leaves):
            start(wave, steps=28, **files(saves=1000))
        assert ws.load("run.restart.h5")["step"] == 4 * frame
        assert len(frames("run.h5")) == frame + 1
    assert signal.getsignal(number) == handler
    assert bits(resume(wave, **files())) == bits(expected)
    assert frames("run.h5") == frames("whole.h5")


@posix
def test_a_programs_own_handler_is_called_once_the_step_is_saved(monkeypatch):
    seen = []
    old = signal.signal(signal.SIGTERM, lambda *_: seen.append(ws.load("run.restart.h5")["step"]))
    try:
        at_frame(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGTERM))
        assert run(wave, steps=28, **files(saves=1000)).steps == 28
    finally:
        signal.signal(signal.SIGTERM, old)
    assert seen == [8]


@posix
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("case", [wave, noisy])
def test_kills_at_random_moments_lose_nothing(case, rng):
    def attempt(name="run"):
        simulation, initial = case()
        return simulation.resume(initial, steps=84, **files(name))

    expected, reference = bits(attempt("whole")), list(frames("whole.h5").items())
    began = time.perf_counter()
    attempt("timed")
    seconds = time.perf_counter() - began
    for _ in range(4):
        child = multiprocessing.get_context("fork").Process(target=attempt)
        child.start()
        child.join(rng.uniform(0.2, 0.7) * seconds)
        child.kill()
        child.join()
        assert child.exitcode in (0, -signal.SIGKILL)
        for name in {"run.h5", "run.partial.h5"} & set(os.listdir()):
            assert list((held := frames(name)).items()) == reference[: len(held)]
    assert bits(attempt()) == expected
    assert list(frames("run.h5").items()) == reference
    assert sorted(name for name in os.listdir() if "run" in name) == ["run.h5", "run.restart.h5"]


@pytest.mark.parametrize("shared", ["output", "checkpoint"])
def test_a_second_run_on_one_file_is_refused_and_harms_nothing(monkeypatch, shared):
    expected, errors = run(wave, steps=28, **files("whole")), []

    def intruder():
        with pytest.raises(StorageError, match="Another run is writing") as raised:
            run(noisy, steps=3, **files("other") | {shared: files()[shared]})
        errors.append(raised.value)

    thread = threading.Thread(target=intruder)
    at_frame(monkeypatch, 3, lambda: (thread.start(), thread.join()))
    run(wave, steps=28, **files())
    assert len(errors) == 1
    assert frames("run.h5") == frames("whole.h5")
    assert bits(resume(wave, **files())) == bits(expected)


@pytest.mark.parametrize("victim", [(os, "fsync"), (h5py.File, "flush")], ids=["sync", "frame"])
def test_a_disk_that_fills_is_a_clear_error_and_the_run_resumes(monkeypatch, victim):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "full")

    expected = run(wave, steps=28, **files("whole"))
    run(wave, steps=7, **files())
    finished = on_disk()["run.h5"]
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space left"):
        at_frame(patch, 4, lambda: patch.setattr(*victim, no_room))
        resume(wave, steps=28, **files())
    assert on_disk()["run.h5"] == finished
    assert ws.load("run.restart.h5")["step"] == 14
    assert bits(resume(wave, steps=28, **files())) == bits(expected)
    assert frames("run.h5") == frames("whole.h5")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda tree: {"weights": 1}, "other values than a simulation's checkpoint"),
        (lambda tree: tree | {"version": 99}, "version 99.*Upgrade"),
        (lambda tree: tree | {"step": -1}, "not a whole checkpoint"),
        (lambda tree: tree | {"carry": ws.zeros(3)}, "not a whole checkpoint"),
        (lambda tree: tree | {"records": {}}, "not a whole checkpoint"),
        (lambda tree: tree | {"setup": 3}, "not a whole checkpoint"),
        (None, "damaged or cut off"),
    ],
)
def test_a_bad_checkpoint_is_refused(edit, message):
    run(wave, steps=7, **files())
    if edit is None:
        os.truncate("run.restart.h5", os.path.getsize("run.restart.h5") // 2)
    else:
        ws.save("run.restart.h5", edit(ws.load("run.restart.h5")))
    before = on_disk()
    with pytest.raises(StorageError, match=message):
        resume(wave, steps=14, **files())
    assert on_disk() == before


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: run(wave, steps=1, checkpoint="x.h5"), "takes Checkpoint"),
        (lambda: pde.Checkpoint("x.h5", every=0), "whole number"),
        (lambda: resume(wave, steps=1, until=1.0, **files()), "not both"),
        (lambda: run(wave, steps=1, **files(units={"v": "m"})), "Unknown name in units 'v'"),
        (
            lambda: run(wave, steps=1, **files() | {"checkpoint": pde.Checkpoint("./run.h5")}),
            "both write",
        ),
        (
            lambda: ws.function(lambda: run(wave, steps=1, checkpoint=pde.Checkpoint("x.h5")))(),
            "cannot write a Checkpoint",
        ),
        (
            lambda: pde.Simulation(own().equation, integrator=pde.DormandPrince()).run(
                {"u": 1.0}, until=1.0, checkpoint=pde.Checkpoint("x.h5")
            ),
            "Pass dt",
        ),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(mistake, message):
    with pytest.raises(pde.SetupError, match=message):
        mistake()
    assert os.listdir() == []


@pytest.mark.parametrize(("seconds", "saves"), [(1e-9, [0, 4, 8, 12]), (1e9, [0, 12])])
def test_saving_by_the_clock(monkeypatch, seconds, saves):
    steps = []
    monkeypatch.setattr(checkpoints.Saved, "write", lambda saved, path: steps.append(saved.step))
    run(wave, steps=12, **files() | {"checkpoint": pde.Checkpoint("x.h5", seconds=seconds)})
    assert steps == saves


def test_rewriting_large_records_costs_in_proportion_to_the_run(monkeypatch, eager):
    rows = []
    monkeypatch.setattr(checkpoints, "_SMALL_RECORDS", 0)
    monkeypatch.setattr(checkpoints.Saved, "write", lambda saved, path: rows.append(saved.step))
    equation = pde.Equation(None, lambda t, s: {"y": 1.0})
    options = {"dt": 1.0, "integrator": pde.Euler(), "check_stability": False}
    simulation = pde.Simulation(equation, record={"y": pde.Probes("y")}, **options)
    simulation.run({"y": 0.0}, steps=600, checkpoint=pde.Checkpoint("x.h5", every=1))
    assert sum(rows) < 20 * 600
    assert max(np.diff(rows)) < 600 / 15


def test_a_terminal_sees_compiling_and_then_the_rate_and_time_left(monkeypatch):
    screen = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    monkeypatch.setattr(sys, "stderr", screen)
    run(wave, steps=28, progress=True, **files())
    first, *_, last = screen.getvalue().strip().split("\r")
    assert first.startswith("Compiling")
    assert all(part in last for part in ("100%", "28/28 steps", "steps/s", "00:00 left"))


@pytest.mark.parametrize(("pause", "lines"), [(60.0, 1), (0.0, 7)])
def test_a_log_gets_a_plain_line_now_and_then(monkeypatch, capsys, pause, lines):
    monkeypatch.setattr(progress, "_LOG_PAUSE", pause)
    run(wave, steps=28, progress=True, **files(saves=4))
    printed = capsys.readouterr().err
    assert "\r" not in printed
    assert printed.count("\n") == lines
    assert printed.count("left") == lines - 1
