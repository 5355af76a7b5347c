"""Defines what each of the doctor's checks reports."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

ANSWER_S = 20  # BlueZ or a destination has this long to answer.
REINSTALL = "Run `sudo herdgate/deploy/install.sh` again."


class Finding(NamedTuple):
    """A finding is one result of a check, with the remedy if something is wrong."""

    state: Literal["ok", "warning", "problem"]
    detail: str
    remedy: str = ""


Findings = Iterator[Finding]
