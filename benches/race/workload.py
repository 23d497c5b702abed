#!/usr/bin/env python3
"""Writes seeded ODS traffic as JSON Lines on standard output.

    workload.py logs 100000 > logs.jsonl        app tracking logs
    workload.py changes 100000 > changes.jsonl  Maxwell changes of user_info

Sizes and shares follow public samples of the gmall log format: about 600 bytes and five detail
records for each log. Traffic crosses midnight in Asia/Shanghai and is out of order by under 2 s,
never in a way that makes the right answer depend on how it is partitioned.
"""

import argparse
import heapq
import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone

MIDNIGHT_MS = 1_718_380_800_000  # 2024-06-15 00:00 +08:00
MAX_DISORDER_MS = 1_900
PHONES = [
    ("Xiaomi", "Xiaomi Mix2 ", "Android 11.0"),
    ("iPhone", "iPhone 13", "iOS 15.3.1"),
    ("Huawei", "Huawei Mate 30", "Android 10.0"),
    ("vivo", "vivo x90", "Android 13.0"),
]
CHANNELS = ["Appstore", "xiaomi", "huawei", "oppo", "wandoujia", "web"]
VERSIONS = ["v2.1.134", "v2.1.132", "v2.1.111", "v2.0.1"]
PAGES = ["search", "good_list", "good_detail", "good_detail", "cart", "trade", "payment", "mine"]
WITH_DISPLAYS = {"home", "good_list", "good_detail", "search"}
ACTIONS = ["favor_add", "cart_add", "cart_remove", "get_coupon"]
KEYWORDS = ["小米手机", "口红", "图书", "iphone 13", '电视 55"']
ERROR = json.dumps(" Exception in thread \\  java.net.SocketTimeoutException\\n \\tat app.Net.read(Net.java:42)")
DIRTY = ['{"common":{"mid":"mid_1"', "GET /applog 502", "[1,2,3]", '{"page":{"page_id":"home"},"ts":1718380800000}']


def common(rng: random.Random, device: int, is_new: bool) -> str:
    brand, model, system = PHONES[device % len(PHONES)]
    user = f'"uid":"{device * 7 % 999_983}",' if device % 9 else ""
    return (
        f'"common":{{"ar":"{device % 34 + 1}","ba":"{brand}","ch":"{CHANNELS[device % 6]}",'
        f'"is_new":"{int(is_new)}","md":"{model}","mid":"mid_{device}","os":"{system}",'
        f'"sid":"{rng.getrandbits(128):032x}",{user}"vc":"{VERSIONS[device // 7 % 4]}"}}'
    )


def error(rng: random.Random) -> str:
    return f'"err":{{"error_code":{rng.randint(1001, 4001)},"msg":{ERROR}}},' if rng.random() < 0.03 else ""


def page(rng: random.Random, shared: str, name: str, last: str | None, ts: int, stay: int) -> str:
    actions = displays = item = ""
    if name == "good_detail":
        item = f'"item":"{rng.randint(1, 5000)}","item_type":"sku_id",'
    elif name == "good_list":
        item = f'"item":{json.dumps(rng.choice(KEYWORDS), ensure_ascii=False)},"item_type":"keyword",'
    if name in ("good_detail", "cart") and rng.random() < 0.6:
        actions = (
            '"actions":['
            + ",".join(
                f'{{"action_id":"{rng.choice(ACTIONS)}","item":"{rng.randint(1, 5000)}","item_type":"sku_id","ts":{ts + 300 * n}}}'
                for n in range(1, rng.randint(2, 3))
            )
            + "],"
        )
    if name in WITH_DISPLAYS:
        displays = (
            '"displays":['
            + ",".join(
                f'{{"item":"{rng.getrandbits(12)}","item_type":"sku_id","pos_id":{n % 5 + 1},"pos_seq":{n}}}'
                for n in range(rng.randint(4, 11))
            )
            + "],"
        )
    previous = f'"last_page_id":"{last}",' if last else ""
    return (
        f"{{{actions}{shared},{displays}{error(rng)}"
        f'"page":{{"during_time":{stay},{item}{previous}"page_id":"{name}"}},"ts":{ts}}}'
    )


