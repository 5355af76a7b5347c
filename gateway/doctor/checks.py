"""Examines an installation, and says how to mend what is wrong. The daemon may be running.

Each check stands alone: one that cannot be made is a finding, and the others go on.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from gateway.config import load_settings
from gateway.doctor.farm_checks import FarmChecks
from gateway.doctor.findings import Finding
from gateway.doctor.system_checks import SystemChecks
from gateway.errors import HerdgateError
from gateway.services.clock import Clock
from gateway.settings_file import settings_file


def examine(
    config: Path | None, data_dir: Path | None, clock: Clock, root: Path = Path("/")
) -> Iterator[tuple[str, Finding]]:
    """Yields each finding with the name of its check. `root` is where /etc and /sys are."""
    path = settings_file(config)
    try:
        settings = load_settings(path, data_dir)
    except HerdgateError as error:
        remedy = f"Edit it with `sudo nano {path}`."
        if "Permission denied" in str(error):
            remedy = "Let this login use herdgate: `sudo adduser $USER herdgate`."
        yield "settings", Finding("problem", str(error), f"{remedy} The other checks need it.")
        return
    role = f"relay {settings.relay.name}" if settings.relay else f"time zone {settings.timezone}"
    yield "settings", Finding("ok", f"{path or 'the defaults'}; {role}")
    system = SystemChecks(settings, path, root)
    with closing(FarmChecks(settings, clock)) as farm:
        checks = [system.permissions, system.disk, system.power]
        checks += [] if settings.relay else [farm.database]
        checks += [farm.service, system.adapter, system.bluez, system.kernel, farm.broker]
        if not settings.relay:
            checks += [farm.clock, farm.model, farm.backup, farm.barn_page, farm.destinations]
        for check in checks:
            name = check.__name__.replace("_", " ")
            try:
                yield from ((name, finding) for finding in check())
            except (HerdgateError, OSError, sqlite3.DatabaseError) as error:
                remedy = "Mend the problems above first."
                yield name, Finding("problem", f"It could not be checked: {error}", remedy)
