"""A job whose data may be frames. They reach the program as CSV in memory, never on a disk."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, TypeAlias

import pandas as pd

from .program import call

Data: TypeAlias = pd.DataFrame | str | os.PathLike[str]
Party: TypeAlias = Data | Mapping[str, Any]
FILES = ("data", "validation")


def section(party: Party | None) -> dict[str, Any]:
    if party is None:
        return {}
    return dict(party) if isinstance(party, Mapping) else {"data": party}


def listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def as_table(frame: pd.DataFrame, ids: list[str]) -> pd.DataFrame:
    """Ids may be in the index. Whole ids that pandas holds as floats lose their ".0"."""
    wanted = [name for name in frame.index.names if name in ids and name not in frame.columns]
    frame = frame.reset_index(level=wanted) if wanted else frame.copy(deep=False)
    for name in ids:
        if name in frame and frame[name].dtype.kind == "f" and (frame[name] % 1 == 0).all():
            frame[name] = frame[name].astype("int64")
    return frame


def plain(value: Any) -> Any:
    """What JSON lacks: paths, dates, and the numbers and arrays of numpy and pandas."""
    if hasattr(value, "strftime"):
        return value.strftime("%Y-%m-%d")
    return value.tolist() if hasattr(value, "tolist") else os.fspath(value)


class Files(ExitStack):
    """Files in memory, by their numbers, with the names that messages should give them."""

    def __init__(self) -> None:
        super().__init__()
        self.names: dict[int, str] = {}

    def add(self, name: str, content: pd.DataFrame | str) -> str:
        number = os.memfd_create("vfl")
        self.callback(os.close, number)
        with open(number, "w", encoding="utf-8", newline="", closefd=False) as file:
            if isinstance(content, str):
                file.write(content)
            else:
                content.to_csv(file, index=False)
        self.names[number] = name
        return f"/dev/fd/{number}"

    def party(self, keys: Mapping[str, Any], name: str) -> dict[str, Any]:
        keys = dict(keys)
        ids = listed(keys.get("id", "id"))
        for key in FILES:
            if not isinstance(keys.get(key), pd.DataFrame):
                continue
            frame = as_table(keys[key], ids)
            if all(isinstance(keys.get(other), pd.DataFrame | None) for other in FILES):
                keys |= {"decimal": ".", "separator": ",", "header_line": 1, "charset": None}
                keys |= {"quotes": "standard", "format": "table"}
            roles = [*ids, *(keys.get(role) for role in ("label", "group", "date"))]
            categories = [str(c) for c in frame.select_dtypes("category") if c not in roles]
            if categories and key == "data":
                keys["categorical"] = [*listed(keys.get("categorical", [])), *categories]
            keys[key] = self.add(f"the {key} frame of {name}", frame)
        return keys


def run(
    command: str, job: Mapping[str, Any], options: Sequence[str], quiet: bool
) -> tuple[int, str]:
    """A key with a dot in it is set as --set does."""
    with Files() as files:
        whole = {key: value for key, value in job.items() if "." not in key}
        whole["guest"] = files.party(job["guest"], "the guest")
        whole["hosts"] = [
            files.party(host, host.get("name", f"host {k + 1}"))
            for k, host in enumerate(job["hosts"])
        ]
        settings = [
            f"--set={key}={json.dumps(value, default=plain)}"
            for key, value in job.items()
            if "." in key
        ]
        path = files.add("the job", json.dumps(whole, default=plain))
        return call([command, path, *settings, *options], files.names, quiet)
