"""Words an alert from its cause and values: what was seen, and what to do.

Sentences name times, not ages, so that they stay true. An alert stored by 0.1.0 keeps its text.
"""

from collections.abc import Callable
from datetime import tzinfo

from gateway.alerts.alert import BEST_HOURS, Alert
from gateway.i18n import N_, _, audience, for_audience, ngettext
from gateway.messages.labels import hours_text
from gateway.messages.problems import problem_text
from gateway.reason import Reason

MAX_NAMED_GROUPS = 4

# The keys are the measures that fell, and whether she was observed all day.
_CARD_FALLS = {
    "rumination": N_("ruminated {amount} against her normal {normal}"),
    "eating": N_("ate {amount} against her normal {normal}"),
}
_FALLS = {
    (("rumination",), True): N_(
        "In the last 24 hours she ruminated {rumination} min against her normal "
        "{normal_rumination}."
    ),
    (("eating",), True): N_(
        "In the last 24 hours she ate {eating} min against her normal {normal_eating}."
    ),
    (("rumination", "eating"), True): N_(
        "In the last 24 hours she ruminated {rumination} min against her normal "
        "{normal_rumination}, and ate {eating} min against her normal {normal_eating}."
    ),
    (("rumination",), False): N_(
        "In {observed_h} observed hours of the last 24 she ruminated {rumination} min against her "
        "normal {normal_rumination}."
    ),
    (("eating",), False): N_(
        "In {observed_h} observed hours of the last 24 she ate {eating} min against her normal "
        "{normal_eating}."
    ),
    (("rumination", "eating"), False): N_(
        "In {observed_h} observed hours of the last 24 she ruminated {rumination} min against her "
        "normal {normal_rumination}, and ate {eating} min against her normal {normal_eating}."
    ),
}
# The keys are the cause, the measure and whether she is fresh.
_SHARES = {
    ("past", "rumination", False): N_(
        "In the last day she ruminated {share:.0%} as much as in the weeks before."
    ),
    ("past", "eating", False): N_(
        "In the last day she ate {share:.0%} as much as in the weeks before."
    ),
    ("peers", "rumination", False): N_(
        "In the last day she ruminated {share:.0%} as much as other cows do."
    ),
    ("peers", "eating", False): N_("In the last day she ate {share:.0%} as much as other cows do."),
    ("past", "rumination", True): N_(
        "On day {days_fresh} after calving she ruminated {share:.0%} as much as in the weeks "
        "before."
    ),
    ("past", "eating", True): N_(
        "On day {days_fresh} after calving she ate {share:.0%} as much as in the weeks before."
    ),
    ("peers", "rumination", True): N_(
        "On day {days_fresh} after calving she ruminated {share:.0%} as much as other cows do."
    ),
    ("peers", "eating", True): N_(
        "On day {days_fresh} after calving she ate {share:.0%} as much as other cows do."
    ),
}
_CALVING_SIGNS = {
    "lying_bouts": N_("lay down {figure} times against her normal {normal}"),
    "lying_min": N_("lay for {figure} min against her normal {normal}"),
    "ruminating_min": N_("ruminated {figure} min against her normal {normal}"),
}
_HERD_SIGNS = {
    "activity": N_("were {ratio:.1f} times as active"),
    "rumination": N_("ruminated {ratio:.0%} as much"),
    "eating": N_("ate {ratio:.0%} as much"),
}
_IMPLAUSIBLE = {
    "ruminating_min": N_(
        "The herd seems to be ruminating about {hours} hours a day, where {min_hours} to "
        "{max_hours} is plausible. Health alerts may be wrong."
    ),
    "eating_min": N_(
        "The herd seems to be eating about {hours} hours a day, where {min_hours} to "
        "{max_hours} is plausible. Health alerts may be wrong."
    ),
}
# The keys are what her sensors would have shown her doing.
_NOT_DONE = {
    ("standing",): N_("She has not stood up since {since:time}"),
    ("eating",): N_("She has not eaten since {since:time}"),
    ("ruminating",): N_("She has not ruminated since {since:time}"),
    ("standing", "eating"): N_("She has not stood up or eaten since {since:time}"),
    ("standing", "ruminating"): N_("She has not stood up or ruminated since {since:time}"),
    ("eating", "ruminating"): N_("She has not eaten or ruminated since {since:time}"),
    ("standing", "eating", "ruminating"): N_(
        "She has not stood up or eaten or ruminated since {since:time}"
    ),
}
_SENSOR_NAMES = {"neck": N_("collar"), "leg": N_("leg tag")}
_CHECK_HER = N_("Find her now: it may have fallen off, or she may be down.")
# These are what was seen and the advice, by a collar alert's cause or its more exact `state`.
_SENSOR_PROBLEMS = {
    "silent": (
        N_("Her {sensor} has been silent since {since:time}."),
        N_("Find her, and check it and its battery."),
    ),
    "never-heard": (
        N_("Her {sensor} has never been heard."),
        N_("Check its address, and that it is switched on."),
    ),
    "no-samples": (
        N_("Her {sensor} is heard, but has sent no movement since {since:time}."),
        N_("Restart it."),
    ),
    "battery-was-low": (
        N_("Her {sensor} has been silent since {since:time}, and its battery was low."),
        N_("Find her, and change the battery."),
    ),
    "battery": (
        N_("Her {sensor} has about {percent} % of its battery left."),
        N_("Change the battery this week."),
    ),
    "flat": (N_("Her {sensor} has an almost flat battery."), N_("Change the battery this week.")),
    "off-cow": (N_("Her {sensor} has lain motionless since {since:time}."), _CHECK_HER),
    "frozen": (
        N_("Her {sensor} has sent the same reading since {since:time}."),
        N_("Check that she is well, then restart or replace it."),
    ),
    "saturated": (
        N_("Her {sensor} has read at the end of its range since {since:time}."),
        N_("Tighten it, or replace it if it is tight."),
    ),
    "misscaled": (
        N_("Her {sensor} has not read gravity as 1 g since {since:time}."),
        N_("Restart it, or replace it."),
    ),
    "motionless": (
        N_("Her sensor has moved {share:.0%} as much as is normal for her."),
        _CHECK_HER,
    ),
    "relay": (
        N_("The relay {subject} has been silent since {since:time}."),
        N_("Check its power and its network. The cows near it are not watched."),
    ),
    "radio": (
        N_("The gateway's Bluetooth radio is not working: {fault}."),
        N_("Check the adapter, or restart the Pi. Until then its cows are not watched."),
    ),
}
_INTERVALS = {
    "regular": N_("Her last heat was {days_since_heat} days before."),
    "short": N_(
        "Her last heat was only {days_since_heat} days before. If that happens again, have her "
        "checked for cysts."
    ),
    "irregular": N_(
        "Her last heat was {days_since_heat} days before, which fits no regular cycle."
    ),
    "missed": N_("Her last heat was {days_since_heat} days before, so one may have been missed."),
}
_HEAT_ADVICE = {
    "activity": N_("Inseminate her soon if she stands to be mounted."),
    "pregnant": N_("Have her checked for pregnancy again before you inseminate her."),
    "early": N_("It is too soon after calving to inseminate her."),
    "do-not-breed": N_("She is marked do-not-breed, so there is nothing to do."),
    "served": N_("She has been inseminated. Watch for a return around {next_heat:date}."),
}


