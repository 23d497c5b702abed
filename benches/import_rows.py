#!/usr/bin/env python3
"""Times `terrace import dimension` beside a plain COPY of the same CSV into a table of the same shape and key.

    eval "$(scripts/servers start)"
    benches/import_rows.py --rows 1000000 10000000

Memory is the import's peak resident size.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import rig
from rig import sql

CONFIG = """
postgres.schema = "import_bench"
[dimensions.tables.members]
source = "member"
columns = ["id", "login_name", "name", "user_level", "birthday", "gender", "create_time", "operate_time"]
types = { birthday = "date", create_time = "timestamp", operate_time = "timestamp" }
"""
ROWS = """
SELECT n AS id, 'login' || n AS login_name, left(md5(n::text), 12) AS name, n % 5 AS user_level,
    date '1970-01-01' + n % 15000 AS birthday, (ARRAY['F', 'M'])[n % 3] AS gender,
    timestamp '2020-01-01' + n * interval '1 s' AS create_time, NULL AS operate_time
FROM generate_series(1, {count}) AS n
"""


def measure(terrace: str, folder: Path, count: int, history: bool) -> dict[str, float]:
    (folder / "development.toml").write_text(CONFIG + f"history = {str(history).lower()}")
    file = folder / "rows.csv"
    sql(rf"\copy ({' '.join(ROWS.format(count=count).split())}) TO '{file}' (FORMAT csv, HEADER)", "CHECKPOINT")
    subprocess.run([terrace, "--config-dir", str(folder), "migrate"], check=True, stdout=subprocess.DEVNULL)
    command = [terrace, "--config-dir", str(folder), "import", "dimension", "members", str(file)]
    imported = rig.finish(subprocess.Popen(command, stdout=sys.stderr))
    if int(sql("SELECT count(*) FROM import_bench.members")) != count:
        sys.exit("the import failed")
    columns = "id, login_name, name, user_level, birthday, gender, create_time, operate_time"
    sql(
        f"CREATE TABLE import_bench.plain AS SELECT {columns} FROM import_bench.members WITH NO DATA",
        "ALTER TABLE import_bench.plain ADD PRIMARY KEY (id)",
        "DROP TABLE import_bench.members",
        "CHECKPOINT",
    )
    began = time.monotonic()
    sql(rf"\copy import_bench.plain FROM '{file}' (FORMAT csv, HEADER)")
    copied = time.monotonic() - began
    sql("DROP TABLE import_bench.plain")
    return {"import s": imported.seconds, "COPY s": copied, "ratio": imported.seconds / copied, "MiB": imported.mib}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--terrace", default=rig.TERRACE)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000])
    parser.add_argument("--history", action="store_true", help="import into a table with history")
    options = parser.parse_args()
    rig.require_servers()
    with tempfile.TemporaryDirectory() as folder:
        for count in options.rows:
            figures = measure(options.terrace, Path(folder), count, options.history)
            print(json.dumps({"rows": count} | {name: round(value, 2) for name, value in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
