#!/usr/bin/env python3
"""Apache Kafka and PostgreSQL on loopback, with fresh data, until Ctrl-C.

Needs Java 17, Maven and PostgreSQL's server programs. Jars are kept in the user's cache folder.
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parent / "jvm"
CACHE = Path.home() / ".cache" / "terrace-race"
BROKER = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
controller.listener.names=CONTROLLER
log.dirs={data}
num.partitions=4
offsets.topic.replication.factor=1
offsets.topic.num.partitions=4
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=4
group.initial.rebalance.delay.ms=0
log.segment.delete.delay.ms=0
"""


@dataclass
class Server:
    port: int
    process: subprocess.Popen[bytes]


def build() -> None:
    stale = False
    for source in filter(Path.is_file, SOURCES.rglob("*")):
        copy = CACHE / "jvm" / source.relative_to(SOURCES)
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source.read_bytes())
            stale = True
    done = CACHE / "jvm" / "built"
    if stale or not done.exists():
        done.unlink(missing_ok=True)
        for old in (CACHE / "jvm").glob("*/target"):
            shutil.rmtree(old)
        subprocess.run(["mvn", "-B", "-q", "package"], cwd=CACHE / "jvm", check=True)
        done.touch()


def java(module: str, *arguments: str) -> list[str]:
    target = CACHE / "jvm" / module / "target"
    return [
        "java",
        "-cp",
        f"{target}/classes:{target}/lib/*",
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        *arguments,
    ]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def serving(command: list[str], port: int, folder: Path, user: str | None = None) -> Iterator[Server]:
    log = folder / "log"
    with log.open("wb") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder, user=user)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0 or process.poll() is not None:
                    break
            time.sleep(0.1)
        time.sleep(1)
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
        yield Server(port, process)
    finally:
        process.send_signal(signal.SIGQUIT if "postgres" in command[0] else signal.SIGKILL)
        process.wait()


@contextmanager
def kafka() -> Iterator[Server]:
    build()
    with tempfile.TemporaryDirectory(prefix="kafka-") as name:
        folder, port = Path(name), free_port()
        settings = folder / "server.properties"
        settings.write_text(BROKER.format(port=port, controller=free_port(), data=folder / "data"))
        subprocess.run(
            java("broker", "kafka.tools.StorageTool", "format", "-t", "terraceAAAAAAAAAAAAAAA", "-c", str(settings)),
            check=True,
            capture_output=True,
        )
        with serving(
            java("broker", "-Xmx1g", "-XX:+UseParallelGC", "kafka.Kafka", str(settings)), port, folder
        ) as server:
            yield server


@contextmanager
def postgres() -> Iterator[Server]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        port = free_port()
        if user:
            shutil.chown(name, user)
        subprocess.run(
            [programs / "initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-locale", "-N", "data"],
            cwd=name,
            user=user,
            check=True,
            capture_output=True,
        )
        command = [
            str(programs / "postgres"),
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-k",
            name,
            "-c",
            "shared_buffers=1GB",
            "-c",
            "max_wal_size=8GB",
        ]
        with serving(command, port, Path(name), user) as server:
            yield server


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with kafka() as broker, postgres() as database:
        print(f"export TERRACE__KAFKA__BROKERS=127.0.0.1:{broker.port}")
        print(f"export TERRACE__POSTGRES__URL=postgres://postgres@127.0.0.1:{database.port}/postgres", flush=True)
        try:
            signal.pause()
        except KeyboardInterrupt:
            pass
