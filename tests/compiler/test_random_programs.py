"""Seeded random programs: compiled equals eager, in values and in gradients."""

import os

import pytest
from random_nestings import SEEDS, random_nesting
from random_programs import random_program
from support import assert_close

import wavesim as ws
from wavesim.cpu import launches, printer


@pytest.mark.parametrize("seed", range(int(os.environ.get("WAVESIM_RANDOM_PROGRAMS", 24))))
def test_compiled_equals_eager(seed, monkeypatch):
    monkeypatch.setattr(launches, "_SLAB", 1)  # So that even small fields are cut into slabs.
    for trait in ("has_slow_shifts", "has_slow_masks"):  # Each way, on any processor.
        monkeypatch.setattr(printer, trait, lambda: seed % 4 > 1)
    loss, arguments = random_program(seed)
    both = ws.value_and_grad(loss, (0, 1, 2), has_aux=True)
    with ws.options(eager=True):
        expected = both(*arguments)
    compiled = ws.function(both)
    with ws.options(threads=1):
        alone = compiled(*arguments)
    assert_close(alone, expected, 1e-9)
    state = sum(field.nbytes + 1000 for field in arguments[0])
    with ws.options(threads=3, memory=16 * state):
        assert_close(compiled(*arguments), alone, 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_nested_control_flow_equals_eager(seed):
    both, arguments = random_nesting(seed)
    with ws.options(eager=True):
        expected = both(*arguments)
    assert_close(ws.function(both)(*arguments), expected, 1e-9)
