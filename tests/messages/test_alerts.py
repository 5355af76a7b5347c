from datetime import UTC

import pytest

from gateway.alerts.alert import Alert
from gateway.messages.alerts import seen, seen_on_card


@pytest.mark.parametrize("words", [seen, seen_on_card])
@pytest.mark.parametrize("estimated", [True, False])
def test_the_page_and_the_phone_both_say_when_rumination_is_an_estimate(words, estimated):
    values = {"rumination": 200, "normal_rumination": 450, "observed_h": 24}
    values["rumination_estimated"] = estimated
    alert = Alert(kind="health", cause="rumination", cow_id=1, onset=0, values=values)
    assert ("estimated rumination" in words(alert, UTC)) == estimated
