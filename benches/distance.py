"""Puts the servers some milliseconds away, by relays on loopback. Not every kernel can delay packets itself."""

import asyncio
import multiprocessing
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

# The event loop does not keep a task that waits from being collected.
CARRYING = set[object]()


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            loop.call_later(delay, lambda data: None if writer.is_closing() else writer.write(data), data)
    loop.call_later(delay, writer.close)


async def connect(port: int, delay: float, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    answers, requests = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
    writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    both = asyncio.gather(carry(reader, requests, delay), carry(answers, writer, delay))
    CARRYING.add(both)
    await both


async def relay(ways: dict[socket.socket, int], delay: float) -> None:
    for listener, port in ways.items():
        await asyncio.start_server(partial(connect, port, delay), sock=listener, limit=1 << 20)
    await asyncio.Event().wait()


@contextmanager
def away(round_trip_ms: float) -> Iterator[dict[str, str]]:
    """Gives the settings that lead through the relays."""

    def port(name: str) -> int:
        return int(Path(os.environ["TERRACE_SERVERS"], name).read_text())

    with (
        socket.create_server(("127.0.0.1", port("kafka/proxy.port"))) as kafka,
        socket.create_server(("127.0.0.1", 0)) as postgres,
    ):
        ways = {kafka: port("kafka/behind_proxy.port"), postgres: port("postgres/port")}
        process = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(relay(ways, round_trip_ms / 2000))
        )
        process.start()
        try:
            yield {
                "KAFKA__BROKERS": f"127.0.0.1:{kafka.getsockname()[1]}",
                "POSTGRES__URL": f"postgres://postgres@127.0.0.1:{postgres.getsockname()[1]}/postgres",
            }
        finally:
            process.kill()
            process.join()
