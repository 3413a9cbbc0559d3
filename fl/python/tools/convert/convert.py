"""Write a Parquet, Arrow, xlsx, SAS, Stata or SPSS file as the CSV that vfl reads.

The program runs this (core/table/converter.c). Standard input has a `Request` as JSON, and the file
is open as descriptor 3. Standard output gets a `Description` as one line of JSON, and then the CSV.
After a failure, the exit status gives its kind, and the last line of standard error its cause.
"""

import importlib.util
import json
import os
import resource
import shlex
import sys
import sysconfig
from pathlib import Path

from conversion import DAMAGED, NO_LIBRARY, OVER_LIMIT, Refusal, Request

# For each format, the module here that reads it, and the library that does the work.
READERS = {
    **dict.fromkeys(["parquet", "arrow", "arrow_stream"], ("from_arrow", "pyarrow")),
    **dict.fromkeys(["sas7bdat", "xport", "dta", "sav"], ("from_readstat", "pyreadstat")),
    "xlsx": ("from_workbook", "openpyxl"),
}
BASE_MEMORY = 1 << 30  # for Python, its libraries, and one batch of rows


class WithoutPandas:
    """pyarrow imports pandas if it is there. That takes longer than reading most files."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError("pandas is not used here", name=fullname)


def install_command(arguments: list[str], packages: Path) -> str:
    """pip may not add to a Python that the system manages, so then it fills vfl's own folder."""
    pip = [sys.executable, "-m", "pip", "install"]
    marker = Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED")
    if sys.prefix != sys.base_prefix or not marker.exists():
        return shlex.join([*pip, *arguments])
    command = shlex.join([*pip, "--target", str(packages), *arguments])
    if not os.access(packages.parent, os.W_OK):
        command = f"sudo {command}"
    if importlib.util.find_spec("pip") is None:
        command = f"sudo apt-get install python3-pip && {command}"
    return command


def bound_memory(limit: int) -> None:
    """A library may unpack a part of the file whole, before the program can count its bytes."""
    bound = BASE_MEMORY + 4 * limit
    present, ceiling = resource.getrlimit(resource.RLIMIT_DATA)
    if present == resource.RLIM_INFINITY or bound < present:
        resource.setrlimit(resource.RLIMIT_DATA, (bound, ceiling))
    # Pools of threads and of memory would reserve much of that, for no gain here.
    os.environ.update(
        OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", ARROW_DEFAULT_MEMORY_POOL="system"
    )


def convert(request: Request) -> None:
    module, library = READERS[request.format]
    packages = Path(request.folder, "python")
    sys.path.append(str(packages))
    sys.meta_path.insert(0, WithoutPandas())
    bound_memory(request.limit)
    if importlib.util.find_spec(library) is None:
        command = install_command([library], packages)
        raise Refusal(f"reading it needs {library}. Add it with: {command}", NO_LIBRARY)
    try:
        reader = importlib.import_module(module)
    except ImportError as error:
        command = install_command(["--upgrade", "--force-reinstall", library], packages)
        raise Refusal(
            f"{library} does not load ({str(error)[:200]}). Repair it with: {command}", NO_LIBRARY
        ) from None
    with open(sys.stdout.fileno(), "wb", closefd=False) as out:
        reader.convert(request, out)


def main() -> int:
    try:
        convert(Request(**json.loads(sys.stdin.buffer.read().decode(errors="replace"))))
        return 0
    except Refusal as refusal:
        cause, status = str(refusal), refusal.status
    except MemoryError:
        cause, status = "", OVER_LIMIT
    except Exception as error:  # each library has many kinds for a damaged file
        cause, status = (str(error) or type(error).__name__)[:300], DAMAGED
    line = "".join(letter if letter.isprintable() else " " for letter in cause).strip()
    sys.stderr.buffer.write(b"\n" + line.encode()[:900] + b"\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
