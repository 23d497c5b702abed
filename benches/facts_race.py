#!/usr/bin/env python3
"""Drains one backlog of mock changes into dwd_trade_order_detail with each entrant in turn, exactly once.

    eval "$(scripts/servers start)"
    benches/facts_race.py terrace flink flink:2 terrace-all

`terrace` runs that one rule, as the peer does; `terrace-all` runs all twelve; `flink:N` sets the parallelism.
Rates are taken between 30% and 95% of the backlog, so that starting and warming a JVM cost the peer nothing. Memory is
the peak resident size. Entrants that wrote the same rows have the same digest.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

import rig
from rig import ROOT

PEER = ROOT / "benches" / "flink"
INPUT, OUTPUT = "topic_db", "dwd_trade_order_detail"
PARTITIONS, COMMIT_MS, LIMIT_SECONDS = 4, 1000, 300


class Race:
    def __init__(self, options: argparse.Namespace, brokers: str, scratch: Path) -> None:
        self.options, self.brokers, self.scratch = options, brokers, scratch
        self.admin = AdminClient({"bootstrap.servers": brokers})
        if any(not topic.startswith("__") for topic in self.admin.list_topics(timeout=30).topics):
            sys.exit("the race deletes topics, so it needs a broker that has none: restart scripts/servers")
        self.recreate(INPUT)
        self.details = self.fill()

    def recreate(self, name: str) -> None:
        """Also deletes what the last entrant left."""
        old = [topic for topic in self.admin.list_topics(timeout=30).topics if topic != INPUT and topic[:2] != "__"]
        for deleted in (self.admin.delete_topics(old) if old else {}).values():
            deleted.result()
        self.admin.create_topics([NewTopic(name, PARTITIONS, 1)])[name].result()
        os.sync()
        time.sleep(2)  # a new topic has no leader for a moment

    def changes(self) -> Iterator[bytes]:
        for day in range(self.options.days):
            traffic = ["--day", str(date(2024, 6, 1) + timedelta(day)), "--changes", str(self.options.changes)]
            command = [self.options.terrace, "mock", "--logs", "0", *traffic, "--out", self.scratch]
            subprocess.run(command, check=True, capture_output=True)
            with (self.scratch / "changes.jsonl").open("rb") as lines:
                yield from lines

    def fill(self) -> int:
        """Deals the changes out in turn, so that every order spans partitions. Returns how many details there are."""
        producer = Producer({"bootstrap.servers": self.brokers, "compression.type": "lz4", "enable.idempotence": True})
        details, line = 0, b""
        for index, line in enumerate(self.changes()):
            details += line.startswith(b'{"database":"gmall","table":"order_detail","type":"insert"')
            rig.send(producer, INPUT, line, partition=index % PARTITIONS)
        closing = {"database": "gmall", "table": "other", "type": "insert", "ts": json.loads(line)["ts"] + 3600}
        for partition in range(PARTITIONS):
            producer.produce(INPUT, json.dumps(closing | {"data": {}}).encode(), partition=partition)
        producer.flush()
        return details

    def start(self, entrant: str) -> psutil.Popen:
        name, _, parallelism = entrant.partition(":")
        others = tomllib.loads((ROOT / "config" / "gmall.toml").read_text())["facts"]["rules"].keys() - {OUTPUT}
        config = [f'app_id = "race{time.time_ns()}"', f'commit_interval = "{COMMIT_MS}ms"']
        config += ['admin.listen = "127.0.0.1:0"', f'kafka.brokers = "{self.brokers}"']
        config += [f"facts.rules.{topic}.enabled = false" for topic in others if name == "terrace"]
        (self.scratch / "development.toml").write_text("\n".join(config))
        command = [self.options.terrace, "--config-dir", str(self.scratch), "run", "--only", "facts"]
        if name == "flink":
            command = ["java", f"-Xmx{self.options.heap}", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={self.scratch}"]
            command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
            command += ["-cp", f"{PEER}/target/classes:{PEER}/target/lib/*"]
            command += ["SqlJob", self.brokers, str(COMMIT_MS), parallelism or "1"]
        environment = {key: value for key, value in os.environ.items() if not key.startswith("TERRACE_")}
        with (self.scratch / "entrant.log").open("wb") as log:
            return psutil.Popen(command, env=environment, stdout=log, stderr=log)

    def progress(self) -> float:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        ends = {TopicPartition(OUTPUT, partition): latest for partition in range(PARTITIONS)}
        answers = self.admin.list_offsets(ends, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        return float(sum(answer.result().offset for answer in answers.values())) / self.details

    def drain(self, process: psutil.Popen) -> dict[str, float]:
        began, marks, memory, early_memory = time.monotonic(), list[tuple[float, float, float]](), 0, 0
        while (done := self.progress()) < 1 or len(marks) < 2:
            if process.poll() is not None or time.monotonic() - began > LIMIT_SECONDS:
                sys.exit(f"stopped or timed out at {done:.0%}:\n{(self.scratch / 'entrant.log').read_text()[-3000:]}")
            memory = max(memory, process.memory_info().rss)
            early_memory = memory if done <= 0.1 else early_memory
            if len(marks) < 2 and done >= (0.3, 0.95)[len(marks)]:
                marks.append((done, time.monotonic(), sum(process.cpu_times()[:2])))
            time.sleep(0.05)
        share, wall, cpu = (last - first for first, last in zip(*marks, strict=True))
        records = max(share * self.options.changes * self.options.days, 1)
        figures = {"changes/s": records / wall, "cpu µs": cpu / records * 1e6}
        return figures | {"MiB": memory / 2**20, "MiB in the first tenth": early_memory / 2**20}

    def committed(self) -> Iterator[bytes]:
        settings = {"group.id": "race", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer({"bootstrap.servers": self.brokers, "fetch.queue.backoff.ms": 5, **settings})
        consumer.assign([TopicPartition(OUTPUT, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
        ended = set[int | None]()
        while len(ended) < PARTITIONS:
            for message in consumer.consume(10_000, 0.1):
                if (error := message.error()) is None:
                    yield message.value() or b""
                elif error.code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
        consumer.close()

    def run(self, entrant: str) -> dict[str, float]:
        self.recreate(OUTPUT)
        process = self.start(entrant)
        try:
            figures = self.drain(process)
            time.sleep(2 + 2 * COMMIT_MS / 1000)
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()
        digests = [digest(row) for row in self.committed()]
        return figures | {"wrong count": len(digests) - self.details, "digest": sum(digests)}


def digest(row: bytes) -> int:
    """The same however the columns are ordered and the numbers spelt."""
    columns = json.loads(row, parse_int=lambda text: f"{text}.00", parse_float=lambda text: f"{Decimal(text):.2f}")
    return zlib.crc32(repr(sorted(columns.items())).encode())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("entrants", nargs="+")
    parser.add_argument("--terrace", default=rig.TERRACE)
    parser.add_argument("--changes", type=int, default=1_000_000, help="in a day")
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--heap", default="1g", help="for the peer")
    options = parser.parse_args()
    names = {entrant.partition(":")[0] for entrant in options.entrants}
    if unknown := names - {"terrace", "terrace-all", "flink"}:
        parser.error(f"unknown entrants: {', '.join(unknown)}")
    rig.require_servers()
    if "flink" in names:
        subprocess.run(["mvn", "-B", "-q", "package"], cwd=PEER, check=True)
    with tempfile.TemporaryDirectory() as scratch:
        race, results = Race(options, os.environ["TERRACE__KAFKA__BROKERS"], Path(scratch)), []
        for entrant in options.entrants:
            results.append(race.run(entrant))
            shown = {"entrant": entrant} | {name: round(value, 1) for name, value in results[-1].items()}
            print(json.dumps(shown, ensure_ascii=False), flush=True)
    return int(any(result["wrong count"] or result["digest"] != results[0]["digest"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
