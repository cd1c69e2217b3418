import os
import stat
import subprocess
import sys

import pytest

from pylinear.errors import PylinearError
from pylinear.formats.output import open_output

pytestmark = pytest.mark.skipif(os.name != "posix", reason="links, modes and devices")


def write(path, data=b"new", inputs=()):
    with open_output(str(path), inputs=map(str, inputs), failure="can't write") as file:
        file.write(data)


def write_in_a_process(path, inputs=(), **streams):
    program = (
        "from pylinear.formats.output import open_output\n"
        f"with open_output({path!r}, inputs={inputs!r}, failure='') as file: file.write(b'new')"
    )
    return subprocess.run([sys.executable, "-c", program], stderr=subprocess.PIPE, **streams)


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def test_each_of_two_writers_replaces_the_file_whole(old):
    with open_output(str(old), inputs=[], failure="") as file:
        file.write(b"slow")
        assert old.read_bytes() == b"old"
        write(old)
        assert old.read_bytes() == b"new"
    assert old.read_bytes() == b"slow"
    assert os.listdir(old.parent) == ["out"]


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, FileNotFoundError])
def test_a_failing_body_leaves_the_old_file_and_keeps_its_error(old, error):
    with pytest.raises(error), open_output(str(old), inputs=[], failure="") as file:
        file.write(b"half")
        raise error
    assert old.read_bytes() == b"old"
    assert os.listdir(old.parent) == ["out"]


def test_permissions_come_from_the_old_file_or_the_umask(old):
    old.chmod(0o604)
    umask = os.umask(0o027)
    try:
        write(old)
        write(old.parent / "fresh")
    finally:
        os.umask(umask)
    assert stat.S_IMODE(old.stat().st_mode) == 0o604
    assert stat.S_IMODE((old.parent / "fresh").stat().st_mode) == 0o640


@pytest.mark.parametrize("target", ["out", "absent"])
def test_a_symlink_is_written_through(old, target):
    (link := old.parent / "link").symlink_to(target)
    write(link)
    assert link.is_symlink()
    assert (old.parent / target).read_bytes() == b"new"


def test_the_longest_name(tmp_path):
    write(path := tmp_path / ("x" * os.pathconf(tmp_path, "PC_NAME_MAX")))
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize("name", ["absent/out", "out/inside", ".", "absent/", "x" * 5000])
def test_a_bad_path_is_reported_on_entry(old, name):
    output = open_output(f"{old.parent}/{name}", inputs=[], failure="can't write")
    with pytest.raises(PylinearError, match=f"^can't write {old.parent}/{name}: "):
        output.__enter__()
    assert os.listdir(old.parent) == ["out"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_not_overwritten(old, link):
    link(old, alias := old.parent / "alias")
    with pytest.raises(PylinearError, match="also an input"):
        write(alias, inputs=[old.parent / "absent", old])


def test_redirected_standard_input_is_not_overwritten(old):
    with old.open() as stdin:
        assert b"also an input" in write_in_a_process(str(old), ["-"], stdin=stdin).stderr
    assert old.read_bytes() == b"old"


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_is_appended_to(old, name):
    with old.open("a") as stdout:
        write_in_a_process(name, stdout=stdout)
    assert old.read_bytes() == b"oldnew"


def test_a_fifo_is_written_in_place_until_its_reader_leaves(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(BrokenPipeError), open_output(str(pipe), inputs=[], failure="") as file:
        file.write(b"new")
        assert os.read(reader, 10) == b"new"
        os.close(reader)
        file.write(b"more")
    assert pipe.is_fifo()


def test_a_failed_write_is_reported_and_leaves_the_old_file(old):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(PylinearError, match=f"^can't write {old}: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            write(old, bytes(1000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert old.read_bytes() == b"old"
    assert os.listdir(old.parent) == ["out"]
