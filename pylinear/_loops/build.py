"""The build step for the loops; setuptools runs it, and the package never imports it."""

import os
from copy import copy
from pathlib import Path
from typing import Any

from setuptools.command.build_ext import build_ext  # type: ignore[import-untyped, unused-ignore]
from setuptools.errors import CCompilerError, ExecError, PlatformError

# Python's own flags (often -O2, always wrapping signed integers) leave most loops unvectorised.
# Nothing here relies on signed overflow, floating-point traps or errno, so no result changes.
GCC_STYLE_FLAGS = ["-O3", "-g0", "-fno-wrapv", "-fno-trapping-math", "-fno-math-errno"]

NO_COMPILER = (
    "pylinear could not compile its loops. It needs a C compiler and Python's headers: "
    "`apt install build-essential python3-dev` on Debian, `xcode-select --install` on macOS, "
    "or the Microsoft C++ Build Tools on Windows. The compiler step said: {}"
)

AVX2_PROBE = """
#ifndef PYLINEAR_NEEDS_AVX2_MODULES
#error "This is only a probe: the target needs no separate modules for AVX2."
#endif
"""


class BuildLoops(build_ext):  # type: ignore[misc, unused-ignore]
    extensions: list[Any]

    def build_extensions(self) -> None:
        self.parallel = os.process_cpu_count()
        # The loops already run without the GIL, and write to no state of their modules.
        self.cython_directives = {"freethreading_compatible": True}
        if self.compiler.compiler_type != "msvc":
            for extension in self.extensions:
                extension.extra_compile_args = [*GCC_STYLE_FLAGS, *extension.extra_compile_args]
        try:
            super().build_extensions()
            # In a checkout, the AVX2 modules would go on hiding loops that were rebuilt.
            if not self.editable_mode and self._needs_avx2_modules():
                self._build_avx2_modules()
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            raise PlatformError(NO_COMPILER.format(error)) from error

    def _needs_avx2_modules(self) -> bool:
        """Ask the compiler, which alone knows its target, how it reads the C in cpu.pxd."""
        macros = Path(__file__).with_name("cpu.pxd").read_text().split('"""')[1]
        probe = Path(self.build_temp, "probe.c")
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.write_text(macros + AVX2_PROBE)
        try:
            self.compiler.compile([str(probe)], output_dir=self.build_temp)
        except CCompilerError:
            return False
        return True

    def _build_avx2_modules(self) -> None:
        """Compile each module that has a dispatched function again, into `_loops/avx2`.

        musl, macOS and Windows lack the loader's help that GCC's function clones rely on.
        """
        flag = "/arch:AVX2" if self.compiler.compiler_type == "msvc" else "-mavx2"
        baseline, self.extensions = self.extensions, []
        for extension in baseline:
            if b"PYLINEAR_DISPATCHED void" in Path(extension.sources[0]).read_bytes():
                twin = copy(extension)
                twin.name = extension.name.replace("._loops.", "._loops.avx2.")
                twin.extra_compile_args = [*extension.extra_compile_args, flag]
                self.extensions.append(twin)
        super().build_extensions()
        self.extensions = baseline
