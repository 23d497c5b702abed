#!/usr/bin/env python3
"""Runs terrace and its peers one after another on the same servers and the same input.

    race.py logs terrace flink streams        drain a backlog of logs into the five topics
    race.py check terrace flink streams       the same on less input, compared with model.py
    race.py latency terrace flink streams     from the producer to a read_committed reader, at 2,000 logs/s
    race.py start terrace flink streams       from launch to the first committed output
    race.py dimensions terrace flink          drain a backlog of changes into a type 1 table

Rates are taken between 30% and 95% of the backlog, so that starting and warming a JVM cost the peers
nothing. Memory is the peak resident size. A peer's name takes a parallelism (flink:2), and a peer that is a fifth
slower than another in the first turn sits out the rest. terrace:off has no event time, and terrace:watched has its page
and its metrics fetched each second. NAME=COMMAND runs any other program with {brokers}, {count} and {commit_ms} filled
in. Run terrace from its checkout.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import model
import psutil
import psycopg
import servers
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

HERE = Path(__file__).resolve().parent
MARKER_IDS, MARKER_EVERY = 1_000_000_000, 1000
OUTPUTS = [
    model.PAGE,
    model.START,
    model.DISPLAY,
    model.ACTION,
    model.ERROR,
    model.DEAD,
    model.VISITOR,
    model.BOUNCE,
    model.WINDOW,
]
COLUMNS = "id,login_name,name,user_level,birthday,gender,create_time,operate_time"
COUNTS = {"logs": 2_000_000, "check": 100_000, "latency": 40_000, "start": 100_000, "dimensions": 2_000_000}
PEERS = ("flink", "streams")
Figures = dict[str, float]


def workload(kind: str, count: int, seed: int) -> Path:
    path = servers.CACHE / f"{kind}-{count}-{seed}.jsonl"
    if not path.exists():
        with path.with_suffix(".part").open("wb") as out:
            subprocess.run(
                [sys.executable, HERE / "workload.py", kind, str(count), "--seed", str(seed)], stdout=out, check=True
            )
        path.with_suffix(".part").rename(path)
    return path


def between(line: bytes, before: bytes, after: bytes) -> bytes:
    return line.partition(before)[2].partition(after)[0]


def cpu_seconds(process: psutil.Process) -> float:
    total = sum(process.cpu_times()[:4])
    for child in process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return float(total)


def watch(process: psutil.Popen, admin: str) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while process.returncode is None:
        time.sleep(1)
        for path in ("", "metrics"):
            with suppress(OSError), direct.open(f"http://{admin}/{path}") as answer:
                answer.read()


def show(label: dict[str, str], figures: Figures) -> None:
    print(
        json.dumps(label | {name: round(value, 1) for name, value in figures.items()}, ensure_ascii=False), flush=True
    )


class Race:
    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.options = options
        self.broker, self.database = stack.enter_context(servers.kafka()), stack.enter_context(servers.postgres())
        self.brokers = f"127.0.0.1:{self.broker.port}"
        self.url = f"postgres://postgres@127.0.0.1:{self.database.port}/postgres"
        self.admin = AdminClient({"bootstrap.servers": self.brokers})
        self.sql = stack.enter_context(psycopg.connect(self.url, autocommit=True))
        self.producer = Producer(
            {
                "bootstrap.servers": self.brokers,
                "compression.type": "lz4",
                "partitioner": "murmur2_random",
                "sticky.partitioning.linger.ms": 0,
                "enable.idempotence": True,
                "log_level": 3,
            }
        )
        self.reset(keep=[], create=["topic_log", "topic_db"])

    def reset(self, keep: list[str], create: list[str]) -> None:
        old = [
            topic
            for topic in self.admin.list_topics(timeout=30).topics
            if topic not in keep and not topic.startswith("__")
        ]
        for deleted in (self.admin.delete_topics(old) if old else {}).values():
            deleted.result()
        for created in self.admin.create_topics(
            [NewTopic(topic, self.options.partitions, 1) for topic in create]
        ).values():
            created.result()
        self.sql.execute("DROP SCHEMA IF EXISTS dim, terrace CASCADE")
        self.sql.execute("CHECKPOINT")
        os.sync()
        # For a moment a new topic has no leader, or the broker still answers for the deleted one.
        for _ in range(25):
            if all(self.is_fresh(topic) for topic in create):
                return
            time.sleep(0.2)
        # The abort of a killed entrant's transaction can leave a marker in the new topic.
        self.reset(keep, create)

    def is_fresh(self, topic: str) -> bool:
        with suppress(KafkaException):
            return self.written(topic) == 0
        return False

    def send(self, topic: str, value: bytes, key: bytes | None) -> None:
        while True:
            with suppress(BufferError):
                return self.producer.produce(topic, value, key)
            self.producer.poll(0.01)

    def send_log(self, line: bytes) -> None:
        self.send("topic_log", line.rstrip(), between(line, b'"mid":"', b'"') if self.options.keyed else None)

    def reader(self, topic: str) -> Consumer:
        consumer = Consumer(
            {
                "bootstrap.servers": self.brokers,
                "group.id": "race",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "isolation.level": "read_committed",
                "fetch.wait.max.ms": 10,
                "fetch.queue.backoff.ms": 5,
            }
        )
        consumer.assign(
            [TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(self.options.partitions)]
        )
        return consumer

    def committed(self, topic: str) -> Iterator[bytes]:
        consumer, ended = self.reader(topic), set[int | None]()
        while len(ended) < self.options.partitions:
            for message in consumer.consume(10_000, 0.1):
                if (error := message.error()) is None:
                    yield message.value() or b""
                elif error.code() == KafkaError._PARTITION_EOF:
                    ended.add(message.partition())
        consumer.close()

    def written(self, topic: str) -> int:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        ends = {TopicPartition(topic, partition): latest for partition in range(self.options.partitions)}
        return sum(
            end.result().offset
            for end in self.admin.list_offsets(ends, isolation_level=IsolationLevel.READ_UNCOMMITTED).values()
        )

    def command(self, entrant: str, scratch: str) -> list[str]:
        options, job = self.options, "dimensions" if self.options.race == "dimensions" else "logs"
        if "=" in entrant:
            return shlex.split(
                entrant.split("=", 1)[1].format(brokers=self.brokers, count=options.count, commit_ms=options.commit_ms)
            )
        name, _, parallelism = entrant.partition(":")
        jvm = [f"-Xmx{options.heap}", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={scratch}"]
        shared, parallelism = [self.brokers, str(options.commit_ms)], parallelism or "1"
        jdbc = f"jdbc:postgresql://127.0.0.1:{self.database.port}/postgres?user=postgres"
        return {
            ("terrace", job): [options.terrace, "run", "--only", job],
            ("flink", "logs"): servers.java("flink", *jvm, "peers.FlinkLogs", *shared, parallelism),
            ("streams", "logs"): servers.java(
                "streams", *jvm, "peers.StreamsLogs", *shared, "keyed" if options.keyed else "unkeyed", parallelism
            ),
            ("flink", "dimensions"): servers.java(
                "flink", *jvm, "peers.FlinkDimensions", *shared, parallelism, jdbc, str(options.batch)
            ),
            ("flink-by-row", "dimensions"): servers.java(
                "flink", *jvm, "peers.FlinkDimensions", *shared, parallelism, jdbc, "1"
            ),
        }[name, job]

    @contextmanager
    def running(self, entrant: str) -> Iterator[psutil.Popen]:
        admin = f"127.0.0.1:{servers.free_port()}"
        environment = os.environ | {
            "TERRACE__KAFKA__BROKERS": self.brokers,
            "TERRACE__POSTGRES__URL": self.url,
            "TERRACE__APP_ID": f"race{time.time_ns()}",
            "TERRACE__COMMIT_INTERVAL": f"{self.options.commit_ms}ms",
            "TERRACE__ADMIN__LISTEN": admin,
        }
        if event_time := "off" if entrant == "terrace:off" else self.options.event_time:
            environment["TERRACE__LOGS__EVENT_TIME__ENABLED"] = str(event_time == "on").lower()
        if entrant == "terrace" and self.options.race == "dimensions":
            subprocess.run([self.options.terrace, "migrate"], env=environment, check=True, capture_output=True)
            self.sql.execute(
                "INSERT INTO terrace.table_process (source_table, sink_table, sink_columns, sink_pk)"
                " VALUES ('member', 'dim_member', %s, 'id')",
                [COLUMNS],
            )
        with tempfile.TemporaryDirectory() as scratch, (servers.CACHE / "entrant.log").open("wb") as log:
            process = psutil.Popen(self.command(entrant, scratch), env=environment, stdout=log, stderr=log)
            if entrant == "terrace:watched":
                threading.Thread(target=watch, args=(process, admin)).start()
            try:
                yield process
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                process.wait()

    def require_running(self, process: psutil.Popen, began: float, done: float) -> None:
        if process.poll() is not None or time.monotonic() - began > self.options.limit:
            said = (servers.CACHE / "entrant.log").read_text(errors="replace")[-2000:]
            raise RuntimeError(f"stopped or timed out at {done:.0%}, with code {process.returncode}:\n{said}")

    def drain(self, process: psutil.Popen, server: servers.Server, progress: Callable[[], float]) -> Figures:
        began, marks, memory = time.monotonic(), list[tuple[float, ...]](), 0
        while (done := progress()) < 1 or len(marks) < 2:
            self.require_running(process, began, done)
            memory = max(memory, process.memory_info().rss)
            if len(marks) < 2 and done >= (0.3, 0.95)[len(marks)]:
                marks.append(
                    (done, time.monotonic(), cpu_seconds(process), cpu_seconds(psutil.Process(server.process.pid)))
                )
            time.sleep(0.05)
        share, wall, own, served = (last - first for first, last in zip(*marks, strict=True))
        records = max(share * self.options.count, 1)
        return {
            "records/s": records / wall,
            "cpu µs": own / records * 1e6,
            "server cpu µs": served / records * 1e6,
            "MiB": memory / 2**20,
            "total s": time.monotonic() - began,
        }

    def send_backlog(self) -> tuple[Path, int]:
        """Returns the file of the logs, and how many of them are pages."""
        path, pages = workload("logs", self.options.count, self.options.seed), 0
        for line in path.open("rb"):
            self.send_log(line)
            pages += b'"during_time"' in line
        self.producer.flush()
        return path, pages

    def logs(self) -> Callable[[str], Figures]:
        path, pages = self.send_backlog()

        def run(entrant: str) -> Figures:
            self.reset(keep=["topic_log", "topic_db"], create=OUTPUTS)
            with self.running(entrant) as process:
                figures = self.drain(process, self.broker, lambda: self.written(model.PAGE) / pages)
                time.sleep(2 + 2 * self.options.commit_ms / 1000)
            if self.options.race == "logs":
                return figures | {"wrong": abs(sum(1 for _ in self.committed(model.PAGE)) - pages)}
            with tempfile.TemporaryDirectory() as out:
                for topic in OUTPUTS:
                    Path(out, f"{topic}.jsonl").write_bytes(b"\n".join(self.committed(topic)))
                scope = ["--unfinished"] if self.options.event_time == "on" else ["--only", "split"]
                verdict = subprocess.run(
                    [sys.executable, HERE / "model.py", path, out, *scope], capture_output=True, check=False
                )
            (servers.CACHE / "check.log").write_bytes(verdict.stdout + verdict.stderr)
            return {"wrong": int(verdict.stdout.splitlines()[-1].split()[0])}

        return run

    def latency(self) -> Callable[[str], Figures]:
        lines = workload("logs", self.options.count, self.options.seed).read_bytes().splitlines()

        def feed() -> None:
            began = time.time()
            for index, line in enumerate(lines):
                time.sleep(max(0, began + index / 2000 - time.time()))
                self.send_log(line.rpartition(b',"ts":')[0] + b',"ts":%d}' % (time.time() * 1000))
            self.producer.flush()

        def run(entrant: str) -> Figures:
            self.reset(keep=["topic_db"], create=["topic_log", *OUTPUTS])
            feeder, consumer, delays = threading.Thread(target=feed), self.reader(model.PAGE), []
            with self.running(entrant):
                time.sleep(8)
                feeder.start()
                while feeder.is_alive():
                    if (message := consumer.poll(0.05)) and message.error() is None:
                        delays.append(time.time() * 1000 - json.loads(message.value() or b"")["ts"])
            consumer.close()
            warm = sorted(delays[len(delays) // 2 :])
            return {"p50 ms": warm[len(warm) // 2], "p99 ms": warm[len(warm) * 99 // 100]}

        return run

    def start(self) -> Callable[[str], Figures]:
        self.send_backlog()

        def run(entrant: str) -> Figures:
            self.reset(keep=["topic_log", "topic_db"], create=OUTPUTS)
            consumer = self.reader(model.PAGE)
            # A new reader can take half a second to find the ends of the empty partitions.
            consumer.consume(self.options.partitions, 10)
            began = time.monotonic()
            with self.running(entrant) as process:
                while (message := consumer.poll(0.05)) is None or message.error() is not None:
                    self.require_running(process, began, 0)
                waited = time.monotonic() - began
            consumer.close()
            return {"first output ms": waited * 1000}

        return run

    def dimensions(self) -> Callable[[str], Figures]:
        levels, markers = dict[int, str](), 0
        for index, line in enumerate(workload("changes", self.options.count, self.options.seed).open("rb"), 1):
            line, key = line.rstrip().replace(b'"user_info"', b'"member"'), between(line, b'"id":', b",")
            self.send("topic_db", line, key)
            levels[int(key)] = "" if b'"type":"delete"' in line else between(line, b'"user_level":"', b'"').decode()
            if (
                index % MARKER_EVERY == 0 and b'"type":"delete"' not in line
            ):  # a row of its own, which shows how far the sink is
                markers += 1
                self.send(
                    "topic_db",
                    line.replace(b'"id":' + key, b'"id":%d' % (MARKER_IDS + index)),
                    b"%d" % zlib.crc32(line),
                )
        self.producer.flush()
        want = {(key, level) for key, level in levels.items() if level}

        def progress() -> float:
            with suppress(psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
                return (
                    len(
                        self.sql.execute(
                            "SELECT 1 FROM dim.dim_member WHERE id > %s", [MARKER_IDS], prepare=False
                        ).fetchall()
                    )
                    / markers
                )
            return 0

        def run(entrant: str) -> Figures:
            self.reset(keep=["topic_log", "topic_db"], create=OUTPUTS)
            with self.running(entrant) as process:
                figures = self.drain(process, self.database, progress)
                time.sleep(2 + 2 * self.options.commit_ms / 1000)
            rows = self.sql.execute(
                "SELECT id, user_level::text FROM dim.dim_member WHERE id < %s", [MARKER_IDS]
            ).fetchall()
            return figures | {"wrong": len(want ^ set(rows))}

        return run


def is_outrun(entrant: str, results: dict[str, list[Figures]]) -> bool:
    """Whether it is a peer whose first turn was a fifth slower than another peer's."""
    rates = {name: turns[0].get("records/s", 0) for name, turns in results.items() if name.startswith(PEERS)}
    return entrant in rates and rates[entrant] < 0.8 * max(rates.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("race", choices=COUNTS)
    parser.add_argument("entrants", nargs="+")
    parser.add_argument("--terrace", default="target/release/terrace")
    parser.add_argument("--count", type=int)
    parser.add_argument("--turns", type=int, default=1, help="interleaved; more than one ends with the medians")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keyed", action="store_true", help="logs are partitioned by device (default: at random)")
    parser.add_argument("--partitions", type=int, default=4)
    parser.add_argument(
        "--event-time",
        choices=["on", "off"],
        help="off: terrace does just what the peers do; on: check compares the rest too",
    )
    parser.add_argument("--commit-ms", type=int, default=1000)
    parser.add_argument("--batch", type=int, default=5000, help="rows in a batch of Flink's")
    parser.add_argument("--heap", default="1g", help="for the peers")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one entrant")
    options = parser.parse_args()
    options.count = options.count or COUNTS[options.race]
    results: dict[str, list[Figures]] = {entrant: [] for entrant in options.entrants}
    with ExitStack() as stack:
        run = getattr(Race(options, stack), "logs" if options.race == "check" else options.race)()
        if options.race in ("logs", "latency"):
            # A broker that is still compiling its hot path would cost the first entrant a fifth.
            run(options.entrants[0])
        racing = options.entrants
        for _ in range(options.turns):
            for entrant in racing:
                results[entrant].append(run(entrant))
                show({"entrant": entrant.split("=")[0]}, results[entrant][-1])
            racing = [entrant for entrant in racing if not is_outrun(entrant, results)]
    for entrant, turns in results.items():
        if len(turns) > 1:
            medians = {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}
            show({"median of": entrant.split("=")[0]}, medians)
    return int(any(turn.get("wrong") for turns in results.values() for turn in turns))


if __name__ == "__main__":
    sys.exit(main())
