"""Inputs unlike those of the races. Each is a seeded stream of records, with the config that reads it."""

import json
import random
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from itertools import count, islice

from rig import ROOT

MIDNIGHT = 1_718_380_800_000
CHINESE = "这款手机的屏幕很清楚，电池也很耐用，物流很快。"
COLUMNS = ["id", "login_name", "name", "user_level", "birthday", "gender", "create_time", "operate_time"]
Records = Iterator[str]
Row = dict[str, object]
compact = partial(json.dumps, ensure_ascii=False, separators=(",", ":"))


@dataclass
class Shape:
    records: Callable[[], Records]
    config: str = ""
    partitions: int = 4
    codec: str = "lz4"
    round_trip_ms: float | None = None
    # In place of the usual size in bytes.
    usual_records: int | None = None


@cache
def plain_lines() -> list[str]:
    """The races' logs from another seed."""
    options = ["logs", "1000000", "--seed", "7", "--hours", "1"]
    command = [sys.executable, str(ROOT / "benches" / "race" / "workload.py"), *options]
    return subprocess.check_output(command, text=True).splitlines()


def plain_logs() -> Records:
    return iter(plain_lines())


def pages(content: Callable[[int], str], channel: str = '"web"') -> Records:
    for number in count():
        common = f'{{"mid":"m{number * 7919 % 50_000}","is_new":"1","ch":{channel},"ar":"{number % 34}","vc":"v2"}}'
        page = f'{{"page_id":"cart","last_page_id":"{"home" if number % 5 else ""}","during_time":{number % 9000}}}'
        yield f'{{"common":{common},"page":{page},{content(number)},"ts":{MIDNIGHT + 3 * number}}}'


def short_logs() -> Records:
    return pages(lambda number: f'"sid":"{number * 2_654_435_761:024x}"')


def long_logs() -> Records:
    displays = [
        f'{{"item":"{n * 7919 % 99_991}","item_type":"sku_id","pos_id":{n % 5},"pos_seq":{n}}}' for n in range(9000)
    ]
    return pages(lambda number: f'"displays":[{",".join(displays[number % 900 :][:7900])}]')


def reviews(is_escaped: bool) -> Records:
    rng, quoted = random.Random(7), partial(json.dumps, ensure_ascii=is_escaped)
    texts = [quoted("".join(rng.choices(CHINESE, k=300))) for _ in range(997)]
    return pages(lambda number: f"{quoted('评论')}:{texts[number % len(texts)]}", quoted("华为应用市场"))


def segment_events() -> Records:
    context = {"locale": "en-GB", "campaign": {"source": "mail"}, "library": {"name": "analytics.js", "version": "4"}}
    products = [{"product_id": f"p{n}", "name": "Board game", "price": 19.9, "quantity": n} for n in range(1, 5)]
    kinds = [
        {"type": "page", "name": "Home", "properties": {"path": "/", "referrer": ""}},
        {"type": "page", "name": "Cart", "properties": {"path": "/cart", "referrer": "https://shop.example/"}},
        {"type": "track", "event": "Order Completed", "properties": {"total": 79.6, "products": products}},
        {"type": "identify", "traits": {"plan": "free"}},
    ]
    bodies = [compact(kind | {"context": context, "integrations": {"All": True}})[1:] for kind in kinds]
    for number in count():
        time = datetime.fromtimestamp((MIDNIGHT + 3 * number) / 1000, UTC).isoformat(timespec="milliseconds")
        head = f'"anonymousId":"a{number * 7919 % 50_021}","messageId":"{number * 2_654_435_761:032x}"'
        yield f'{{{head},"timestamp":"{time}",{bodies[number % len(bodies)]}'


def half_bad_logs() -> Records:
    rng = random.Random(7)
    return (rng.choice([log, log, log[:-20], log.replace('"mid"', '"id"')]) for log in plain_logs())


def device_log(number: int) -> tuple[str, str]:
    """A device with a UUID, and its only log. One in ten is a visitor."""
    device, kind = (
        f"{number * 2_654_435_761 % 2**32:08x}-0000-4000-8000-{number:012x}",
        "start" if number % 10 else "page",
    )
    return device, f'{{"common":{{"mid":"{device}","is_new":"1"}},"{kind}":{{}},"ts":{MIDNIGHT + number}}}'


def rows(keys: int, width: int = 0) -> Iterator[tuple[bool, Row]]:
    """Each row, after whether it is new."""
    rng, known = random.Random(7), set[int]()
    more: Row = {f"attribute_{column}": [column, f"value {column}", None][column % 3] for column in range(width)}
    for step in count():
        key, clock = rng.randrange(keys), f"2024-06-15 00:{step // 30_000 % 60:02}:{step // 500 % 60:02}"
        values = [key, f"u{key * 2_654_435_761:x}", "王一", str(rng.randint(1, 5)), "1990-01-11", "F", clock, clock]
        yield key not in known, dict(zip(COLUMNS, values, strict=True)) | {"email": f"u{key}@example.com"} | more
        known.add(key)


