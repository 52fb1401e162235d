"""The examples in the docs run, and their links resolve."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from earmark.demo import write_demo

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
EXAMPLE_PATTERN = re.compile(r"^```(python|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_page(page):
    return page.read_text(encoding="utf-8")


def build_example_script(page):
    """Return one program that runs a page's examples in order, so that they share state."""
    steps = ["import subprocess"]
    for language, code in EXAMPLE_PATTERN.findall(read_page(page)):
        commands = re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE)
        calls = [f"subprocess.run({command!r}, shell=True, check=True)" for command in commands]
        steps += [code] if language == "python" else calls
    return "\n".join(steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE_PATTERN.search(read_page(page))],
    ids=lambda page: page.name,
)
def test_docs_examples_run_on_the_demo_files(page, tmp_path):
    write_demo(tmp_path)
    (tmp_path / "examples.py").write_text(build_example_script(page), encoding="utf-8")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run = subprocess.run(
        [sys.executable, "examples.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_docs_links_resolve_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", read_page(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", read_page(linked).lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_api_reference_matches_the_docstrings():
    generator = runpy.run_path(ROOT / "docs/generate_api.py")
    assert read_page(ROOT / "docs/api.md") == generator["generate_reference"]()
