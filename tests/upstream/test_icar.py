from dataclasses import replace

import pytest
from aiohttp import web
from icar import resources

from gateway.alerts.alert import KINDS
from gateway.herd.summary import Summary
from gateway.services.roster import edit_cow
from gateway.store import outbox
from gateway.upstream.icar_resources import CAUSES
from tests.support.upstream import HOUR_S, MIDNIGHT, summary

BATCHES = "/herd/batches/locations/nl.ubn/123"


@pytest.fixture
def server(server):
    yield server
    for resource in server.kept:
        model = getattr(resources, "I" + resource["resourceType"][1:])
        # The models ignore unknown fields, so a misspelt one shows only by going missing.
        assert paths(resource) == paths(model(**resource).model_dump(exclude_unset=True))


def paths(value, path=""):
    if not isinstance(value, dict | list):
        return {path}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {path}.union(*(paths(child, f"{path}/{key}") for key, child in children))


def send(farm, server, **more):
    location = {"location_scheme": "nl.ubn", "location_id": 123}
    return farm.uplink({"kind": "icar", "url": server.url, **location, **more}).flush()


def minutes(resource):
    return {s["metric"]["id"]: (s["value"], s["isIncomplete"]) for s in resource["statistics"]}


async def test_quarters_are_sent_as_hours_once_each(farm, server):
    farm.graze(5)
    assert await send(farm, server) == []
    assert {post.path for post in server.posts} == {f"{BATCHES}/observation-summary-metrics"}
    assert len(server.kept) == 6
    assert minutes(server.kept[0]) == {
        "RuminationTime": (24, False),
        "EatingTime": (20, False),
        "WalkingTime": (4, False),
        "RestingTime": (12, False),
        "LyingTime": (36, False),
        "StandingTime": (24, False),
    }
    assert minutes(server.kept[3])["EatingTime"] == (5, True)
    assert farm.state().backlog == 0


async def test_a_revised_or_moved_quarter_revises_its_hour(farm, server):
    cow = farm.cows[0]
    farm.save(summary(cow, MIDNIGHT), summary(cow, MIDNIGHT + 900))
    await send(farm, server)
    for start in (MIDNIGHT, MIDNIGHT + 900):
        farm.save(Summary(cow.id, start, observed_min=0))
        await send(farm, server)
    assert [minutes(r).get("EatingTime") for r in server.kept] == [(10, True), (5, True), None]
    metas = [resource["meta"] for resource in server.kept]
    assert [meta["isDeleted"] for meta in metas] == [False, False, True]
    assert len({meta["sourceId"] for meta in metas}) == 1
    assert metas[0]["modified"] < metas[1]["modified"] < metas[2]["modified"]


async def test_what_no_sensor_could_tell_is_left_out(farm, server):
    farm.save(Summary(farm.cows[0].id, MIDNIGHT, 15, 15, eating_min=3, other_min={"drinking": 1}))
    await send(farm, server)
    assert set(minutes(server.kept[0])) == {"EatingTime", "DrinkingTime"}


async def test_every_kind_and_sign_of_alert_is_a_valid_event(farm, server):
    window = {"inseminate_from": MIDNIGHT + 4 * HOUR_S, "inseminate_until": MIDNIGHT + 16 * HOUR_S}
    farm.alert("h", "heat", onset=MIDNIGHT, **window)
    farm.alert("d", "down", urgent=True, closed=MIDNIGHT + HOUR_S, verdict="dismissed")
    farm.alert("all", "herd", cow_id=None, cows=(farm.cows[1].id, farm.cows[2].id))
    farm.alert("nobody", "heat-stress", cow_id=None)
    signs = [*CAUSES, *((kind, "") for kind in KINDS)]
    for kind, cause in signs:
        farm.alert(f"{kind}-{cause}", kind, cause=cause)
    assert await send(farm, server) == []
    assert [post.path for post in server.posts] == [
        f"{BATCHES}/heats",
        f"{BATCHES}/attention-events",
    ]
    heat, down = (post.body[0] for post in server.posts)
    assert heat["commencementDateTime"] == "2027-01-01T00:00:00Z"
    assert heat["optimumInseminationWindow"][0]["endDateTime"] == "2027-01-01T16:00:00Z"
    assert (down["causes"], down["priority"]) == (["LyingTooLong"], "Urgent")
    assert down["meta"]["isDeleted"]
    assert len({resource["meta"]["sourceId"] for resource in server.kept}) == 4 + len(signs)


