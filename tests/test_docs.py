"""Runs the manual's `sh`, `make` and `python` blocks, each page from top to bottom.

A comment that starts with `# ->` shows output, with `...` for whatever varies.
"""

import re
from pathlib import Path

import pytest

from pylinear.cli import group

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(sh|make|python)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_examples_run_and_print_what_they_show(page, shell):
    for language, code in blocks(page):
        name = {"sh": "example.sh", "make": "Makefile", "python": "example.py"}[language]
        Path(name).write_text(code)
        output = shell(
            {"sh": "source example.sh", "make": "make -j2"}.get(language, f"python {name}")
        ).stdout
        for shown in re.findall(r"# -> (.*)", code):
            assert re.search(".*".join(map(re.escape, shown.split("..."))), output), output


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^):#]*)(?:#(.*?))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert anchor in anchors, f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text(), re.M)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_reference_has_every_option():
    reference = (ROOT / "docs/commands.md").read_text()
    for command in group.command.commands.values():
        for name in (name for option in command.params for name in option.opts if name[0] == "-"):
            assert re.search(rf"[` ]{name}[` ]", reference), name
