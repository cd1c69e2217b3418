import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_nothing_tells_users_to_install_by_name():
    """The name `pylinear` on PyPI belongs to another project."""
    for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("pylinear/**/*.py")):
        text = path.read_text()
        assert not re.search(
            r"pylinear\[|(pipx?|uv)[ \w-]* (install|add) ['\"]?pylinear\s", text
        ), path
