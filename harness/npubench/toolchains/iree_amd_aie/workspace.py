"""A scratch folder in which tools run, with a record of all that was run and said."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from npubench.status import Status
from npubench.toolchains.interface import CompileError

SOURCE, LOG = "input.mlir", "compile.log"

_MOST_LOG_BYTES = 16 * 2**20  # of one command
_MOST_CAUSE = 300


@dataclass
class Workspace:
    """Commands name its files by relative paths, so they can be run again in any copy of it."""

    folder: Path
    timeout_s: float  # for one command
    inputs: dict[str, str] = field(default_factory=dict)
    seconds: float = 0
    commands: list[str] = field(default_factory=list)
    log: str = ""

    def run(self, tool: Path, *arguments: str) -> str:
        """Gives standard output and error together."""
        command = [str(tool), *arguments]
        self.commands.append(shlex.join(command))
        start = time.perf_counter()
        with TemporaryFile() as file:
            status, problem = self._wait(command, file.fileno())
            file.seek(0)
            output = file.read(_MOST_LOG_BYTES).decode(errors="replace")
        self.seconds += time.perf_counter() - start
        self.log += f"$ {shlex.join(command)}\n{output}\n"
        if status == Status.OK:
            return output
        raise CompileError(f"{tool.name} {problem}{_cause(output)}", self.files, status)

    def write(self, name: str, text: str) -> None:
        self.inputs[name] = text
        (self.folder / name).write_text(text, "utf-8")

    def read(self, name: str) -> str:
        try:
            return (self.folder / name).read_text("utf-8", errors="replace")
        except OSError:
            raise CompileError(f"the compiler wrote no {name}", self.files) from None

    @property
    def files(self) -> dict[str, str]:
        script = "\n".join(["set -e", 'cd "$(dirname "$0")"', *self.commands, ""])
        return {**self.inputs, "commands.sh": script, LOG: self.log}

    def _wait(self, command: list[str], output: int) -> tuple[Status, str]:
        try:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except OSError as error:
            return Status.ERROR, f"cannot be started: {error.strerror}"
        try:
            code = process.wait(self.timeout_s)
        except subprocess.TimeoutExpired:
            return Status.TIMEOUT, f"was stopped after {self.timeout_s:g} s (--compile-timeout)"
        finally:
            if process.returncode is None:  # the whole group, since it starts Peano
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        if code < 0:
            return Status.ERROR, f"crashed with signal {-code} ({signal.strsignal(-code)})"
        return (Status.ERROR, f"failed with status {code}") if code else (Status.OK, "")


@contextmanager
def workspace(mlir: str, timeout_s: float) -> Iterator[Workspace]:
    with TemporaryDirectory(prefix="npubench-", ignore_cleanup_errors=True) as name:
        space = Workspace(Path(name), timeout_s)
        space.write(SOURCE, mlir)
        yield space


def _cause(output: str) -> str:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = (
        line
        for line in lines
        if any(word in line.lower() for word in ("error:", "assertion", "unknown command line"))
    )
    cause = next(telling, lines[-1] if lines else "")
    return f": {cause[:_MOST_CAUSE]}" if cause else ""
