"""A job whose data may be frames. They reach the program as CSV in memory, never on a disk."""

import json
import math
import os
from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from .frames import ArrowTable, as_pandas, as_table, is_among, write_table
from .program import InputError, call

Data: TypeAlias = pd.DataFrame | ArrowTable | str | os.PathLike[str]
Party: TypeAlias = Data | Mapping[str, Any]
FILES = ("data", "validation")
ROLES = ("label", "weight", "exposure", "offset", "group", "date", "incumbent")
LONGEST_NAME = 249  # bytes, of a file in memory


def section(party: Party | None) -> dict[str, Any]:
    """A party's section of the job, in which any table is a pandas frame."""
    if party is None:
        return {}
    keys = party if isinstance(party, Mapping) else {"data": party}
    return {key: as_pandas(value) if key in FILES else value for key, value in keys.items()}


def listed(names: Any) -> list[Any]:
    """A list of one may be given as its one value."""
    if names is None:
        return []
    return [names] if pd.api.types.is_scalar(names) else list(names)


def id_columns(party: Mapping[str, Any]) -> list[str]:
    return listed(party.get("id")) or ["id"]


def key_columns(party: Mapping[str, Any]) -> list[str]:
    """The columns of `match`, which may be given as its one entry."""
    keys = party.get("match")
    entries = [keys] if isinstance(keys, Mapping) else listed(keys)
    return [key["column"] for key in entries if isinstance(key, Mapping) and "column" in key]


def categories(frame: pd.DataFrame, party: Mapping[str, Any]) -> list[str]:
    """The frame's features that are of the type `category`."""
    roles = [*id_columns(party), *key_columns(party), *(party.get(role) for role in ROLES)]
    return [str(name) for name in frame.select_dtypes("category") if not is_among(name, roles)]


def plain(value: Any, key: str) -> Any:
    """The value of a job key in JSON's types, which lack paths, dates and those of numpy."""
    if isinstance(value, Mapping):
        prefix = f"{key}." if key else ""
        return {str(name): plain(item, f"{prefix}{name}") for name, item in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.datetime64):
        return str(value.astype("datetime64[D]"))
    if hasattr(value, "strftime") and pd.api.types.is_scalar(value) and value is not pd.NaT:
        return value.strftime("%Y-%m-%d")
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range | Set):
        return [plain(item, f"{key}[{k}]") for k, item in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        advice = ". Leave it out: the first and last bins are open" if ".bins" in key else ""
        raise InputError(f"{key} is {value}, but a number must be finite{advice}")
    if not isinstance(value, str | int | float | None):
        raise InputError(f"{key} is a {type(value).__name__}, which a job cannot hold")
    return value


class Files(ExitStack):
    """Files in memory, by their numbers, with the names that messages should give them."""

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[int, str] = {}

    def add(self, name: str, content: pd.DataFrame | str) -> str:
        """The program's messages and records call the file by its `name`."""
        number = os.memfd_create(name.encode("ascii", "replace")[:LONGEST_NAME].decode())
        self.callback(os.close, number)
        with open(number, "w", encoding="utf-8", newline="", closefd=False) as file:
            if isinstance(content, str):
                file.write(content)
            else:
                write_table(file, content, name)
        self.names[number] = name
        return f"/dev/fd/{number}"

    def party(self, keys: Mapping[str, Any], name: str) -> dict[str, Any]:
        """A party's section of the job, with paths in place of its frames."""
        keys = dict(keys)
        only_frames = all(isinstance(keys.get(key), pd.DataFrame | None) for key in FILES)
        for key in FILES:
            given, title = keys.get(key), f"the {key} frame of {name}"
            if isinstance(given, str | os.PathLike | None):
                continue
            if not isinstance(given, pd.DataFrame):
                kind = f"{type(given).__module__}.{type(given).__name__}"
                raise InputError(
                    f"the {key} of {name} is a {kind}: give a path, or a table of pandas, polars "
                    "or Arrow"
                )
            identifying = [*id_columns(keys), *key_columns(keys), *listed(keys.get("group"))]
            frame = as_table(given, identifying, title)
            if only_frames:
                keys |= {"decimal": ".", "separator": ",", "header_line": 1, "charset": None}
                keys |= {"quotes": "standard", "format": "table"}
            if key == "data" and (found := categories(frame, keys)):
                keys["categorical"] = [*listed(keys.get("categorical")), *found]
            keys[key] = self.add(title, frame)
        return keys


def host_name(host: Mapping[str, Any], position: int) -> str:
    """Hosts without a name are "host", "host2", "host3" and so on."""
    return str(host.get("name") or ("host" if position == 0 else f"host{position + 1}"))


def run(
    command: str, job: Mapping[str, Any], options: Sequence[str], quiet: bool
) -> tuple[int, str]:
    """A key with a dot in it is set as --set does."""
    with Files() as files:
        whole = {key: value for key, value in job.items() if "." not in key}
        whole["guest"] = files.party({"label": "y", **job["guest"]}, "the guest")
        whole["hosts"] = [
            files.party(host, host_name(host, k)) for k, host in enumerate(job["hosts"])
        ]
        settings = [
            f"--set={key}={json.dumps(plain(value, key))}"
            for key, value in job.items()
            if "." in key
        ]
        path = files.add("the job", json.dumps(plain(whole, "")))
        return call([command, path, *settings, *options], files.names, quiet)
