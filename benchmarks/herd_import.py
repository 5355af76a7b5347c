"""Times the import of a made-up DairyComp export, its repeat and its undo, as whole commands.

python -m benchmarks.herd_import [COWS ...]
"""

import sys
import tempfile
from datetime import date
from pathlib import Path

from benchmarks.process import apart, run
from tests.support import dairycomp


def write_export(cows: int, file: Path) -> None:
    """Writes five years of a herd's events, and prints their size."""
    text, living = dairycomp.export(cows, 5, date.today())
    file.write_text(text)
    print(f"{len(living)} living cows, {text.count(chr(10)):,} rows, {len(text) / 1e6:.0f} MB")


def main() -> None:
    """Prints the cost of each command, for each herd size on the command line."""
    for cows in map(int, sys.argv[1:] or ["200", "2000"]):
        with tempfile.TemporaryDirectory() as folder:
            apart(write_export, cows, file := Path(folder, "events.csv"))
            importing = ("cow", "import", str(file))
            for what, command in (("import", importing), ("again", importing), ("undo", ["undo"])):
                cost = run("-m", "gateway", *command, "--data-dir", folder)
                print(f"{what:8} {cost.cpu_s:5.1f} s {cost.peak_mb:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