def seen(alert: Alert, zone: tzinfo) -> str:
    """Returns what was seen, against what is normal, with times in the farm's zone."""
    with for_audience(audience()._replace(zone=zone)):
        return _with_estimate_note(alert.saved_seen or _SEEN[alert.kind](alert), alert)


def seen_on_card(alert: Alert, zone: tzinfo) -> str:
    """Returns what was seen, for a page that also shows her latest 24 hours in hours and minutes.

    A health alert is reworded only every few hours, so there it names its own period.
    """
    values = alert.values
    falls = [
        _(text, amount=hours_text(values[name]), normal=hours_text(values[f"normal_{name}"]))
        for name, text in _CARD_FALLS.items()
        if alert.kind == "health" and name in values
    ]
    if alert.saved_seen or not falls:
        return seen(alert, zone)
    text = N_("In the 24 hours to {until:time} she {falls:list}.")
    if values["observed_h"] < 24:
        text = N_("In {observed_h} observed hours of the 24 to {until:time} she {falls:list}.")
    with for_audience(audience()._replace(zone=zone)):
        text = _(text, until=alert.updated, falls=falls, observed_h=values["observed_h"])
        return _with_estimate_note(text, alert)


def advice(alert: Alert, zone: tzinfo) -> str:
    """Returns what to do, with times in the farm's zone."""
    with for_audience(audience()._replace(zone=zone)):
        return alert.saved_advice or _ADVICE[alert.kind](alert)


