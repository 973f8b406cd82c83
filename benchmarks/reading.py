"""Time `read_table` against `pandas.read_csv`, which is told each file's format."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import wavesim as ws


def best_time(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        began = time.process_time()
        job()
        times.append(time.process_time() - began)
    return min(times)


def every_column(path: Path) -> object:
    return dict(ws.read_table(path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"t": np.arange(rows) / 8, **{n: rng.normal(size=rows) for n in "xyz"}})
    stamps = pd.date_range("2024-03-05", periods=rows, freq="s")
    files: dict[str, tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]] = {
        "plain": (plain, {}, {}),
        "decimal commas": (plain, {"sep": ";", "decimal": ","}, {}),
        "gaps": (plain.assign(z=plain["z"].where(plain["x"] < 1)), {}, {}),
        "timestamps": (plain.assign(t=stamps), {}, {"parse_dates": ["t"]}),
    }
    print(f"{'file':16}{'wavesim (s)':>12}{'pandas (s)':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, (frame, form, reading) in files.items():
            frame.round(dict.fromkeys("xyz", 8)).to_csv(path, index=False, **form)
            ours = best_time(partial(every_column, path))
            theirs = best_time(partial(pd.read_csv, path, **form, **reading))
            print(f"{name:16}{ours:12.2f}{theirs:12.2f}{ours / theirs:8.2f}")


if __name__ == "__main__":
    main()
