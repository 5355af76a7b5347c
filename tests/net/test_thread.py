import asyncio

from gateway.net.thread import NetworkThread


def test_closing_cancels_the_work_that_is_still_waiting():
    network = NetworkThread()
    waiting = network.submit(asyncio.sleep(60))
    network.close()
    assert waiting.cancelled()
