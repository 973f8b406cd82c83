"""Each page's Python blocks run, from top to bottom, in a process of their own."""

import ast
import re
import textwrap
from pathlib import Path

import pytest
from support import run_script

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^[ \t]*(```+|~~~+) *(\S*)[^\n]*\n(.*?)^[ \t]*\1", re.S | re.M)


def examples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_script(tmp_path / "page.py", examples(page) + "\nprint('end')").endswith("end\n")


def is_python(language, text):
    if language:
        return language.lower().startswith(("py", "ipy"))
    try:
        ast.parse(textwrap.dedent(text))
    except SyntaxError:
        return ">>>" in text
    return True


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_is_left_out(page):
    """An example that is indented, unlabelled or labelled in another way would never run."""
    blocks = FENCED.findall(page.read_text())
    found = [text for _, language, text in blocks if is_python(language, text)]
    assert "\n".join(found) == examples(page)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link inside the repository."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text()))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    assert [
        (target.name, anchor)
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}