def full_text(alert: Alert, zone: tzinfo) -> str:
    """Returns what was seen and then what to do."""
    return f"{seen(alert, zone)} {advice(alert, zone)}"


def best_hours(alert: Alert, zone: tzinfo) -> str | None:
    """Returns the best hours of a heat's insemination window, or None if it has none."""
    if alert.inseminate_from is None:
        return None
    with for_audience(audience()._replace(zone=zone)):
        return _("Best from {best:time} to {best_until:time}.", **_best_times(alert))


def _with_estimate_note(text: str, alert: Alert) -> str:
    """Returns the text, with a sentence more if the rumination in it is a beacon's estimate."""
    values = alert.values
    named = "rumination" in (*values, values.get("measure")) or "ruminating_min" in values
    if named and values.get("rumination_estimated"):
        return text + " " + _("That is estimated rumination, from the size of her movements.")
    return text


def _best_times(alert: Alert) -> dict[str, int]:
    best, best_until = (alert.onset + hours * 3600 for hours in BEST_HOURS)
    return {"best": best, "best_until": best_until}


def _heat_seen(alert: Alert) -> str:
    text = N_("Over {hours} hours she was {ratio:.1f} times as active as is normal for her.")
    if alert.cause == "pregnant":
        text = N_(
            "Over {hours} hours she was {ratio:.1f} times as active as is normal for her, "
            "although she is marked pregnant."
        )
    elif "days_since_service" in alert.values:
        text = N_(
            "Over {hours} hours she was {ratio:.1f} times as active as is normal for her, "
            "{days_since_service} days after she was inseminated."
        )
    interval = alert.values.get("interval")
    if interval is None or (interval == "regular" and "days_since_service" in alert.values):
        return _(text, **alert.values)
    if alert.cause == "early":  # The first cycles after calving are often short in a healthy cow.
        interval = "regular"
    return _(text, **alert.values) + " " + _(_INTERVALS[interval], **alert.values)


def _heat_advice(alert: Alert) -> str:
    if alert.inseminate_from is None:
        text = _(_HEAT_ADVICE[alert.cause], **alert.values)
        if alert.cause == "early" and "next_heat" in alert.values:
            return text + " " + _("Her next heat is due around {next_heat:date}.", **alert.values)
        return text
    return _(
        "Inseminate her between {first:time} and {last:time}, "
        "best from {best:time} to {best_until:time}.",
        first=alert.inseminate_from,
        last=alert.inseminate_until,
        **_best_times(alert),
    )


def _health_seen(alert: Alert) -> str:
    values = alert.values
    if "share" in values:
        return _(_SHARES[alert.cause, values["measure"], "days_fresh" in values], **values)
    fallen = tuple(name for name in ("rumination", "eating") if name in values)
    return _(_FALLS[fallen, values["observed_h"] >= 24], **values)


def _health_advice(alert: Alert) -> str:
    if "days_fresh" in alert.values:
        return _("Examine her today for milk fever, ketosis, metritis and a displaced abomasum.")
    return _("Examine her today: temperature, rumen fill, udder, dung and ketones.")


