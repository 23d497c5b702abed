CREATE TABLE _dead_letters (
    id INTEGER PRIMARY KEY,
    format INTEGER NOT NULL DEFAULT 1,
    rule TEXT NOT NULL,
    reason TEXT NOT NULL,
    message TEXT NOT NULL,
    source_file TEXT NOT NULL,
    source_line INTEGER NOT NULL,
    original TEXT,
    original_base64 TEXT
);

-- Pages of the changes that each table has applied, by which resent changes are told.
CREATE TABLE _applied (
    id INTEGER PRIMARY KEY,
    table_name TEXT NOT NULL,
    stream INTEGER NOT NULL,
    high BLOB NOT NULL,
    entries BLOB NOT NULL
);
CREATE INDEX _applied_by_order ON _applied (table_name, stream, high);
