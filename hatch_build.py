"""Compiles the hook client for a wheel. Without a working compiler, the Python client serves."""

import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SOURCE = "src/gateseal/adapters/service/client.c"
PROGRAM = "gateseal/adapters/service/gateseal-hook"
FLAGS = ("-std=c11", "-O2", "-fstack-protector-strong", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2")


class CompileClient(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        program = (
            Path(self.root, "src", PROGRAM) if is_editable else Path(self._scratch.name, "out")
        )
        program.unlink(missing_ok=True)
        compiler = shlex.split(os.environ.get("CC") or "cc")
        try:
            subprocess.run([*compiler, *FLAGS, "-o", program, SOURCE], cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"Hooks will use the slower Python client: {error}")
            return
        if not is_editable:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(program)] = PROGRAM
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