async def test_animals_go_by_their_official_tag_where_they_have_one(farm, server):
    edit_cow(farm.db, replace(farm.cows[0], ear_tag="276 0003 1231 2345"), 0)
    edit_cow(farm.db, replace(farm.cows[1], ear_tag="UK230011200123"), 0)
    farm.graze(1)
    await send(farm, server)
    await send(farm, server, name="uk", url=f"{server.url}/uk", animal_scheme="uk.cts.eartag")
    animals = [(r["animal"]["scheme"], r["animal"]["id"]) for r in server.kept]
    assert animals[0] == ("std.iso.11785", "276000312312345")
    assert animals[1] == ("herdgate.cow", farm.cows[1].uid)
    assert animals[4] == ("uk.cts.eartag", "UK230011200123")


@pytest.mark.parametrize("http_status", [200, 400])
@pytest.mark.parametrize("listed", ["all in order", "failures by id", "failures unnamed"])
async def test_a_batch_fails_item_by_item(farm, server, http_status, listed):
    error = {"severity": "Error", "status": 404, "title": "Unknown animal"}

    def judge(body):
        bad = [r for r in body if r["animal"]["id"] == farm.cows[1].uid]
        results = {
            "all in order": [
                {"messages": [error if r in bad else {"severity": "Warning"}]} for r in body
            ],
            "failures by id": [{"meta": r["meta"], "messages": [error]} for r in bad],
            "failures unnamed": [{"messages": [error]} for _ in bad],
        }[listed]
        return web.json_response(results, status=http_status) if bad else None

    farm.graze(4)
    server.judge = judge
    assert await send(farm, server) == []
    (aside,) = outbox.all_set_aside(farm.db, "icar")
    assert (aside.cow, aside.reason) == (farm.cows[1].name, "404 Unknown animal")
    server.judge = lambda body: None
    outbox.resend_set_aside(farm.db, "icar")
    await send(farm, server)
    assert (farm.state().set_aside, server.kept[-1]["animal"]["id"]) == (0, farm.cows[1].uid)


@pytest.mark.parametrize("status", [401, 403, 429, 503])
async def test_an_items_passing_fault_sets_nothing_aside(farm, server, status):
    farm.graze(1)
    failure = {"messages": [{"severity": "Error", "status": status}]}
    server.judge = lambda body: web.json_response([failure] * len(body))
    assert await send(farm, server)
    assert (farm.state().backlog, farm.state().set_aside) == (3, 0)


async def test_a_collection_that_the_server_lacks_is_named_and_can_be_left_out(farm, server):
    farm.alert("ill")
    farm.alert("h", "heat")
    server.judge = lambda body: 404 if server.posts[-1].path.endswith("attention-events") else None
    assert "attention-events: HTTP 404" in (await send(farm, server))[0]
    assert await send(farm, server, collections=["heats"]) == []
    assert {resource["resourceType"] for resource in server.kept} == {"icarReproHeatEventResource"}


async def test_a_lasting_illness_is_sent_with_its_sign(farm, server):
    farm.alert("a", cause="past", values={"measure": "eating"})
    farm.alert("b", cause="peers", values={"measure": "rumination"})
    farm.alert("c", cause="peers", values={"measure": "rumination", "days_fresh": 2})
    assert await send(farm, server) == []
    causes = [cause for resource in server.kept for cause in resource["causes"]]
    assert causes == ["EatingLess", "LowerRumination", "PostParturitionRisk"]
