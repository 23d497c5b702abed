SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA dim;
CREATE SCHEMA terrace;
CREATE FUNCTION terrace.record_rule_change() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $_$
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
END $_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE dim.dim_sale (
    id bigint NOT NULL,
    city text
)
WITH (fillfactor='80');
CREATE TABLE terrace._migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE terrace.applied (
    id bigint NOT NULL,
    schema_name text NOT NULL,
    table_name text NOT NULL,
    stream bigint NOT NULL,
    high bytea NOT NULL,
    latest_time bigint NOT NULL,
    written_at timestamp with time zone DEFAULT now() NOT NULL,
    entries bytea NOT NULL
);
ALTER TABLE ONLY terrace.applied ALTER COLUMN entries SET STORAGE EXTERNAL;
ALTER TABLE terrace.applied ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME terrace.applied_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE terrace.dead_letters (
    id bigint NOT NULL,
    written_at timestamp with time zone DEFAULT now() NOT NULL,
    format smallint DEFAULT 1 NOT NULL,
    schema_name text NOT NULL,
    rule text NOT NULL,
    reason text NOT NULL,
    message text NOT NULL,
    source_topic text NOT NULL,
    source_partition integer NOT NULL,
    source_offset bigint NOT NULL,
    original text,
    original_base64 text,
    outcome text,
    settled_at timestamp with time zone
);
ALTER TABLE terrace.dead_letters ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME terrace.dead_letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE terrace.targets (
    schema_name text NOT NULL,
    table_name text NOT NULL,
    state jsonb,
    status text NOT NULL,
    detail text,
    complete_to timestamp with time zone,
    changed_at timestamp with time zone
)
WITH (fillfactor='30');
CREATE VIEW terrace.dimensions AS
 SELECT targets.schema_name,
    targets.table_name,
        CASE
            WHEN (targets.status <> 'running'::text) THEN targets.status
            WHEN ((targets.state -> 'fill'::text) <> 'null'::jsonb) THEN 'filling'::text
            WHEN ((targets.state -> 'is_partial'::text))::boolean THEN 'partial'::text
            WHEN ((targets.state -> 'columns'::text) = '{}'::jsonb) THEN 'no rows yet'::text
            ELSE targets.status
        END AS status,
    COALESCE(targets.detail,
        CASE
            WHEN ((targets.state -> 'is_partial'::text))::boolean THEN 'the input had lost its beginning, so rows or values may be missing; a snapshot of the source table fills them'::text
            ELSE NULL::text
        END) AS detail,
    targets.complete_to,
    targets.changed_at
   FROM terrace.targets
  WHERE ((targets.table_name <> '_unreadable'::text) OR (targets.status <> 'running'::text));
CREATE TABLE terrace.erased_keys (
    source_id integer NOT NULL,
    key_hash bigint NOT NULL,
    erased_at timestamp with time zone DEFAULT now() NOT NULL,
    erased_by text DEFAULT SESSION_USER NOT NULL
);
CREATE TABLE terrace.erased_sources (
    id integer NOT NULL,
    schema_name text NOT NULL,
    source text NOT NULL,
    key_columns text[] NOT NULL
);
ALTER TABLE terrace.erased_sources ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME terrace.erased_sources_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW terrace.offsets AS
 SELECT targets.schema_name,
    targets.table_name,
    input.key AS topic,
    ((place.number - 1))::integer AS partition,
    (place.next)::bigint AS next_offset
   FROM terrace.targets,
    LATERAL jsonb_each((targets.state -> 'inputs'::text)) input(key, value),
    LATERAL jsonb_array_elements((input.value -> 'offsets'::text)) WITH ORDINALITY place(next, number);
