"""Alerts from simulated cows whose beacon samples go through the whole signal path."""

import pytest

from benchmarks.alerts_beacons import SAMPLINGS, START, alerts_from
from benchmarks.alerts_simulated import explains
from gateway.herd.days import DAY_S
from gateway.simulator.events import Calving, Down, Heat
from gateway.simulator.history import SimulatedHistory


@pytest.mark.parametrize(
    "event",
    [
        Down(cow=1, start=START + 0.3 * DAY_S),
        Heat(cow=1, start=START + 7.2 * DAY_S),
        Calving(cow=1, start=START + 7.2 * DAY_S),
    ],
    ids=lambda event: event.kind,
)
def test_an_event_raises_its_alert(event):
    end, leg_tags = (event.end // DAY_S + 1) * DAY_S, [1] * isinstance(event, Calving)
    herd = SimulatedHistory(0, [1], START, end, events=[event], leg_tags=leg_tags)
    alerts = alerts_from(herd, SAMPLINGS["ruuvi"])
    assert [explains(event, alert) for alert in alerts if alert.kind == event.kind] == [True]
