"""Builds resources of ICAR's Animal Data Exchange (ADE 1.4 and later) from summaries and alerts."""

import re
import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta, tzinfo

from gateway.alerts.alert import Alert
from gateway.herd.cow import Cow
from gateway.herd.days import iso_time
from gateway.herd.summary import Summary
from gateway.messages.alerts import full_text
from gateway.upstream.records import Json
from gateway.upstream.settings import IcarDestination

SOURCE = "urn:herdgate"  # the same for every gateway: a cow's uid is what makes ids unique
OWN_ANIMAL_SCHEME = "herdgate.cow"
SUMMARY = "icarObservationSummaryResource"
HEAT = "icarReproHeatEventResource"
ATTENTION = "icarAttentionEventResource"
WHOLE_HOUR_MIN = 59.0  # a few lost packets do not make an hour incomplete
EPOCH = datetime.fromtimestamp(0, UTC)

# These are ICAR's category and cause for each kind of alert. CAUSES has more particular ones.
KINDS = {
    "health": ("Health", "Health"),
    "calving": ("Reproduction", "Parturition"),
    "down": ("Health", "LyingTooLong"),
    "herd": ("Behaviour", "Disturbance"),
    "heat-stress": ("Environment", "EnvironmentTemperature"),
    "collar": ("DeviceIssue", "Other"),
}
CAUSES = {
    ("health", "rumination"): "LowerRumination",
    ("health", "eating"): "EatingLess",
    ("collar", "silent"): "Offline",
    ("collar", "radio"): "Offline",
    ("collar", "relay"): "Offline",
    ("collar", "many-silent"): "Offline",
    ("collar", "battery"): "LowBattery",
    ("collar", "motionless"): "NoMovement",
    ("collar", "off-cow"): "NoMovement",
    ("health", "fresh"): "PostParturitionRisk",
}


def hour_resource(
    destination: IcarDestination, cow: Cow, start: int, total: Summary | None, revision: int
) -> Json:
    """Returns a cow's hour. Without a total it is marked deleted, as it went to another cow."""
    return {
        **_resource(
            destination, SUMMARY, cow, f"{cow.uid}-{start}", revision, deleted=total is None
        ),
        "statistics": [] if total is None else list(_statistics(total)),
    }


def alert_resources(
    destination: IcarDestination, alert: Alert, cows: Mapping[int, Cow], zone: tzinfo
) -> list[Json]:
    """Returns an event for each cow that an alert names, as an ICAR event is about one animal."""
    cow_ids = alert.cows if alert.cow_id is None else (alert.cow_id,)
    return [_event(destination, alert, cows[cow_id], zone) for cow_id in cow_ids]


def _statistics(total: Summary) -> Iterator[Json]:
    posture_observed_min = (total.lying_min or 0) + (total.standing_min or 0)
    for metric, minutes, observed_min in (
        ("RuminationTime", total.ruminating_min, total.chewing_observed_min),
        ("EatingTime", total.eating_min, total.behaviour_observed_min),
        ("WalkingTime", total.walking_min, total.behaviour_observed_min),
        ("RestingTime", total.resting_min, total.behaviour_observed_min),
        ("DrinkingTime", total.other_min.get("drinking"), total.behaviour_observed_min),
        ("LyingTime", total.lying_min, posture_observed_min),
        ("StandingTime", total.standing_min, posture_observed_min),
    ):
        if minutes is not None:
            yield {
                "metric": {"scheme": "org.icar.activities", "id": metric},
                "unit": "MIN",
                "aggregation": "Sum",
                "value": round(minutes, 2),
                "startDateTime": iso_time(total.start),
                "duration": "PT1H",
                "isIncomplete": observed_min < WHOLE_HOUR_MIN,
            }


def _event(destination: IcarDestination, alert: Alert, cow: Cow, zone: tzinfo) -> Json:
    source_id = f"{cow.uid}-{alert.id}"
    kind, details = (HEAT, _heat(alert)) if alert.kind == "heat" else (ATTENTION, _attention(alert))
    # A heat that the farmer dismissed must not stay in the cow's breeding record.
    deleted = alert.verdict == "dismissed"
    return {
        **_resource(destination, kind, cow, source_id, alert.revision, deleted=deleted),
        "id": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{SOURCE}:{source_id}")),
        "eventDateTime": iso_time(alert.onset),
        "remark": full_text(alert, zone),
        **{name: value for name, value in details.items() if value is not None},
    }


def _heat(alert: Alert) -> Json:
    window = alert.inseminate_from and {
        "startDateTime": iso_time(alert.inseminate_from),
        "endDateTime": alert.inseminate_until and iso_time(alert.inseminate_until),
    }
    return {
        "heatDetectionMethod": "Collar",
        "certainty": "InHeat" if alert.verdict == "confirmed" else "Suspect",
        "deviceHeatProbability": alert.strength,
        "commencementDateTime": iso_time(alert.onset),
        "expirationDateTime": alert.closed and iso_time(alert.closed),
        "optimumInseminationWindow": window and [window],
    }


def _attention(alert: Alert) -> Json:
    category, usual_cause = KINDS[alert.kind]
    # An alert against her past or her peers names what fell among its values.
    sign = "fresh" if "days_fresh" in alert.values else alert.values.get("measure", alert.cause)
    usual_priority = "Informational" if alert.cow_id is None else "Normal"
    return {
        "category": category,
        "causes": [CAUSES.get((alert.kind, sign), usual_cause)],
        "priority": "Urgent" if alert.urgent else usual_priority,
        "deviceAttentionScore": alert.strength,
        "alertEndDateTime": alert.closed and iso_time(alert.closed),
    }


def _resource(
    destination: IcarDestination,
    kind: str,
    cow: Cow,
    source_id: str,
    revision: int,
    *,
    deleted: bool,
) -> Json:
    # A revision is the microsecond of the change, so `modified` rises and is the same on a retry.
    modified = f"{EPOCH + timedelta(microseconds=revision):%Y-%m-%dT%H:%M:%S.%fZ}"
    return {
        "resourceType": kind,
        "meta": {
            "source": SOURCE,
            "sourceId": source_id,
            "modified": modified,
            "isDeleted": deleted,
        },
        "location": {"scheme": destination.location_scheme, "id": destination.location_id},
        "animal": _animal(cow, destination.animal_scheme),
    }


def _animal(cow: Cow, scheme: str | None) -> Json:
    if cow.ear_tag and scheme:
        return {"scheme": scheme, "id": cow.ear_tag}
    digits = re.sub(r"[ .-]", "", cow.ear_tag or "")
    if re.fullmatch(r"[0-9]{15}", digits):
        return {"scheme": "std.iso.11785", "id": digits}
    return {"scheme": OWN_ANIMAL_SCHEME, "id": cow.uid}