def maxwell(table: Callable[[int], str] = lambda _: "member", keys: int = 1_000_000, width: int = 0) -> Records:
    for step, (is_new, row) in enumerate(rows(keys, width)):
        kind = "insert" if is_new else "update"
        head = f'"database":"shop","table":"{table(step)}","type":"{kind}","ts":{MIDNIGHT // 1000 + step // 500}'
        yield f'{{{head},"xid":{step},"commit":true,"data":{compact(row)}}}'


def canal() -> Records:
    types = dict.fromkeys([*COLUMNS, "email"], "varchar(200)") | {"id": "bigint", "birthday": "date"}
    types |= {"create_time": "datetime", "operate_time": "datetime"}
    stream = rows(1_000_000)
    for step in count():
        head = {"database": "shop", "table": "member", "type": "UPDATE", "es": MIDNIGHT + 2000 * step, "isDdl": False}
        data = [row | {"id": str(row["id"])} for _, row in islice(stream, 1000)]
        yield compact({"data": data, "mysqlType": types, "old": [{"user_level": "0"}] * len(data), **head})


def debezium() -> Records:
    def struct(name: str, fields: list[str]) -> Row:
        typed = [{"type": "int64" if one == "id" else "string", "optional": True, "field": one} for one in fields]
        return {"type": "struct", "fields": typed, "optional": True, "name": f"shop.member.{name}", "field": name}

    source = {"version": "3.0.0.Final", "connector": "mysql", "name": "shop", "snapshot": "false", "db": "shop"}
    source |= {"table": "member", "file": "mysql-bin.000003"}
    parts = [struct(name, [*COLUMNS, "email"]) for name in ("before", "after")]
    parts += [struct("source", [*source, "ts_ms", "server_id", "gtid", "pos", "row", "thread", "query"])]
    schema = compact({"type": "struct", "fields": parts, "optional": False, "name": "shop.member.Envelope"})
    for step, (is_new, row) in enumerate(rows(1_000_000)):
        place = {**source, "ts_ms": MIDNIGHT + 2 * step, "server_id": 1, "pos": 400 * step, "row": 0}
        payload = {"before": None if is_new else row, "after": row, "source": place, "op": "c" if is_new else "u"}
        yield f'{{"schema":{schema},"payload":{compact(payload)}}}'


def rules(tables: list[str], width: int = 0) -> str:
    """A dimension and a fact for each source table."""
    columns = COLUMNS + [f"attribute_{column}" for column in range(width)]
    config = ["dimensions.preset = false", "facts.preset = false"]
    for table in tables:
        config += [f"dimensions.tables.{table} = {{ source = '{table}', columns = {columns} }}"]
        config += [f"""facts.rules.{table} = {{ source = '{table}', filter = "user_level <> '1'" }}"""]
    return "\n".join(config)


LOGS = {
    "plain": Shape(plain_logs),
    "200 B": Shape(short_logs),
    "500 kB": Shape(long_logs),
    "Chinese": Shape(partial(reviews, False)),
    "escapes": Shape(partial(reviews, True)),
    "Segment": Shape(segment_events, (ROOT / "config" / "examples" / "segment.toml").read_text()),
    "half bad": Shape(half_bad_logs),
    "new devices": Shape(lambda: (device_log(number)[1] for number in count()), usual_records=1_000_000),
    "1 partition": Shape(plain_logs, partitions=1),
    "96 partitions": Shape(plain_logs, partitions=96),
    "zstd": Shape(plain_logs, codec="zstd"),
    "relayed": Shape(plain_logs, round_trip_ms=0),
    "5 ms away": Shape(plain_logs, round_trip_ms=5),
}
MEMBER = rules(["member"])
CHANGES = {
    "plain": Shape(maxwell, MEMBER),
    "Canal": Shape(canal, MEMBER),
    "Debezium": Shape(debezium, MEMBER),
    "200 columns": Shape(partial(maxwell, width=191), rules(["member"], 191)),
    "hot key": Shape(partial(maxwell, keys=1), MEMBER),
    "99% unmatched": Shape(partial(maxwell, lambda step: f"other{step % 20}" if step % 100 else "member"), MEMBER),
    "200 rules": Shape(partial(maxwell, lambda step: f"t{step % 200}"), rules([f"t{n}" for n in range(200)])),
    "relayed": Shape(maxwell, MEMBER, round_trip_ms=0),
    "5 ms away": Shape(maxwell, MEMBER, round_trip_ms=5),
}
