"""The build step for the loops; setuptools runs it, and the package never imports it."""

import os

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


class BuildLoops(build_ext):  # type: ignore[misc, unused-ignore]
    def build_extensions(self) -> None:
        self.parallel = os.process_cpu_count()
        if self.compiler.compiler_type != "msvc":
            for extension in self.extensions:
                extension.extra_compile_args = [*GCC_STYLE_FLAGS, *extension.extra_compile_args]
        try:
            super().build_extensions()
        except (CCompilerError, ExecError, PlatformError, OSError) as error:
            raise PlatformError(NO_COMPILER.format(error)) from error
