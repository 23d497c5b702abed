#!/usr/bin/env python3
"""Measures how the logs take over, restore and spread over shards. Prints a line of JSON for each measurement.

    eval "$(scripts/servers start)"
    benches/scale.py take-over restore shards

`take-over` signals the owner of a million devices while a standby waits, and times how long a read_committed reader
goes without the logs that are sent from then on. `restore` times a start with ten million devices, and shares out the
peak memory that they add. Each device has a UUID, and one in ten is a visitor. `shards` drains a mock backlog.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from children import finish

ROOT = Path(__file__).resolve().parent.parent
MIDNIGHT, PARTITIONS, LIMIT_SECONDS = 1_718_380_800_000, 8, 120


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process, self.port = process, port

    def wait_until(self, health: str) -> None:
        began = time.monotonic()
        while self.process.poll() is None and time.monotonic() - began < LIMIT_SECONDS:
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{self.port}/readyz") as answer:
                if health in answer.read().decode():
                    return
            time.sleep(0.02)
        raise SystemExit(f"terrace did not come to be {health}")

    def peak_bytes(self) -> int:
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


class Site:
    """Topics of its own on the shared broker."""

    def __init__(self, terrace: str, scratch: str) -> None:
        self.name, self.terrace = f"scale{time.time_ns()}", [terrace, "--config-dir", scratch]
        self.client = {"bootstrap.servers": os.environ["TERRACE__KAFKA__BROKERS"]}
        self.settings = {"OUTPUT__PREFIX": f"{self.name}_", "OUTPUT__PARTITIONS": str(PARTITIONS)}
        self.settings |= {"LOGS__TOPICS": self.name, "ADMIN__LISTEN": "127.0.0.1:0"}
        self.producer = Producer({**self.client, "compression.type": "lz4", "partitioner": "murmur2", "linger.ms": 20})

    def start(self, arguments: str, **settings: str) -> subprocess.Popen[bytes]:
        variables = {f"TERRACE__{key}": value for key, value in (self.settings | settings).items()}
        environment = os.environ | variables | {"TERRACE_LOG": "warn"}
        return subprocess.Popen([*self.terrace, *arguments.split()], env=environment, stdout=subprocess.DEVNULL)

    def run(self, arguments: str, **settings: str) -> float:
        """Returns the CPU seconds that it took."""
        usage = finish(self.start(arguments, **settings))
        return usage.ru_utime + usage.ru_stime

    @contextmanager
    def daemon(self, health: str) -> Iterator[Daemon]:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        with self.start("run --only logs", ADMIN__LISTEN=f"127.0.0.1:{port}") as process:
            try:
                daemon = Daemon(process, port)
                daemon.wait_until(health)
                yield daemon
            finally:
                process.terminate()

    def learn(self, devices: int) -> None:
        """Gives each device a log, a millisecond after the one before."""
        self.run("run --only logs --until-caught-up")
        for number in range(devices):
            device = b"%08x-0000-4000-8000-%012x" % (number * 2_654_435_761 % 2**32, number)
            kind = b"start" if number % 10 else b"page"
            log = b'{"common":{"mid":"%b","is_new":"1"},"%b":{},"ts":%d}' % (device, kind, MIDNIGHT + number)
            while True:
                try:
                    self.producer.produce(self.name, log, device)
                    break
                except BufferError:
                    self.producer.poll(0.01)
        self.producer.flush()
        self.run("run --only logs --until-caught-up")

    def await_output(self, reader: Consumer, at: int) -> None:
        """Sends a log every 20 ms until one of them comes out."""
        device, began = f"probe{time.time_ns()}", time.monotonic()
        log = json.dumps({"common": {"mid": device}, "start": {}, "ts": at})
        while time.monotonic() - began < LIMIT_SECONDS:
            self.producer.produce(self.name, log, device)
            if any(message.key() == device.encode() for message in reader.consume(1000, 0.02)):
                return
        raise SystemExit("no output comes")


def take_over(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    devices = options.devices or 1_000_000
    site.learn(devices)
    reader = Consumer({**site.client, "group.id": "scale", "enable.auto.commit": False, "fetch.wait.max.ms": 20})
    reader.assign([TopicPartition(f"{site.name}_dwd_traffic_start_log", at, OFFSET_END) for at in range(PARTITIONS)])
    with ExitStack() as daemons:
        owner = daemons.enter_context(site.daemon("running"))
        for sent in [signal.SIGKILL, signal.SIGTERM] * options.turns:
            # An owner that starts alone runs before it has joined the group.
            time.sleep(2)
            standby = daemons.enter_context(site.daemon("standby"))
            site.await_output(reader, MIDNIGHT + devices)
            began = time.monotonic()
            owner.process.send_signal(sent)
            owner.process.wait()
            site.await_output(reader, MIDNIGHT + devices)
            yield {"devices": devices, "signal": sent.name, "seconds": round(time.monotonic() - began, 2)}
            owner = standby
    reader.close()


def restore(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    devices = options.devices or 10_000_000
    with site.daemon("running") as daemon:
        empty = daemon.peak_bytes()
    site.learn(devices)
    for _ in range(options.turns):
        began = time.monotonic()
        with site.daemon("running") as daemon:
            seconds, each = time.monotonic() - began, (daemon.peak_bytes() - empty) / devices
        yield {"devices": devices, "seconds": round(seconds, 2), "bytes each": round(each, 1)}


def shards(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    site.run(f"mock --kafka --changes 0 --logs {options.logs}", CHANGES__TOPICS=f"{site.name}_db")
    for turn, count in enumerate([1, 2, 4, 8] * options.turns):
        cpu = site.run("run --only logs --until-caught-up", SHARDS=str(count), OUTPUT__PREFIX=f"{site.name}_{turn}_")
        yield {"shards": count, "cpu µs a log": round(cpu / options.logs * 1e6, 2)}


def main() -> None:
    measurements = {"take-over": take_over, "restore": restore, "shards": shards}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurements", nargs="+", choices=measurements)
    parser.add_argument("--terrace", default=str(ROOT / "target" / "release" / "terrace"))
    parser.add_argument("--devices", type=int)
    parser.add_argument("--logs", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    if "TERRACE_SERVERS" not in os.environ:
        parser.error('first run: eval "$(scripts/servers start)"')
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.measurements:
            for figures in measurements[name](Site(options.terrace, scratch), options):
                print(json.dumps({"measurement": name} | figures, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
