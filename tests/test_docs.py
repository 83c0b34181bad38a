"""The manual and the examples run as they stand, and their links and names are real."""

import doctest
import re
import runpy
import sys
from importlib import import_module, metadata

import pytest

from quantal import agents, envs, inverse
from quantal.envs import catalogue
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
SOURCES = sorted(path for layer in ("envs", "agents", "inverse") for path in (ROOT / layer).rglob("*.py"))
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def each(name, paths):
    return pytest.mark.parametrize(name, paths, ids=lambda path: path.relative_to(ROOT).as_posix())


def text_of(page):
    return page.read_text("utf-8")


def prose(page):
    return FENCE.sub("", text_of(page))


def anchors(page):
    """GitHub's name for each heading."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    """Files that a snippet writes, and games that it registers, stay with it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "_registered", {})


@each("page", [page for page in PAGES if "```python" in text_of(page)])
def test_a_pages_snippets_run_from_top_to_bottom(page):
    text, scope = text_of(page), {"__name__": "__main__"}
    for block in FENCE.finditer(text):
        if block[1] == "python":
            assert not re.search(r"quantal[\w.]*\._|import _", block[2]), "the manual needs no private import"
            above = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback gives the page's lines
            exec(compile(above + block[2], str(page), "exec"), scope)


@each("source", [path for path in SOURCES if ">>>" in text_of(path)])
def test_docstring_examples_print_what_they_show(source):
    module = import_module(".".join(("quantal", *source.relative_to(ROOT).with_suffix("").parts)))
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


@each("example", EXAMPLES)
def test_an_example_runs_at_its_small_size(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example), "--quick"])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out


@each("page", [*PAGES, ROOT / "CHANGELOG.md"])
def test_links_and_paths_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
    named = re.findall(
        r"[` ]((?:envs|agents|inverse|cli|tests|examples|benchmarks)/[\w/.]*\w/?)`", prose(page)
    )
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page_and_the_index_every_example():
    readme, index = text_of(PAGES[0]), text_of(ROOT / "docs" / "examples.md")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    assert [example.name for example in EXAMPLES if f"/{example.name})" not in index] == []


@pytest.mark.parametrize("package", [envs, agents, inverse])
def test_the_api_page_names_every_public_name_and_no_other(package):
    section = text_of(ROOT / "docs" / "api.md").split(f"## `{package.__name__}`\n")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \|", section.split("\n### ")[0], re.MULTILINE)
    assert sorted(re.findall(r"`(\w+)[^`]*`", " ".join(cells))) == sorted(package.__all__)


def test_the_changelog_and_the_citation_are_for_this_version():
    version = metadata.version("quantal")
    assert f"\n## {version}" in text_of(ROOT / "CHANGELOG.md")
    assert f"\nversion: {version}\n" in text_of(ROOT / "CITATION.cff")
