"""Each page's Python blocks run, from top to bottom, in a process of their own."""

import re
import types
from pathlib import Path

import pytest
from support import run_script

import wavesim as ws

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_script(tmp_path / "page.py", examples(page) + "\nprint('end')").endswith("end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_public_names_have_docstrings():
    members = [getattr(ws, name) for name in ws.__all__]
    modules = [ws, *(item for item in members if isinstance(item, types.ModuleType))]
    assert {ws.solvers, ws.nn, ws.plot, ws.inversion} <= set(modules)
    named = [(name, getattr(module, name)) for module in modules for name in module.__all__]
    assert [name for name, item in named if callable(item) and not item.__doc__] == []
