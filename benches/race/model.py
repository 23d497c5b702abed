#!/usr/bin/env python3
"""The rules of docs/logs.md and docs/event-time.md for the shipped gmall layout, as a slow batch program.

    model.py LOGS.jsonl OUT_DIR [--only split | --unfinished]

Compares OUT_DIR/<topic>.jsonl with what the logs must give, as JSON values in any order, and exits
with 1 on a difference. It covers input that has no late records, read to its end.
"""

import argparse
import json
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Record = dict[str, Any]
DAY_MS, ZONE_MS, BOUNCE_MS, WINDOW_MS = 86_400_000, 8 * 3_600_000, 10_000, 10_000
PAGE, START, DISPLAY, ACTION, ERROR = (f"dwd_traffic_{n}_log" for n in ("page", "start", "display", "action", "error"))
VISITOR, BOUNCE = "dwd_traffic_unique_visitor_detail", "dwd_traffic_user_jump_detail"
WINDOW, DEAD = "dws_traffic_page_view_window", "terrace_dead_letters"
GROUP_BY = ("vc", "ch", "ar", "is_new")


def day(log: Record) -> int:
    return int(log["ts"] + ZONE_MS) // DAY_MS


def is_entry(log: Record) -> bool:
    return not log["page"].get("last_page_id")


def parse(line: bytes) -> Record | None:
    try:
        log = json.loads(line)
        valid = (
            log["common"]["mid"]
            and isinstance(log["ts"], int)
            and (log.get("start") or log.get("page") or log.get("err"))
        )
    except (ValueError, KeyError, TypeError):
        return None
    return log if valid else None


def repair(log: Record, first_days: dict[str, int]) -> None:
    device, today = log["common"]["mid"], day(log)
    claims_new = log["common"].get("is_new") == "1"
    if device not in first_days or today < first_days[device]:
        first_days[device] = today if claims_new else today - 1
    if claims_new and today > first_days[device]:
        log["common"]["is_new"] = "0"


def split(log: Record) -> Iterator[tuple[str, Record]]:
    def without(*keys: str) -> Record:
        return {key: value for key, value in log.items() if key not in keys}

    if log.get("err") is not None:
        yield ERROR, log
    if log.get("start") is not None:
        yield START, without("err")
    elif log.get("page") is not None:
        yield PAGE, without("err", "displays", "actions")
        for topic, many, one in ((DISPLAY, "displays", "display"), (ACTION, "actions", "action")):
            for element in log.get(many) or []:
                yield topic, {"common": log["common"], "page": log["page"], one: element, "ts": log["ts"]}


def visitors(pages: list[Record]) -> list[Record]:
    first: dict[tuple[str, int], Record] = {}
    for log in sorted(filter(is_entry, pages), key=lambda log: log["ts"]):
        first.setdefault((log["common"]["mid"], day(log)), log)
    return list(first.values())


def bounces(pages: list[Record]) -> Iterator[Record]:
    by_device = defaultdict(list)
    for log in pages:
        by_device[log["common"]["mid"]].append(log)
    for own in by_device.values():
        for entry in filter(is_entry, own):
            start = entry["ts"]
            end = min([start + BOUNCE_MS] + [log["ts"] for log in own if is_entry(log) and log["ts"] > start])
            if not any(start <= log["ts"] < end for log in own if not is_entry(log)):
                yield entry


def windows(out: dict[str, list[Record]]) -> Iterator[Record]:
    sums: dict[tuple[Any, ...], Counter[str]] = defaultdict(Counter)

    def row(log: Record) -> Counter[str]:
        return sums[(log["ts"] // WINDOW_MS * WINDOW_MS, *(log["common"].get(key) for key in GROUP_BY))]

    for log in out[PAGE]:
        row(log).update(pv_ct=1, sv_ct=int(is_entry(log)), dur_sum=log["page"].get("during_time") or 0)
    for topic, measure in ((VISITOR, "uv_ct"), (BOUNCE, "uj_ct")):
        for log in out[topic]:
            row(log)[measure] += 1
    for (start, *group), total in sums.items():
        yield {
            "window_start": start,
            "window_end": start + WINDOW_MS,
            **dict(zip(GROUP_BY, group, strict=True)),
            **{measure: total[measure] for measure in ("pv_ct", "sv_ct", "uv_ct", "uj_ct", "dur_sum")},
        }


def expected(path: Path, event_time: bool) -> tuple[dict[str, list[Record]], int]:
    out: dict[str, list[Record]] = {topic: [] for topic in (PAGE, START, DISPLAY, ACTION, ERROR)}
    first_days: dict[str, int] = {}
    dead = 0
    for line in filter(bytes.strip, path.read_bytes().split(b"\n")):
        if (log := parse(line)) is None:
            dead += 1
            continue
        repair(log, first_days)
        for topic, record in split(log):
            out[topic].append(record)
    if event_time:
        out[VISITOR], out[BOUNCE] = visitors(out[PAGE]), list(bounces(out[PAGE]))
        out[WINDOW] = list(windows(out))
    return out, dead


def read(folder: Path, topic: str) -> list[Record]:
    path = folder / f"{topic}.jsonl"
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line] if path.exists() else []


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", choices=["split"], help="leave out visitors, bounces and windows")
    parser.add_argument(
        "--unfinished",
        action="store_true",
        help="the stream goes on, so its last minute may still wait for the watermark",
    )
    args = parser.parse_args()
    want, dead = expected(args.logs, event_time=args.only is None)
    open_from = max(log["ts"] for log in want[PAGE]) - 60_000 if args.unfinished else math.inf

    def settled(topic: str, records: list[Record]) -> Counter[str]:
        waits = topic in (VISITOR, BOUNCE, WINDOW)
        return Counter(
            json.dumps(r, sort_keys=True)
            for r in records
            if not waits or r["window_end" if topic == WINDOW else "ts"] < open_from
        )

    wrong = abs(len(read(args.out, DEAD)) - dead)
    print(f"{DEAD}: {dead} expected, off by {wrong}")
    for topic, records in want.items():
        ours, theirs = settled(topic, records), settled(topic, read(args.out, topic))
        missing, extra = ours - theirs, theirs - ours
        wrong += missing.total() + extra.total()
        print(f"{topic}: {len(records)} expected, {missing.total()} missing, {extra.total()} extra")
        for label, sample in (("missing", missing), ("extra", extra)):
            if sample:
                print(f"  first {label}: {next(iter(sample))[:400]}")
    print(f"{wrong} records differ")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
