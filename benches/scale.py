#!/usr/bin/env python3
"""Measures how the logs take over, restore and spread over shards, and an idle daemon. Prints a line of JSON for each measurement.

    eval "$(scripts/servers start)"
    benches/scale.py take-over restore shards idle

`take-over` signals the owner of a million devices while a standby waits, and times how long a read_committed reader
goes without the logs that are sent from then on. `restore` times a start with ten million devices, and shares out the
peak memory that they add. Each device has a UUID, and one in ten is a visitor. `shards` drains a mock backlog.
`idle` watches all three pipelines for a minute, with no input yet and again after a mock day.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

import rig
from rig import Site
from shapes import MIDNIGHT, device_log

PARTITIONS = 8


def learn(site: Site, devices: int) -> None:
    """Gives each device a log, a millisecond after the one before."""
    site.run("run --only logs --until-caught-up")
    producer = site.producer()
    for device, log in map(device_log, range(devices)):
        rig.send(producer, site.name, log.encode(), device.encode())
    producer.flush()
    site.run("run --only logs --until-caught-up")


def await_output(site: Site, producer: Producer, reader: Consumer, at: int) -> None:
    """Sends a log every 20 ms until one of them comes out."""
    device, began = f"probe{time.time_ns()}", time.monotonic()
    log = json.dumps({"common": {"mid": device}, "start": {}, "ts": at})
    while time.monotonic() - began < rig.LIMIT_SECONDS:
        producer.produce(site.name, log, device)
        if any(message.key() == device.encode() for message in reader.consume(1000, 0.02)):
            return
    sys.exit("no output comes")


def take_over(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    devices = options.devices or 1_000_000
    learn(site, devices)
    reader = Consumer({**site.client, "group.id": "scale", "enable.auto.commit": False, "fetch.wait.max.ms": 20})
    reader.assign([TopicPartition(f"{site.name}_dwd_traffic_start_log", at, OFFSET_END) for at in range(PARTITIONS)])
    producer = site.producer()
    with ExitStack() as daemons:
        owner = daemons.enter_context(site.daemon("running"))
        for sent in [signal.SIGKILL, signal.SIGTERM] * options.turns:
            # An owner that starts alone runs before it has joined the group.
            time.sleep(2)
            standby = daemons.enter_context(site.daemon("standby"))
            await_output(site, producer, reader, MIDNIGHT + devices)
            began = time.monotonic()
            owner.process.send_signal(sent)
            owner.process.wait()
            await_output(site, producer, reader, MIDNIGHT + devices)
            yield {"devices": devices, "signal": sent.name, "seconds": round(time.monotonic() - began, 2)}
            owner = standby
    reader.close()


def restore(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    devices = options.devices or 10_000_000
    with site.daemon("running") as daemon:
        empty = rig.memory(daemon.process)
    learn(site, devices)
    for _ in range(options.turns):
        began = time.monotonic()
        with site.daemon("running") as daemon:
            seconds, each = time.monotonic() - began, (rig.memory(daemon.process) - empty) / devices
        yield {"devices": devices, "seconds": round(seconds, 2), "bytes each": round(each, 1)}


def shards(site: Site, options: argparse.Namespace) -> Iterator[dict[str, object]]:
    site.run(f"mock --kafka --changes 0 --logs {options.logs}")
    for turn, count in enumerate([1, 2, 4, 8] * options.turns):
        cost = site.run("run --only logs --until-caught-up", SHARDS=str(count), OUTPUT__PREFIX=f"{site.name}_{turn}_")
        yield {"shards": count, "cpu µs a log": round(cost.cpu_seconds / options.logs * 1e6, 2)}


def idle(site: Site, _: argparse.Namespace) -> Iterator[dict[str, object]]:
    site.settings["OUTPUT__PARTITIONS"] = "4"
    with site.daemon("running", "run") as daemon:
        process = psutil.Process(daemon.process.pid)
        for after in ("the start", "a mock day"):
            if after == "a mock day":
                site.run("mock --kafka")
            time.sleep(30)
            before = sum(process.cpu_times()[:2])
            time.sleep(60)
            cpu = round((sum(process.cpu_times()[:2]) - before) / 60 * 100, 2)
            resident, own = (round(rig.memory(daemon.process, kind) / 2**20, 1) for kind in ("VmRSS", "RssAnon"))
            yield {"after": after, "% of a core": cpu, "MiB": resident, "MiB without code": own}


def main() -> None:
    measurements = {"take-over": take_over, "restore": restore, "shards": shards, "idle": idle}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measurements", nargs="+", choices=measurements)
    parser.add_argument("--terrace", default=rig.TERRACE)
    parser.add_argument("--devices", type=int)
    parser.add_argument("--logs", type=int, default=1_000_000)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    rig.require_servers()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.measurements:
            site = Site(options.terrace, Path(scratch))
            site.settings["OUTPUT__PARTITIONS"] = str(PARTITIONS)
            for figures in measurements[name](site, options):
                print(json.dumps({"measurement": name} | figures, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
