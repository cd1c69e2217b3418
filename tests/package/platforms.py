"""Build a wheel for another compiler or platform, on Debian for x86-64, and try it.

Usage: platforms.py manylinux | clang | musl | aarch64
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from zipfile import ZipFile

from check import build, install, run, smoke

DEBIAN_PACKAGES = {
    "clang": "clang",
    "musl-gcc": "musl-tools",
    "aarch64-linux-gnu-gcc": "gcc-aarch64-linux-gnu libc6-dev-arm64-cross",
    "qemu-aarch64": "qemu-user",
}
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def manylinux(folder):
    tools = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    run("auditwheel", "repair", "-w", "repaired", build(folder), folder=folder, **tools)
    (wheel,) = folder.glob("repaired/*manylinux*.whl")
    install(folder / "venv", wheel)
    return f"{wheel.name}: {smoke(folder / 'venv')}"


def clang(folder):
    wheel = build(folder, **compiler("clang"))
    require_avx2_modules(wheel, folder)
    install(venv := folder / "venv", wheel)
    where = "from pylinear._loops import rows; print(rows.__file__)"
    has_avx2 = " avx2 " in Path("/proc/cpuinfo").read_text()
    for avx2, variables in ((has_avx2, {}), (False, {"NPY_DISABLE_CPU_FEATURES": "X86_V3"})):
        loaded = run(venv / "bin/python", "-c", where, folder=venv, **variables)
        assert ("/avx2/" in loaded) == avx2, loaded
        line = smoke(venv, **variables)
    return line


def musl(folder):
    """Debian has no Python for musl, so this wheel is inspected and not run."""
    require_avx2_modules(build(folder, **compiler("musl-gcc")), folder)
    for module in folder.glob("unpacked/**/*.so"):
        relocations = run("readelf", "--relocs", module, folder=folder)
        assert "IRELATIV" not in relocations, f"musl's loader would refuse {module.name}"
    return "built, with AVX2 modules\n"


def aarch64(folder):
    qemu, variables = tool("qemu-aarch64"), compiler("aarch64-linux-gnu-gcc")
    root = unpack_debian_python("arm64", folder)
    wheel = build(
        folder,
        **variables,
        CPPFLAGS=f"-I{root}/usr/include/{PYTHON} -idirafter {root}/usr/include",
        SETUPTOOLS_EXT_SUFFIX=f".{sys.implementation.cache_tag}-aarch64-linux-gnu.so",
        _PYTHON_HOST_PLATFORM="linux-aarch64",
    )
    site, scripts = folder / "site", folder / "emulated/bin"
    tags = [f"--platform={name}_aarch64" for name in ("linux", "manylinux_2_28")]
    pip = [sys.executable, "-m", "pip", "install", "--no-compile", "--only-binary=:all:"]
    run(*pip, *tags, "--target", site, wheel, folder=folder)
    scripts.mkdir(parents=True)
    for name in ("python", "pylinear-train", "pylinear-predict"):
        script = "" if name == "python" else site / "bin" / name
        start = f"PYTHONPATH={site} exec {qemu} -L {root} {root}/usr/bin/{PYTHON} {script}"
        (scripts / name).write_text(f'#!/bin/sh\n{start} "$@"\n')
        (scripts / name).chmod(0o755)
    return smoke(scripts.parent)


def require_avx2_modules(wheel, folder):
    ZipFile(wheel).extractall(folder / "unpacked")
    loops = folder / "unpacked/pylinear/_loops"
    for place, expected in ((loops, False), (loops / "avx2", True)):
        code = run("objdump", "--disassemble", *place.glob("rows.*so"), folder=folder)
        assert ("%ymm" in code) == expected, place


def unpack_debian_python(architecture, folder):
    """From Debian unstable, by an apt whose state is all in `folder`, so nothing is installed."""
    query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = run("apt-get", *query, folder=folder).split()
    if not mirrors:
        sys.exit("this check needs Debian's package lists: run `apt-get update`")
    apt, root = folder / "apt", folder / "root"
    for name in ("lists/partial", "archives/partial"):
        (apt / name).mkdir(parents=True)
    (apt / "status").touch()
    (apt / "sources.list").write_text(f"deb {mirrors[0]} unstable main\n")
    settings = [
        f"-oAPT::Architecture={architecture}",
        f"-oAPT::Architectures={architecture}",
        f"-oDir::Etc::SourceList={apt}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State={apt}",
        f"-oDir::State::Status={apt}/status",
        f"-oDir::Cache={apt}",
    ]
    run("apt-get", *settings, "update", folder=folder)
    download = ["install", "--yes", "--download-only", "--no-install-recommends"]
    run("apt-get", *settings, *download, PYTHON, f"lib{PYTHON}-dev", "libstdc++6", folder=folder)
    for package in apt.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", package, root, folder=folder)
    (root / "lib").symlink_to("usr/lib")
    return root


def compiler(name):
    """Python's own flags are for the compiler and the CPU that built Python."""
    return {"CC": tool(name), "LDSHARED": f"{tool(name)} -shared", "CFLAGS": "-DNDEBUG"}


def tool(name):
    return shutil.which(name) or sys.exit(f"this check needs `apt install {DEBIAN_PACKAGES[name]}`")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (manylinux, clang, musl, aarch64)}
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            print(f"{name}: {checks[name](Path(scratch))}", end="")
