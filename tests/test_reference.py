"""The reference lists exactly the public names, and `help()` has something to say of each."""

import functools
import inspect
import re
import types
from pathlib import Path

import pytest

import wavesim as ws
from wavesim import cli

REFERENCE = Path(__file__).parents[1] / "docs" / "reference.md"
_METHODS = (types.FunctionType, property, functools.cached_property, classmethod, staticmethod)


def with_submodules(title, module):
    yield title, module
    for name in module.__all__:
        if isinstance(item := getattr(module, name), types.ModuleType):
            yield from with_submodules(f"{title}.{name}", item)


MODULES = dict(with_submodules("ws", ws)) | {"wavesim.cli": cli}


def listed():
    """The names in the last column of each section's table, by its heading."""
    sections = re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", REFERENCE.read_text(), re.S | re.M)
    return {
        title: re.findall(r"`(.*?)`", " ".join(re.findall(r"\|([^|\n]*)\|$", text, re.M)))
        for title, text in sections
    }


def public(module):
    for name in module.__all__:
        item = getattr(module, name)
        yield from vars(item).items() if type(item) is types.SimpleNamespace else [(name, item)]


def test_the_reference_has_a_section_for_each_module():
    assert {"ws.solvers", "ws.mpi", "ws.nn.losses"} <= MODULES.keys()
    assert listed().keys() == MODULES.keys()


@pytest.mark.parametrize("title", MODULES)
def test_the_reference_lists_each_public_name_once_and_no_others(title):
    assert sorted(listed()[title]) == sorted(MODULES[title].__all__)


@pytest.mark.parametrize("title", MODULES)
def test_public_names_have_docstrings(title):
    assert MODULES[title].__doc__
    assert [n for n, item in public(MODULES[title]) if callable(item) and not item.__doc__] == []


@pytest.mark.parametrize("title", MODULES)
def test_public_methods_and_properties_have_docstrings(title):
    """An override may leave its docstring to the base class, where `help()` finds it."""
    assert [
        f"{name}.{member}"
        for name, item in public(MODULES[title])
        if isinstance(item, type) and item.__module__.startswith("wavesim")
        for member, value in inspect.getmembers_static(item)
        if not member.startswith("_") and isinstance(value, _METHODS)
        if not inspect.getdoc(getattr(item, member))
    ] == []