CREATE TABLE terrace.owners (
    schema_name text NOT NULL,
    environment text NOT NULL,
    first_tables text[] NOT NULL,
    first_offsets jsonb NOT NULL
);
CREATE TABLE terrace.paused (
    schema_name text NOT NULL,
    table_name text NOT NULL,
    paused_at timestamp with time zone DEFAULT now() NOT NULL,
    paused_by text DEFAULT SESSION_USER NOT NULL
);
CREATE TABLE terrace.rule_changes (
    id bigint NOT NULL,
    changed_at timestamp with time zone DEFAULT now() NOT NULL,
    changed_by text DEFAULT SESSION_USER NOT NULL,
    rules_table text NOT NULL,
    operation text NOT NULL,
    old_rule jsonb,
    new_rule jsonb
);
ALTER TABLE terrace.rule_changes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME terrace.rule_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE terrace.table_process (
    source_table text NOT NULL,
    sink_table text NOT NULL,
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
CREATE TABLE terrace.table_process_dwd (
    source_table text NOT NULL,
    source_type text,
    sink_table text NOT NULL,
    sink_columns text,
    sink_pk text,
    row_filter text,
    enabled boolean
);
INSERT INTO dim.dim_sale VALUES (1, 'Xi''an');
INSERT INTO terrace._migrations VALUES (1, 'control tables', '2027-01-05 21:11:59.259286+00', true, '\x6e3f0491f4c29bfea89aba4bfcf9f5bdff26c2ef94353f866d1bae79c99779bb0ef94e8e64c1c7e14020c5ba86df17d1', 35483285);
INSERT INTO terrace._migrations VALUES (2, 'fact rules', '2027-01-05 21:11:59.295841+00', true, '\x1a0ba9eb6be33f416b94833496c6cc3ea14c7c28c85ffaa5c584201b77758eb3ed12ca02a929c3aaa131e572ed37cdbb', 4318037);
INSERT INTO terrace._migrations VALUES (3, 'owners', '2027-01-05 21:11:59.301233+00', true, '\x191ea88722b1d39d0155a42d8e2f166b12573f34859afdd8a98e304d5c822ae1b248cccc649b5b2d33ed6e8b3b0ce5e2', 3227523);
INSERT INTO terrace._migrations VALUES (4, 'resent letters', '2027-01-05 21:11:59.305586+00', true, '\x96a3e8af6453eeecf22ca5a6a1efb907fc2650bb83a916cc4bb152f904cd24ea94b4f710d6d71de3c5cd764392f62fb8', 7747318);
INSERT INTO terrace._migrations VALUES (5, 'erasures', '2027-01-05 21:11:59.3144+00', true, '\x9ff437265c18b280ce1ac5d71686eb233471f18adc1484ed2a852e1aab6732ec1b6416c3d5993e7d7e0585a729bec686', 9759451);
INSERT INTO terrace._migrations VALUES (6, 'pauses', '2027-01-05 21:11:59.325226+00', true, '\xa1423a0e93d769a4791c98f9cd1677f9db8ec08b03ac30badae0937fa3c4da364895497e8ee3bfd23ea196903144024f', 9706871);
INSERT INTO terrace.applied OVERRIDING SYSTEM VALUE VALUES (1, 'dim', 'dim_sale', 3, '\x000000000000000000000190177a2fd0', 1718380802000, '2027-01-05 21:11:59.635831+00', '\x65cd25028f98f1582e56ba63fff4278e00000190177a2be865cd25028f98f158c6be78e2e28ed17800000190177a2fd0');
INSERT INTO terrace.dead_letters OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-05 21:11:59.635831+00', 1, 'dim', 'dim_sale', 'bad_value', 'column "id": "none" is not a valid integer', 't_fixture_db', 0, 2, '{"operation":"upsert","ts":1718380803000,"row":{"id":"none"}}', NULL, NULL, NULL);
INSERT INTO terrace.erased_keys VALUES (2, -318164364674882796, '2027-01-05 21:12:01.524371+00', 'postgres');
INSERT INTO terrace.erased_keys VALUES (2, 8296998437054084336, '2027-01-05 21:12:04.789081+00', 'postgres');
INSERT INTO terrace.erased_sources OVERRIDING SYSTEM VALUE VALUES (2, 'dim', '^(?:sale)$', '{id}');
INSERT INTO terrace.owners VALUES ('dim', 'development', '{dim_sale,_unreadable}', '{}');
INSERT INTO terrace.targets VALUES ('dim', 'dim_sale', '{"fill": null, "fills": 0, "highs": {"3": [0, 1718380802000]}, "format": 1, "inputs": {"t_fixture_db": {"id": "6b82c4acd52b4ec2b582bf28aea18a78", "offsets": [4]}}, "source": "^(?:sale)$", "columns": {"id": "id", "city": "city"}, "sources": [3364682607], "inferred": {"city": "text"}, "selection": "^(?:sale)$ 1 [(\"id\", Declared { kind: Some(Integer), encoding: None }), (\"city\", Declared { kind: None, encoding: None })] None", "is_partial": false, "forgotten_to": null}', 'running', NULL, '2024-06-14 16:00:04+00', '2027-01-05 21:11:59.635831+00');
INSERT INTO terrace.targets VALUES ('dim', '_unreadable', '{"fill": null, "fills": 0, "highs": {}, "format": 1, "inputs": {"t_fixture_db": {"id": "6b82c4acd52b4ec2b582bf28aea18a78", "offsets": [4]}}, "source": "", "columns": {}, "sources": [], "inferred": {}, "selection": "a^ 0 [] None", "is_partial": false, "forgotten_to": null}', 'running', NULL, '2024-06-14 16:00:04+00', NULL);
SELECT pg_catalog.setval('terrace.applied_id_seq', 1, true);
SELECT pg_catalog.setval('terrace.dead_letters_id_seq', 1, true);
SELECT pg_catalog.setval('terrace.erased_sources_id_seq', 4, true);
SELECT pg_catalog.setval('terrace.rule_changes_id_seq', 1, false);
ALTER TABLE ONLY dim.dim_sale
    ADD CONSTRAINT dim_sale_pkey PRIMARY KEY (id);
ALTER TABLE ONLY terrace._migrations
    ADD CONSTRAINT _migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY terrace.applied
    ADD CONSTRAINT applied_pkey PRIMARY KEY (id);
ALTER TABLE ONLY terrace.dead_letters
    ADD CONSTRAINT dead_letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY terrace.erased_keys
    ADD CONSTRAINT erased_keys_pkey PRIMARY KEY (source_id, key_hash);
ALTER TABLE ONLY terrace.erased_sources
    ADD CONSTRAINT erased_sources_pkey PRIMARY KEY (id);
ALTER TABLE ONLY terrace.erased_sources
    ADD CONSTRAINT erased_sources_schema_name_source_key_columns_key UNIQUE (schema_name, source, key_columns);
ALTER TABLE ONLY terrace.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (schema_name);
ALTER TABLE ONLY terrace.paused
    ADD CONSTRAINT paused_pkey PRIMARY KEY (schema_name, table_name);
ALTER TABLE ONLY terrace.rule_changes
    ADD CONSTRAINT rule_changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY terrace.table_process_dwd
    ADD CONSTRAINT table_process_dwd_pkey PRIMARY KEY (sink_table);
ALTER TABLE ONLY terrace.table_process
    ADD CONSTRAINT table_process_pkey PRIMARY KEY (sink_table);
ALTER TABLE ONLY terrace.targets
    ADD CONSTRAINT targets_pkey PRIMARY KEY (schema_name, table_name);
CREATE INDEX applied_schema_name_table_name_stream_high_idx ON terrace.applied USING btree (schema_name, table_name, stream, high);
CREATE INDEX applied_schema_name_table_name_written_at_idx ON terrace.applied USING btree (schema_name, table_name, written_at);
CREATE INDEX dead_letters_schema_name_rule_idx ON terrace.dead_letters USING btree (schema_name, rule);
CREATE INDEX dead_letters_written_at_idx ON terrace.dead_letters USING btree (written_at);
CREATE TRIGGER record_change AFTER INSERT OR DELETE OR UPDATE ON terrace.table_process FOR EACH ROW EXECUTE FUNCTION terrace.record_rule_change();
CREATE TRIGGER record_change AFTER INSERT OR DELETE OR UPDATE ON terrace.table_process_dwd FOR EACH ROW EXECUTE FUNCTION terrace.record_rule_change();
CREATE TRIGGER record_truncate BEFORE TRUNCATE ON terrace.table_process FOR EACH STATEMENT EXECUTE FUNCTION terrace.record_rule_change();
CREATE TRIGGER record_truncate BEFORE TRUNCATE ON terrace.table_process_dwd FOR EACH STATEMENT EXECUTE FUNCTION terrace.record_rule_change();
ALTER TABLE ONLY terrace.erased_keys
    ADD CONSTRAINT erased_keys_source_id_fkey FOREIGN KEY (source_id) REFERENCES terrace.erased_sources(id);
