-- What became of a dead letter that no longer waits for anyone.
ALTER TABLE terrace.dead_letters ADD outcome text, ADD settled_at timestamptz;
CREATE INDEX ON terrace.dead_letters (schema_name, rule);
