"""Runs terrace on the servers of scripts/servers, and says what it cost."""

import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka import Producer

ROOT = Path(__file__).resolve().parent.parent
TERRACE = str(ROOT / "target" / "release" / "terrace")
LIMIT_SECONDS = 120


def require_servers() -> None:
    if "TERRACE_SERVERS" not in os.environ:
        sys.exit('first run: eval "$(scripts/servers start)"')


def sql(*commands: str) -> str:
    psql = ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", os.environ["TERRACE__POSTGRES__URL"]]
    return subprocess.check_output([*psql, *(f"-c{one}" for one in commands)], text=True)


def send(producer: Producer, topic: str, value: bytes, key: bytes | None = None, partition: int = -1) -> None:
    while True:
        with suppress(BufferError):
            return producer.produce(topic, value, key, partition)
        producer.poll(0.01)


def memory(process: subprocess.Popen[bytes], kind: str = "VmHWM") -> int:
    """In bytes: by default the peak resident size. A process that has ended has none."""
    figure = Path(f"/proc/{process.pid}/status").read_text().partition(f"{kind}:")[2]
    return int(figure.split()[0]) * 1024 if figure else 0


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float


def finish(process: subprocess.Popen[bytes]) -> Cost:
    """Waits for a process that has just been started. If it fails, the benchmark ends."""
    began, peak = time.monotonic(), 0
    while (ended := os.wait4(process.pid, os.WNOHANG))[0] == 0:
        # The peak that wait4 gives is never below that of the parent.
        peak = max(peak, memory(process))
        time.sleep(0.005)
    if ended[1] != 0:
        sys.exit(f"{process.args!r} failed")
    return Cost(time.monotonic() - began, ended[2].ru_utime + ended[2].ru_stime, peak / 2**20)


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
        sys.exit(f"terrace did not come to be {health}")


class Site:
    """Topics and a schema of its own. `folder` holds its config."""

    def __init__(self, terrace: str, folder: Path) -> None:
        self.name, self.terrace, self.folder = f"bench{time.time_ns()}", terrace, folder
        self.client = {"bootstrap.servers": os.environ["TERRACE__KAFKA__BROKERS"]}
        self.settings = {"OUTPUT__PREFIX": f"{self.name}_", "POSTGRES__SCHEMA": self.name}
        self.settings |= {"LOGS__TOPICS": self.name, "CHANGES__TOPICS": f"{self.name}_db"}
        self.settings |= {"ADMIN__LISTEN": "127.0.0.1:0"}

    def configure(self, config: str) -> None:
        (self.folder / "development.toml").write_text(config)

    def producer(self, codec: str = "lz4") -> Producer:
        return Producer({**self.client, "compression.type": codec, "partitioner": "murmur2_random", "linger.ms": 20})

    def start(self, arguments: str, **settings: str) -> subprocess.Popen[bytes]:
        variables = {f"TERRACE__{key}": value for key, value in (self.settings | settings).items()}
        command = [self.terrace, "--config-dir", str(self.folder), *arguments.split()]
        environment = os.environ | variables | {"TERRACE_LOG": "warn"}
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)

    def run(self, arguments: str, **settings: str) -> Cost:
        return finish(self.start(arguments, **settings))

    @contextmanager
    def daemon(self, health: str, arguments: str = "run --only logs") -> Iterator[Daemon]:
        with socket.create_server(("127.0.0.1", 0)) as spare:
            port = spare.getsockname()[1]
        with self.start(arguments, ADMIN__LISTEN=f"127.0.0.1:{port}") as process:
            try:
                daemon = Daemon(process, port)
                daemon.wait_until(health)
                yield daemon
            finally:
                process.terminate()
