import asyncio

import pytest
import trustme

from gateway.net import mqtt as broker_module
from gateway.net.mqtt import MqttMessage, connect
from gateway.net.settings import BrokerSettings
from tests.support.mosquitto import HOST, Mosquitto, until
from tests.support.upstream import MIDNIGHT, revisions, stored_revisions

RECORDS = "herdgate/hill/barn/+"
STATUS = "herdgate/hill/barn/status"


def mqtt(broker, **more):
    trust = {"ca_file": broker.ca_file} if broker.ca_file else {}
    return {"kind": "mqtt", "url": broker.url, **trust, **more}


def received(inbox):
    return revisions(inbox.latest("+/+/+/summaries") | inbox.latest("+/+/+/alerts"))


@pytest.mark.parametrize("tls", [False, True])
async def test_every_record_arrives(farm, tmp_path, tls):
    farm.graze(60)
    farm.alert("a1")
    with Mosquitto(tmp_path, tls=tls, users={"hill": "p#ss/w@rd"}) as broker:
        async with broker.listen() as inbox:
            assert await farm.uplink(mqtt(broker)).flush() == []
            await until(lambda: received(inbox) == stored_revisions(farm.db))
    first = inbox.on("herdgate/hill/barn/summaries")[1]
    assert first["id"] == f"{farm.cows[1].uid}-{MIDNIGHT}"
    assert (first["cow"], first["start"]) == ("<b>Bò 7</b>", "2027-01-01T00:00:00Z")
    assert (first["eating_min"], first["observed_min"]) == (5, 15)
    assert {message.qos for message in inbox} == {1}
    assert (farm.state().backlog, farm.state().last_success) == (0, farm.clock.time)


async def test_an_outage_loses_nothing_and_shows_in_the_state(farm, tmp_path):
    with Mosquitto(tmp_path) as broker:
        async with broker.listen(session="office"):
            pass
        async with farm.sending(mqtt(broker)) as uplink:
            farm.graze(4)
            await uplink.flush()
            broker.stop()
            farm.graze(8, eating_min=2.0)
            farm.alert("a1")
            assert "backlog of 25 is kept for later" in (await uplink.flush())[0]
            state = farm.state()
            assert (state.backlog, state.oldest_unsent) == (25, MIDNIGHT)
            assert f"{HOST}:{broker.port}" in state.last_error
            broker.start()
            await until(lambda: not farm.state().backlog and not farm.state().last_error)
        async with broker.listen(session="office") as inbox:
            await until(lambda: received(inbox) == stored_revisions(farm.db))


async def test_the_status_is_retained_and_tells_a_stop_from_a_loss(farm, tmp_path):
    with Mosquitto(tmp_path) as broker:
        async with broker.listen(STATUS) as inbox, farm.sending(mqtt(broker)) as uplink:
            await uplink.flush()
            uplink._workers["mqtt"]._link._session._client.hang_up()
            await until(lambda: len(inbox) == 3)
        async with broker.listen(STATUS) as later:
            await until(lambda: later)
    states = [(status["state"], status["reason"]) for status in inbox.on(STATUS) + later.on(STATUS)]
    assert states[:3] == [("online", None), ("offline", "lost"), ("online", None)]
    assert (states[-1], later[0].retain) == (("offline", "stopped"), True)


async def test_wrong_credentials_set_nothing_aside_and_stay_secret(farm, tmp_path, caplog):
    caplog.set_level("DEBUG")
    farm.graze(1)
    with Mosquitto(tmp_path, users={"hill": "right"}) as broker:
        url = broker.url.replace("right", "hunter2")
        (problem,) = await farm.uplink(mqtt(broker, url=url)).flush()
    assert "Not authorized" in problem
    assert (farm.state().backlog, farm.state().set_aside) == (3, 0)
    assert "hunter2" not in problem + caplog.text + "".join(farm.db.iterdump())


