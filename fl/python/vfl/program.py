"""Running the C program, which does all the work."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

PROGRAM = Path(os.environ.get("VFL_PROGRAM") or Path(__file__).parent / "bin" / "vfl")
BAD_INPUT, NOT_CONVERGED = 2, 3


def environment() -> dict[str, str]:
    """The program reads Parquet and the like with the libraries of this Python."""
    return {"VFL_PYTHON": sys.executable, **os.environ}


class Error(RuntimeError):
    """A job failed. The message is the program's, and `log` is all that it printed."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class InputError(Error, ValueError):
    """The job or the data is at fault, or a privacy guard refused it."""


def call(
    arguments: Sequence[str], names: Mapping[int, str], quiet: bool = False
) -> tuple[int, str]:
    """Give the exit status and the log. `names` says what to call the files passed by number."""
    lines = []
    with subprocess.Popen(
        [str(PROGRAM), *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment(),
        pass_fds=list(names),
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                for number in sorted(names, reverse=True):
                    line = line.replace(f"/dev/fd/{number}", names[number])
                lines.append(line)
                if not quiet:
                    print(line, end="", file=sys.stderr, flush=True)
        except BaseException:
            process.terminate()  # it tells its partners, and leaves a checkpoint
            process.communicate()
            raise
    log = "".join(lines)
    if process.returncode in (0, NOT_CONVERGED):
        return process.returncode, log
    causes = [line.strip() for line in lines if ": error: " in line]
    kind = InputError if process.returncode == BAD_INPUT else Error
    raise kind(causes[0] if causes else f"vfl ended with status {process.returncode}", log)