def visit(rng: random.Random, device: int, is_new: bool, ts: int) -> Iterator[tuple[int, str]]:
    shared = common(rng, device, is_new)
    if rng.random() < 0.6:
        yield (
            ts,
            (
                f'{{{shared},{error(rng)}"start":{{"entry":"icon","loading_time":{rng.randint(900, 19000)},'
                f'"open_ad_id":{rng.randint(1, 20)},"open_ad_ms":{rng.randint(900, 9000)},"open_ad_skip_ms":0}},"ts":{ts}}}'
            ),
        )
    name, last = "home", None
    for _ in range(1 if rng.random() < 0.2 else rng.randint(2, 9)):
        stay = rng.randint(1000, 12000)
        yield ts, page(rng, shared, name, last, ts, stay)
        name, last, ts = rng.choice(PAGES), name, ts + stay


def logs(rng: random.Random, count: int, devices: int, hours: float) -> Iterator[str]:
    span_ms = hours * 3_600_000
    now = MIDNIGHT_MS - span_ms / 2
    first_visits: dict[int, tuple[float, bool]] = {}
    last_visits: dict[int, int] = {}
    waiting: list[tuple[int, str]] = []
    while True:
        now += rng.expovariate(count / 5.2 / span_ms)
        device = rng.randrange(devices)
        if last_visits.get(device) == int(now):
            continue  # two entries at one instant would leave the day's visitor open
        last_visits[device] = int(now)
        first_at, is_new = first_visits.setdefault(device, (now, rng.random() < 0.5))
        if now - first_at > 2 * MAX_DISORDER_MS:
            is_new = rng.random() < 0.15  # its cache was cleared: the flag to repair
        for ts, record in visit(rng, device, is_new, int(now)):
            arrival = ts + rng.randrange(MAX_DISORDER_MS)
            heapq.heappush(waiting, (min(arrival, MIDNIGHT_MS - 1) if ts < MIDNIGHT_MS else arrival, record))
        while waiting and waiting[0][0] <= now:
            yield rng.choice(DIRTY) if rng.random() < 0.001 else heapq.heappop(waiting)[1]


def changes(rng: random.Random, keys: int) -> Iterator[str]:
    rows: dict[int, dict[str, object]] = {}
    step = 0
    while True:
        step += 1
        ts = MIDNIGHT_MS // 1000 + step // 500
        stamp = datetime.fromtimestamp(ts, timezone(timedelta(hours=8))).strftime("%Y-%m-%d %H:%M:%S")
        key = rng.randrange(1, keys + 1)
        extra: dict[str, object] = {}
        if key not in rows:
            kind = "insert"
            row = rows[key] = {
                "id": key,
                "login_name": f"u{rng.getrandbits(40):x}",
                "nick_name": "阿明",
                "passwd": None,
                "name": rng.choice(["王一", "李二", "O'Neil"]),
                "phone_num": f"100{key:08}",
                "email": f"u{key}@example.com",
                "user_level": "1",
                "birthday": f"19{rng.randint(60, 99)}-0{rng.randint(1, 9)}-1{key % 10}",
                "gender": rng.choice(["M", "F", None]),
                "create_time": stamp,
                "operate_time": None,
            }
        elif rng.random() < 0.03:
            kind, row = "delete", rows.pop(key)
        else:
            kind, row = "update", rows[key]
            new = {"user_level": str(rng.randint(1, 5)), "operate_time": stamp}
            extra = {"old": {column: row[column] for column in new if row[column] != new[column]}}
            row.update(new)
        yield json.dumps(
            {
                "database": "gmall",
                "table": "user_info",
                "type": kind,
                "ts": ts,
                "xid": step,
                "commit": True,
                "data": row,
                **extra,
            },
            ensure_ascii=False,
            separators=(",", ":"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["logs", "changes"])
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keys", type=int, help="distinct devices or rows (default: count / 10, count / 2)")
    parser.add_argument("--hours", type=float, default=0.25, help="event time that the logs span")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    if args.kind == "logs":
        records = logs(rng, args.count, args.keys or max(1, args.count // 10), args.hours)
    else:
        records = changes(rng, args.keys or max(1, args.count // 2))
    for _, record in zip(range(args.count), records, strict=False):
        sys.stdout.buffer.write(record.encode() + b"\n")


if __name__ == "__main__":
    main()