async def test_what_the_access_rules_drop_does_not_count_as_sent(farm, tmp_path):
    farm.graze(1)
    acl = f"user hill\ntopic write {STATUS}\n"
    with Mosquitto(tmp_path, users={"hill": "x"}, acl=acl) as broker:
        (problem,) = await farm.uplink(mqtt(broker)).flush()
    assert "Not authorized on herdgate/hill/barn/summaries" in problem
    assert (farm.state().backlog, farm.state().set_aside) == (3, 0)


@pytest.mark.parametrize("limit", ["max_packet_size", "message_size_limit"])
async def test_a_record_too_large_for_the_broker_blocks_nothing(farm, tmp_path, limit):
    farm.alert("long", saved_seen="x" * 3000)
    farm.alert("short")
    with Mosquitto(tmp_path, settings=f"{limit} 2000") as broker:
        async with broker.listen("+/+/+/alerts") as inbox:
            assert await farm.uplink(mqtt(broker)).flush() == []
            await until(lambda: "short" in received(inbox))
    assert (farm.state().backlog, farm.state().set_aside) == (0, 1)


async def test_an_unknown_authority_is_refused(farm, tmp_path):
    farm.graze(1)
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    with Mosquitto(tmp_path, tls=True) as broker:
        for ca_file in (None, tmp_path / "other.pem"):
            (problem,) = await farm.uplink(mqtt(broker, ca_file=ca_file)).flush()
            assert "certificate verify failed" in problem
        (problem,) = await farm.uplink(mqtt(broker, ca_file=tmp_path / "none.pem")).flush()
    assert "none.pem: No such file" in problem


async def test_a_broker_that_asks_for_our_certificate_gets_it(farm, tmp_path):
    farm.graze(1)
    with Mosquitto(tmp_path, tls=True, settings="require_certificate true") as broker:
        ours = tmp_path / "gateway.pem"
        broker.authority.issue_cert("barn").private_key_and_cert_chain_pem.write_to_path(ours)
        assert await farm.uplink(mqtt(broker, cert_file=ours)).flush() == []
        assert await farm.uplink(mqtt(broker)).flush() != []


async def test_an_old_broker_is_spoken_to_in_its_version_and_its_silence_is_no_ack(
    farm, monkeypatch
):
    monkeypatch.setattr(broker_module, "ANSWER_TIMEOUT_S", 1)
    versions = []

    async def old_and_mute(reader, writer):
        packet = await reader.read(1000)
        versions.append(packet[packet.index(b"MQTT") + 4])
        writer.write(bytes([0x20, 2, 0, versions[-1] != 4]))  # CONNACK; 1 refuses the version
        await reader.read()
        writer.close()

    farm.graze(1)
    async with await asyncio.start_server(old_and_mute, HOST) as server:
        url = f"mqtt://{HOST}:{server.sockets[0].getsockname()[1]}"
        (problem,) = await farm.uplink({"kind": "mqtt", "url": url}).flush()
    assert versions[:2] == [5, 4]
    assert "no answer" in problem
    assert farm.state().backlog == 3


async def test_a_test_message_leaves_the_daemons_connection_alone(farm, tmp_path):
    with Mosquitto(tmp_path) as broker:
        async with broker.listen() as inbox, farm.sending(mqtt(broker)) as uplink:
            await uplink.flush()
            assert await farm.uplink(mqtt(broker)).test("mqtt") is None
            await until(lambda: inbox.on("herdgate/hill/barn/test"))
            assert [status["state"] for status in inbox.on(STATUS)] == ["online"]


async def test_a_message_slips_into_a_long_batch(tmp_path):
    backlog = [MqttMessage("old", b"1")] * 500
    with Mosquitto(tmp_path) as broker:
        async with broker.listen() as inbox, connect(BrokerSettings(url=broker.url)) as client:
            await asyncio.gather(*map(client.publish_all, (backlog, [MqttMessage("new", b"1")])))
            await until(lambda: len(inbox) == 501)
    assert [message.topic.value for message in inbox].index("new") < 30
