-- Two source tables, one under each replica identity, the history that they should get, and a random workload.
CREATE SCHEMA shop;

CREATE TABLE shop.items (
    id bigint PRIMARY KEY, stock bigint, price numeric(12, 2), ratio numeric, on_sale boolean, launched date,
    edited timestamp, checked timestamptz, weight double precision, tags jsonb, picture bytea, code uuid, name text,
    manual text
);
-- Uncompressed, so that every manual is TOASTed.
ALTER TABLE shop.items ALTER manual SET STORAGE EXTERNAL;
CREATE TABLE shop.full_items (LIKE shop.items INCLUDING ALL);
ALTER TABLE shop.full_items REPLICA IDENTITY FULL;

-- Every state that a row has had. `is_new` says that its key had no row just before.
CREATE TABLE shop.states (turn bigserial, source text, is_new boolean, LIKE shop.items);
CREATE TABLE shop.operations (name text);

CREATE FUNCTION shop.record() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO shop.operations VALUES (CASE WHEN NEW.id <> OLD.id THEN 'key change' ELSE lower(TG_OP) END);
    IF TG_OP <> 'DELETE' AND NEW IS DISTINCT FROM OLD THEN
        INSERT INTO shop.states
        SELECT nextval('shop.states_turn_seq'), TG_TABLE_NAME, NEW.id IS DISTINCT FROM OLD.id, NEW.*;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON shop.items FOR EACH ROW EXECUTE FUNCTION shop.record();
CREATE TRIGGER record AFTER INSERT OR UPDATE OR DELETE ON shop.full_items FOR EACH ROW EXECUTE FUNCTION shop.record();

CREATE FUNCTION shop.below(bound bigint) RETURNS bigint LANGUAGE sql RETURN floor(random() * bound);
CREATE FUNCTION shop.mostly(value anyelement) RETURNS anyelement LANGUAGE sql
AS 'SELECT CASE WHEN random() < 0.9 THEN value END';

CREATE FUNCTION shop.item(id bigint) RETURNS shop.items LANGUAGE sql RETURN ROW(
    id,
    shop.mostly((shop.below(2000000000) - 1000000000) * 9000000001),
    shop.mostly((shop.below(2000000) - 1000000) / 100.0),
    shop.mostly(round((shop.below(2000000) - 1000000) / 7::numeric(40, 30), shop.below(30)::int)),
    shop.mostly(random() < 0.5),
    shop.mostly(date '1900-01-01' + shop.below(60000)::int),
    shop.mostly(timestamp '1960-01-01' + random() * interval '30000 days'),
    shop.mostly(timestamptz '1960-01-01Z' + random() * interval '720000 hours'),
    shop.mostly((random() - 0.5) * 10 ^ (shop.below(60) - 30)),
    shop.mostly(jsonb_build_object('颜色', jsonb_build_array(shop.below(9), null, E'"红"\n'), 'size', random())),
    shop.mostly(substr(sha256(random()::text::bytea), 1, shop.below(33)::int)),
    shop.mostly(md5(random()::text)::uuid),
    shop.mostly((ARRAY['小米手机', '华为 𠮷 😀', E'第一行\n\t"二"\\', '', '007'])[1 + shop.below(5)]),
    shop.mostly(repeat('说明' || md5(random()::text), 100))
)::shop.items;

-- Keys are few, so that deleted ones come back. Transactions hold three statements on average.
CREATE PROCEDURE shop.work(source text, steps int) LANGUAGE plpgsql AS $$
DECLARE
    -- Under the default identity, a key change does not carry an unchanged TOASTed value, and the old row may be gone
    -- before the new one comes from another partition. No reader can know the value then, so it is written anew.
    carry text := CASE source WHEN 'items' THEN ', manual = manual || ''''' ELSE '' END;
    statements text[] := ARRAY[
        'INSERT INTO shop.%1$I SELECT ($2).* ON CONFLICT DO NOTHING',
        'INSERT INTO shop.%1$I SELECT ($2).* ON CONFLICT DO NOTHING',
        'UPDATE shop.%1$I SET stock = ($2).stock, price = ($2).price, ratio = ($2).ratio, weight = ($2).weight WHERE id = $1',
        'UPDATE shop.%1$I SET launched = ($2).launched, edited = ($2).edited, checked = ($2).checked WHERE id = $1',
        'UPDATE shop.%1$I SET tags = ($2).tags, picture = ($2).picture, code = ($2).code, name = ($2).name WHERE id = $1',
        'UPDATE shop.%1$I SET manual = ($2).manual WHERE id = $1',
        'UPDATE shop.%1$I SET on_sale = NOT on_sale WHERE id BETWEEN $1 AND $1 + 2',
        'UPDATE shop.%1$I SET name = name WHERE id = $1',
        'UPDATE shop.%1$I SET id = ($2).id %2$s WHERE id = $1 AND NOT EXISTS (SELECT FROM shop.%1$I WHERE id = ($2).id)',
        'DELETE FROM shop.%1$I WHERE id = $1'
    ];
BEGIN
    FOR step IN 1..steps LOOP
        EXECUTE format(statements[1 + shop.below(cardinality(statements))], source, carry)
        USING 1 + shop.below(300), shop.item(1 + shop.below(300));
        IF random() < 0.33 THEN COMMIT; END IF;
    END LOOP;
END $$;
