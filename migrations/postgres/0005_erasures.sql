-- The keys that no table of the schema may hold again, by source table and key columns. Only hashes are kept.
CREATE TABLE terrace.erased_sources (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schema_name text NOT NULL,
    source text NOT NULL,
    key_columns text[] NOT NULL,
    UNIQUE (schema_name, source, key_columns)
);

CREATE TABLE terrace.erased_keys (
    source_id integer REFERENCES terrace.erased_sources,
    key_hash bigint,
    erased_at timestamptz NOT NULL DEFAULT now(),
    erased_by text NOT NULL DEFAULT session_user,
    PRIMARY KEY (source_id, key_hash)
);

-- For their retention.
CREATE INDEX ON terrace.dead_letters (written_at);
