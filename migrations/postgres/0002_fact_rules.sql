-- Fact rules over one table. The first four columns are those that gmall sites already have.
CREATE TABLE terrace.table_process_dwd (
    source_table text NOT NULL,
    source_type text,
    sink_table text PRIMARY KEY,
    sink_columns text,
    sink_pk text,
    row_filter text,
    enabled boolean
);

CREATE TRIGGER record_change AFTER INSERT OR UPDATE OR DELETE ON terrace.table_process_dwd
FOR EACH ROW EXECUTE FUNCTION terrace.record_rule_change();
CREATE TRIGGER record_truncate BEFORE TRUNCATE ON terrace.table_process_dwd
FOR EACH STATEMENT EXECUTE FUNCTION terrace.record_rule_change();
