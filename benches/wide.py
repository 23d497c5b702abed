#!/usr/bin/env python3
"""Times the inputs of shapes.py, and the other commands, at a usual size and at ten times it. One turn each.

    eval "$(scripts/servers start)"
    benches/wide.py logs changes mock resend [--only SHAPE...]

A run is timed from start to exit. The daemon has started once before its input is sent, so its topics exist.
"""

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

import rig
import shapes
from distance import away
from rig import Cost, Site
from shapes import Shape

Measured = Iterator[tuple[str, str, int, Cost]]


@contextmanager
def fresh_site(terrace: str) -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        site = Site(terrace, Path(folder))
        yield site
    admin = AdminClient({**site.client})
    own = [topic for topic in admin.list_topics(timeout=30).topics if site.name in topic]
    for deleted in (admin.delete_topics(own) if own else {}).values():
        deleted.result()
    rig.sql("SET client_min_messages = error", f"DROP SCHEMA IF EXISTS {site.name}, terrace CASCADE", "CHECKPOINT")


def prepare(site: Site, shape: Shape, pipelines: list[str], size: int, times: int) -> Path:
    """Sends the input, and returns a file that holds it too."""
    topic, path = site.name if pipelines == ["logs"] else f"{site.name}_db", site.folder / "input.jsonl"
    admin = AdminClient({**site.client})
    admin.create_topics([NewTopic(topic, shape.partitions)])[topic].result()
    site.configure(shape.config)
    for pipeline in pipelines:
        site.run(f"run --only {pipeline} --until-caught-up")
    producer = site.producer(shape.codec)
    with path.open("wb") as file:
        for number, record in enumerate(map(str.encode, shape.records())):
            if number == times * shape.usual_records if shape.usual_records else file.tell() >= times * size:
                break
            file.write(record + b"\n")
            rig.send(producer, topic, record, partition=number % shape.partitions)
    producer.flush()
    os.sync()
    return path


def drain(options: argparse.Namespace, kind: str, times: int) -> Measured:
    all_shapes, pipelines = (shapes.LOGS, ["logs"]) if kind == "logs" else (shapes.CHANGES, ["facts", "dimensions"])
    for name, shape in all_shapes.items():
        if options.only and name not in options.only:
            continue
        with fresh_site(options.terrace) as site:
            path = prepare(site, shape, pipelines, options.bytes, times)
            size, direct = path.stat().st_size, nullcontext(dict[str, str]())
            with direct if shape.round_trip_ms is None else away(shape.round_trip_ms) as settings:
                for pipeline in pipelines:
                    yield name, pipeline, size, site.run(f"run --only {pipeline} --until-caught-up", **settings)
            if shape == replace(shape, partitions=4, codec="lz4", round_trip_ms=None):
                yield name, "replay", size, site.run(f"replay --{kind} {path} --out {site.folder}/out")
                shutil.rmtree(site.folder / "out")


def mock(options: argparse.Namespace, _: str, times: int) -> Measured:
    traffic = f"mock --logs {100_000 * times} --changes {20_000 * times}"
    with fresh_site(options.terrace) as site:
        cost = site.run(f"{traffic} --out {site.folder}")
        size = sum(path.stat().st_size for path in site.folder.glob("*.jsonl"))
        yield "plain", "files", size, cost
        yield "plain", "Kafka", size, site.run(f"{traffic} --kafka")


def resend(options: argparse.Namespace, _: str, times: int) -> Measured:
    """A wrong setting refuses every log, and a constraint a fifth of the rows. Both are then put right."""
    logs, dimensions = (f"run --only {pipeline} --until-caught-up" for pipeline in ("logs", "dimensions"))
    with fresh_site(options.terrace) as site:
        size = prepare(site, shapes.LOGS["plain"], ["logs"], options.bytes // 10, times).stat().st_size
        yield (
            "topic",
            "refusing",
            size,
            site.run(logs, LOGS__FIELDS__TIME_UNIT="seconds", MAX_DEAD_LETTER_PERCENT="100"),
        )
        yield "topic", "command", size, site.run("dead-letters resend")
        yield "topic", "logs", size, site.run(logs)
    with fresh_site(options.terrace) as site:
        size = prepare(site, shapes.CHANGES["plain"], ["dimensions"], options.bytes // 10, times).stat().st_size
        table, columns = f"{site.name}.member", " text, ".join(shapes.COLUMNS)
        rig.sql(f"CREATE TABLE {table} ({columns} text, PRIMARY KEY (id), CONSTRAINT high CHECK (user_level > '1'))")
        yield "table", "refusing", size, site.run(dimensions)
        rig.sql(f"ALTER TABLE {table} DROP CONSTRAINT high")
        yield "table", "command", size, site.run("dead-letters resend")


def main() -> None:
    parts = {"logs": drain, "changes": drain, "mock": mock, "resend": resend}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--only", nargs="+", metavar="SHAPE")
    parser.add_argument("--terrace", default=rig.TERRACE)
    parser.add_argument("--bytes", type=int, default=20_000_000, help="the usual size")
    parser.add_argument("--times", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    rig.require_servers()
    for part in options.parts:
        for times in options.times:
            for shape, through, size, cost in parts[part](options, part, times):
                figures = {"MB": size / 1e6, "s": cost.seconds, "MB/s": size / 1e6 / cost.seconds}
                figures |= {"cpu ns a byte": cost.cpu_seconds / size * 1e9, "MiB": cost.mib}
                label = {part: shape, "through": through}
                print(json.dumps(label | {name: round(value, 1) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