def _calving_seen(alert: Alert) -> str:
    signs = [
        _(text, figure=alert.values[name], normal=alert.values[f"normal_{name}"])
        for name, text in _CALVING_SIGNS.items()
        if name in alert.values
    ]
    text = N_("She is due on {due:date}, and in the last 24 hours {signs:list}.")
    return _(text, due=alert.values["due"], signs=signs)


def _down_seen(alert: Alert) -> str:
    not_done = _(_NOT_DONE[tuple(alert.values["not_done"])], since=alert.values["since"])
    return _("{not_done}; a healthy cow does every two or three hours.", not_done=not_done)


def _herd_seen(alert: Alert) -> str:
    values = alert.values
    if alert.cause == "implausible":
        return _(_IMPLAUSIBLE[alert.subject], **values)
    signs = [_(text, ratio=values[name]) for name, text in _HERD_SIGNS.items() if name in values]
    text = N_("{count} cows changed together: against their normal they {signs:list}.")
    if all(values["groups"]) and len(values["groups"]) <= MAX_NAMED_GROUPS:
        text = N_(
            "{count} cows in {groups} changed together: against their normal they {signs:list}."
        )
    return _(text, count=values["count"], groups=", ".join(values["groups"]), signs=signs)


def _herd_advice(alert: Alert) -> str:
    if alert.cause == "implausible":
        text = _(
            "Watch a few cows. If they do otherwise, the model does not suit this barn: train one."
        )
        if not alert.values.get("panting_possible"):
            return text
        if alert.values["hot"]:
            return _("It is hot, and panting looks like chewing.") + " " + text
        return _("In hot weather panting looks like chewing.") + " " + text
    if "activity" in alert.values:
        return _("If you did not move, turn out or handle them, look for heats or what upset them.")
    return _("Check the ration and the water, unless you know what upset them.")


def _heat_stress_seen(alert: Alert) -> str:
    return _(
        "The barn reached {temperature_c} °C at {humidity_percent} % humidity, "
        "an index of {index}; cows suffer from {stress_index}.",
        **alert.values,
    )


def _collar_seen(alert: Alert) -> str:
    values = alert.values
    if alert.cause == "waiting":
        return ngettext(
            "A sensor is in range, but the radio has no connection free.",
            "{count} sensors are in range, but the radio has no connection free.",
            values["count"],
        )
    if alert.cause == "many-silent":
        return ngettext(
            "A sensor is silent since about {since:time}, when usually heard.",
            "{count} sensors are silent since about {since:time}, when usually heard.",
            values["count"],
            since=values["since"],
        )
    if alert.cause == "radio":
        values = {"fault": problem_text(Reason(*values["fault"])).rstrip(".")}
    sensor = _(_SENSOR_NAMES[values.get("placement", "neck")])
    text = _SENSOR_PROBLEMS[values.get("state", alert.cause)][0]
    return _(text, sensor=sensor, subject=alert.subject, **values)


def _collar_advice(alert: Alert) -> str:
    if alert.cause == "waiting":
        return _("Add a Bluetooth adapter or a relay, or use collars that buffer.")
    if alert.cause == "many-silent":
        return _("If the cows are where they usually are, check the gateway's aerial and relays.")
    return _(_SENSOR_PROBLEMS[alert.values.get("state", alert.cause)][1])


_SEEN: dict[str, Callable[[Alert], str]] = {
    "heat": _heat_seen,
    "health": _health_seen,
    "calving": _calving_seen,
    "down": _down_seen,
    "herd": _herd_seen,
    "heat-stress": _heat_stress_seen,
    "collar": _collar_seen,
}
_ADVICE: dict[str, Callable[[Alert], str]] = {
    "heat": _heat_advice,
    "health": _health_advice,
    "calving": lambda alert: _(
        "Look at her now and then every two hours. If she has calved, enter it."
    ),
    "down": lambda alert: _("Go to her now: she may be cast, injured or have milk fever."),
    "herd": _herd_advice,
    "heat-stress": lambda alert: _(
        "Run fans and soakers, check the water, and feed in the cool of the day."
    ),
    "collar": _collar_advice,
}
