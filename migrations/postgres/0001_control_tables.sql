-- Dimension rules. The first seven columns are those that gmall sites already have.
CREATE TABLE terrace.table_process (
    source_table text NOT NULL,
    sink_table text PRIMARY KEY,
    sink_columns text,
    sink_pk text,
    sink_extend text,
    sink_family text,
    sink_row_key text,
    types jsonb,
    rename jsonb,
    row_filter text,
    history boolean,
    track text,
    on_delete text,
    enabled boolean
);

CREATE TABLE terrace.rule_changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    changed_at timestamptz NOT NULL DEFAULT now(),
    changed_by text NOT NULL DEFAULT session_user,
    rules_table text NOT NULL,
    operation text NOT NULL,
    old_rule jsonb,
    new_rule jsonb
);

-- Runs as its owner, so that whoever may edit rules needs no right to edit their record.
CREATE FUNCTION terrace.record_rule_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE format(
            'INSERT INTO terrace.rule_changes (rules_table, operation, old_rule)
             SELECT $1, ''truncate'', jsonb_strip_nulls(to_jsonb(rule)) FROM %s AS rule', TG_RELID::regclass)
        USING TG_TABLE_NAME;
    ELSE
        INSERT INTO terrace.rule_changes (rules_table, operation, old_rule, new_rule)
        VALUES (TG_TABLE_NAME, lower(TG_OP), jsonb_strip_nulls(to_jsonb(OLD)), jsonb_strip_nulls(to_jsonb(NEW)));
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER record_change AFTER INSERT OR UPDATE OR DELETE ON terrace.table_process
FOR EACH ROW EXECUTE FUNCTION terrace.record_rule_change();
CREATE TRIGGER record_truncate BEFORE TRUNCATE ON terrace.table_process
FOR EACH STATEMENT EXECUTE FUNCTION terrace.record_rule_change();

-- One row for each dimension table. `state` holds its offsets and commits with its rows.
CREATE TABLE terrace.targets (
    schema_name text NOT NULL,
    table_name text NOT NULL,
    state jsonb,
    status text NOT NULL,
    detail text,
    complete_to timestamptz,
    changed_at timestamptz,
    PRIMARY KEY (schema_name, table_name)
) WITH (fillfactor = 30);

CREATE VIEW terrace.dimensions AS
SELECT schema_name, table_name,
    CASE
        WHEN status <> 'running' THEN status
        WHEN state -> 'fill' <> 'null' THEN 'filling'
        WHEN (state -> 'is_partial')::boolean THEN 'partial'
        WHEN state -> 'columns' = '{}' THEN 'no rows yet'
        ELSE status
    END AS status,
    coalesce(detail, CASE WHEN (state -> 'is_partial')::boolean THEN
        'the input had lost its beginning, so rows or values may be missing; a snapshot of the source table fills them'
    END) AS detail,
    complete_to, changed_at
FROM terrace.targets
WHERE table_name <> '_unreadable' OR status <> 'running';

CREATE VIEW terrace.offsets AS
SELECT schema_name, table_name, input.key AS topic, (place.number - 1)::integer AS partition, place.next::bigint AS next_offset
FROM terrace.targets, jsonb_each(state -> 'inputs') AS input,
    jsonb_array_elements(input.value -> 'offsets') WITH ORDINALITY AS place (next, number);

-- Pages of the changes that each table has applied, by which resent changes are told.
CREATE TABLE terrace.applied (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    stream bigint NOT NULL,
    high bytea NOT NULL,
    latest_time bigint NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    entries bytea NOT NULL
);
-- Hashes do not compress.
ALTER TABLE terrace.applied ALTER entries SET STORAGE EXTERNAL;
CREATE INDEX ON terrace.applied (schema_name, table_name, stream, high);
CREATE INDEX ON terrace.applied (schema_name, table_name, written_at);

CREATE TABLE terrace.dead_letters (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    written_at timestamptz NOT NULL DEFAULT now(),
    format smallint NOT NULL DEFAULT 1,
    schema_name text NOT NULL,
    rule text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    source_topic text NOT NULL,
    source_partition integer NOT NULL,
    source_offset bigint NOT NULL,
    original text,
    original_base64 text
);
