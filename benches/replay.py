#!/usr/bin/env python3
"""Times `terrace replay` of mock logs, with everything on, beside `jq -c .` on the same file. It needs no server.

Both read from the page cache and write to files. Memory is the replay's peak resident size.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import rig


def timed(command: list[str], output: Path) -> rig.Cost:
    with output.open("wb") as file:
        os.sync()
        return rig.finish(subprocess.Popen(command, stdout=file))


def only_json(source: Path) -> Path:
    """A copy without the lines that are not JSON, since jq stops at the first."""
    target = source.with_suffix(".valid")
    with source.open("rb") as lines, target.open("wb") as file:
        for line in lines:
            with suppress(ValueError):
                json.loads(line)
                file.write(line)
    return target


def turn(terrace: str, logs: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        replay = timed([terrace, "replay", "--logs", str(logs), "--out", out], Path(out, "account"))
    with tempfile.TemporaryDirectory() as out:
        jq = timed(["jq", "-c", ".", str(logs)], Path(out, "copy"))
    return {"replay s": replay.seconds, "jq s": jq.seconds, "ratio": jq.seconds / replay.seconds, "MiB": replay.mib}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--terrace", default=rig.TERRACE)
    parser.add_argument("--logs", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for count in options.logs:
        with tempfile.TemporaryDirectory() as folder:
            mock = [options.terrace, "mock", "--logs", str(count), "--changes", "0", "--out", folder]
            subprocess.run(mock, check=True, stdout=subprocess.DEVNULL)
            logs = only_json(Path(folder, "logs.jsonl"))
            turns = [turn(options.terrace, logs) for _ in range(options.turns)]
        medians = {name: round(statistics.median(one[name] for one in turns), 2) for name in turns[0]}
        print(json.dumps({"logs": count} | medians), flush=True)


if __name__ == "__main__":
    main()
