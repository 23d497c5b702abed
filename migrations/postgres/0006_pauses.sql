-- The daemon leaves these tables as they are, until their row is deleted.
CREATE TABLE terrace.paused (
    schema_name text,
    table_name text,
    paused_at timestamptz NOT NULL DEFAULT now(),
    paused_by text NOT NULL DEFAULT session_user,
    PRIMARY KEY (schema_name, table_name)
);
