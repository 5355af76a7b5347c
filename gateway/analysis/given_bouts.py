"""Takes a table of bouts back in, so that it can be added up without its recordings."""

from collections.abc import Iterator

import numpy as np

from gateway.analysis.labelling import WINDOW, LabelledCow, behaviour_names, custom_behaviours
from gateway.analysis.study import Study
from gateway.behaviour.labels import Behaviour, Placement, Posture, Visibility
from gateway.errors import HerdgateError
from gateway.recordings.table import Table

REQUIRED = ("cow", "start", "end", "behaviour", "posture", "activity_mg")


def cows_in_bouts(study: Study) -> Iterator[LabelledCow]:
    """Yields each cow of the bouts that `classify` gave, with a window for each bout."""
    customs = custom_behaviours(study.model)
    codes = {
        "behaviour": {name: code for code, name in behaviour_names(customs).items()},
        "posture": {each.name.lower(): int(each) for each in Posture},
    }
    cows: list[str] = []
    parts = []
    for source in study.sources:
        table = Table(source, dict.fromkeys((*REQUIRED, "side"), ()), REQUIRED)
        for block in table.blocks():
            part = np.zeros(len(block), WINDOW)
            part["start"] = block.times("start", study.form.zone)
            part["seconds"] = (block.times("end", study.form.zone) - part["start"]).round()
            part["activity"] = np.nan_to_num(block.numbers("activity_mg"))
            part["z_g"] = [1 if side == "left" else -1 for side in block.text("side")]
            for column, known in codes.items():
                for row, name in enumerate(block.text(column)):
                    if name not in known:
                        raise block.error(
                            row, column, "{cell} is unknown. Give the model that has it."
                        )
                    part[column][row] = known[name]
            cows += block.text("cow")
            parts.append(part)
    if not parts:
        raise HerdgateError("There are no bouts.")
    windows, names = np.concatenate(parts), np.array(cows)
    placement: Placement = "leg" if "side" in table.columns else "neck"
    for cow in dict.fromkeys(cows):
        cow_windows = np.sort(windows[(names == cow) & (windows["seconds"] > 0)], order="start")
        if (
            cow_windows["start"][1:] < (cow_windows["start"] + cow_windows["seconds"])[:-1] - 1
        ).any():
            raise HerdgateError(f"Some of cow {cow}'s bouts overlap.")
        # The names of her bouts show how much the sensor could tell.
        seen = set(cow_windows["behaviour"].tolist())
        cow_windows["visibility"] = (
            Visibility.BEHAVIOUR if Behaviour.STILL in seen else Visibility.CHEWING
        )
        if seen <= {Behaviour.UNKNOWN, Behaviour.WALKING} and (placement == "leg" or len(seen) > 1):
            cow_windows["visibility"] = Visibility.GAIT
        cow_windows["visibility"][cow_windows["behaviour"] == Behaviour.UNKNOWN] = Visibility.GAIT
        if len(cow_windows):
            yield LabelledCow(
                cow, study.form.zone or table.offset, placement, "", customs, cow_windows, []
            )
