-- One row for each schema of dimensions: the environment that may write it, and where its first tables began to read.
CREATE TABLE terrace.owners (
    schema_name text PRIMARY KEY,
    environment text NOT NULL,
    first_tables text[] NOT NULL,
    first_offsets jsonb NOT NULL
);
