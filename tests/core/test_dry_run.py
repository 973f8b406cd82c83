"""A block whose side effects are undone."""

import numpy as np
import pytest

import wavesim as ws


@pytest.mark.parametrize("run", [lambda f: f, ws.function], ids=["eager", "compiled"])
def test_it_gives_its_result_and_gradient_and_keeps_nothing(run):
    total = ws.Variable(1.0, dtype=ws.float64)
    add = ws.function(lambda x: total.assign_add(x).read())

    def tried(x):
        total.assign_add(1.0)
        with ws.dry_run():
            inside = add(x) * add(x)
        return inside + total

    value, slope = run(ws.value_and_grad(tried))(np.array(3.0))
    assert (value.item(), slope.item(), total.numpy()) == (5 * 8 + 2, 8 + 2 * 5, 2)


def test_it_is_undone_after_an_error_too():
    random = ws.random.default_rng(1)
    with pytest.raises(KeyError), ws.dry_run():
        raise KeyError(random.normal())
    assert random.normal().item() == ws.random.default_rng(1).normal().item()


def test_compiled_code_prints_nothing_from_it(capsys):
    @ws.function
    def loud(x):
        with ws.dry_run():
            print("inside", x)
        print("outside")
        return x

    loud(np.ones(2))
    assert capsys.readouterr().out == "outside\n"
