"""Output without Linux's unnamed files, inode numbers or pipes that block."""

import os
import stat
import subprocess
import sys

import pytest

from pylinear.errors import PylinearError
from pylinear.formats.output import open_output


def write(path, inputs=()):
    with open_output(str(path), inputs=map(str, inputs), failure="") as file:
        file.write(b"new")


@pytest.fixture
def unnumbered(monkeypatch):
    """As Windows reports devices, pipes and the files of some network drives."""

    def without_numbers(function):
        def status(*arguments, **options):
            found = function(*arguments, **options)
            return os.stat_result((found.st_mode, 0, 0, *found[3:]))

        return status

    monkeypatch.setattr(os, "stat", without_numbers(os.stat))
    monkeypatch.setattr(os, "fstat", without_numbers(os.fstat))


def test_the_null_device_is_not_taken_for_standard_output(capfd, unnumbered):
    write(os.devnull)
    assert capfd.readouterr() == ("", "")


def test_unnumbered_files_are_told_apart_by_name(tmp_path, unnumbered):
    for name in ("in", "out"):
        (tmp_path / name).write_bytes(b"old")
    write(tmp_path / "out", inputs=[tmp_path / "in"])
    assert (tmp_path / "out").read_bytes() == b"new"
    with pytest.raises(PylinearError, match="also an input"):
        write(tmp_path / "in", inputs=[tmp_path / "in"])


@pytest.mark.parametrize("linkable", [True, False])
def test_a_file_has_no_name_until_it_is_whole(tmp_path, monkeypatch, linkable):
    if not linkable:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
        monkeypatch.setattr("tempfile._O_TMPFILE_WORKS", False)
    (out := tmp_path / "out").write_bytes(b"old")
    out.chmod(0o604)
    with open_output(str(out), inputs=[], failure="") as file:
        file.write(b"new")
        assert os.listdir(tmp_path) == ["out"]
    assert os.listdir(tmp_path) == ["out"]
    assert (out.read_bytes(), stat.S_IMODE(out.stat().st_mode)) == (b"new", 0o604)


def test_a_pipe_that_does_not_block_gets_everything():
    program = """if True:
        import os
        from pylinear.formats.output import open_output
        os.set_blocking(1, False)
        with open_output("-", inputs=[], failure="") as file:
            file.write(bytes(5_000_000))"""
    assert len(subprocess.check_output([sys.executable, "-c", program])) == 5_000_000
