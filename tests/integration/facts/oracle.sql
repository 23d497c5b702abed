-- Each gmall fact as plain SQL over the table `maxwell (number, doc jsonb)`. It shares nothing with terrace.
CREATE TABLE change AS
SELECT number, doc ->> 'table' AS source, doc ->> 'type' AS kind, (doc ->> 'ts')::bigint AS at, doc -> 'data' AS new,
    (doc -> 'data') || coalesce(doc -> 'old', '{}') AS old
FROM maxwell;
CREATE INDEX ON change (source, at);
ANALYZE change;

CREATE FUNCTION pick(whole jsonb, names text) RETURNS jsonb LANGUAGE sql
RETURN (SELECT jsonb_object_agg(name, whole -> name) FROM string_to_table(names, ' ') AS name);

CREATE FUNCTION word(code jsonb, moment bigint) RETURNS jsonb LANGUAGE sql RETURN (
    SELECT new -> 'dic_name' FROM change
    WHERE source = 'base_dic' AND new -> 'dic_code' = code AND (at <= moment OR kind = 'bootstrap-insert')
    ORDER BY number DESC LIMIT 1);

CREATE VIEW inserted AS SELECT * FROM change WHERE kind = 'insert';
CREATE VIEW became AS
SELECT change.*, name, new ->> name AS status, old ->> name AS was
FROM change, unnest('{order_status, payment_status, refund_status, coupon_status}'::text[]) AS name
WHERE kind = 'update' AND new -> name <> old -> name;

CREATE TABLE detail AS
SELECT d.at, pick(d.new, 'id order_id sku_id sku_name sku_num create_time split_activity_amount split_coupon_amount split_total_amount')
    || pick(o.new, 'user_id province_id') || pick(a.new, 'activity_id activity_rule_id') || pick(c.new, 'coupon_id')
    || jsonb_build_object('date_id', left(d.new ->> 'create_time', 10),
        'split_original_amount', (d.new ->> 'sku_num')::numeric * (d.new ->> 'order_price')::numeric) AS fact
FROM inserted d
JOIN inserted o ON o.source = 'order_info' AND o.new -> 'id' = d.new -> 'order_id' AND abs(o.at - d.at) <= 10
LEFT JOIN inserted a ON a.source = 'order_detail_activity' AND a.new -> 'order_detail_id' = d.new -> 'id' AND abs(a.at - d.at) <= 10
LEFT JOIN inserted c ON c.source = 'order_detail_coupon' AND c.new -> 'order_detail_id' = d.new -> 'id' AND abs(c.at - d.at) <= 10
WHERE d.source = 'order_detail';

CREATE TABLE expected AS
SELECT topic, fact || jsonb_build_object('ts', at * 1000) AS fact FROM (
    SELECT 'dwd_trade_cart_add', at, new FROM inserted WHERE source = 'cart_info'
    UNION ALL
    SELECT 'dwd_trade_cart_add', at, new || jsonb_build_object('sku_num', (new ->> 'sku_num')::int - (old ->> 'sku_num')::int)
    FROM change WHERE source = 'cart_info' AND kind = 'update' AND (new ->> 'sku_num')::int > (old ->> 'sku_num')::int
    UNION ALL
    SELECT 'dwd_tool_coupon_get', at, new FROM inserted WHERE source = 'coupon_use'
    UNION ALL
    SELECT 'dwd_tool_coupon_order', at, new FROM became WHERE source = 'coupon_use' AND was = '1401' AND status = '1402'
    UNION ALL
    SELECT 'dwd_tool_coupon_use', at, new FROM change
    WHERE source = 'coupon_use' AND kind = 'update' AND old ->> 'used_time' IS NULL AND new ->> 'used_time' IS NOT NULL
    UNION ALL
    SELECT 'dwd_interaction_favor_add', at, new FROM inserted WHERE source = 'favor_info'
    UNION ALL
    SELECT 'dwd_interaction_comment_info', at, new || jsonb_build_object('appraise_name', word(new -> 'appraise', at))
    FROM inserted WHERE source = 'comment_info'
    UNION ALL
    SELECT 'dwd_user_register', at, pick(new, 'id create_time') FROM inserted WHERE source = 'user_info'
    UNION ALL
    SELECT 'dwd_trade_order_detail', at, fact FROM detail
    UNION ALL
    SELECT 'dwd_trade_order_cancel', o.at, d.fact || jsonb_build_object('cancel_time', o.new -> 'operate_time')
    FROM became o JOIN detail d ON d.fact -> 'order_id' = o.new -> 'id' AND d.at BETWEEN o.at - 1800 AND o.at
    WHERE o.source = 'order_info' AND o.was = '1001' AND o.status = '1003'
    UNION ALL
    SELECT 'dwd_trade_order_payment_success', p.at, d.fact || pick(p.new, 'callback_time')
        || jsonb_build_object('payment_type_code', p.new -> 'payment_type', 'payment_type_name', word(p.new -> 'payment_type', p.at))
    FROM became p JOIN detail d ON d.fact -> 'order_id' = p.new -> 'order_id' AND d.at BETWEEN p.at - 1800 AND p.at + 5
    WHERE p.source = 'payment_info' AND p.status = '1602'
    UNION ALL
    SELECT 'dwd_trade_order_refund', r.at, pick(o.new, 'user_id province_id')
        || pick(r.new, 'id order_id sku_id refund_type refund_reason_type refund_reason_txt refund_num refund_amount create_time')
        || jsonb_build_object('date_id', left(r.new ->> 'create_time', 10), 'refund_type_name', word(r.new -> 'refund_type', r.at),
            'refund_reason_type_name', word(r.new -> 'refund_reason_type', r.at))
    FROM inserted r
    JOIN became o ON o.source = 'order_info' AND o.status = '1005' AND o.new -> 'id' = r.new -> 'order_id' AND abs(o.at - r.at) <= 10
    WHERE r.source = 'order_refund_info'
    UNION ALL
    SELECT 'dwd_trade_refund_payment_success', p.at, pick(p.new, 'id order_id sku_id callback_time')
        || pick(r.new, 'refund_num refund_amount') || pick(o.new, 'user_id province_id')
        || jsonb_build_object('date_id', left(p.new ->> 'callback_time', 10))
    FROM became p
    JOIN became r ON r.source = 'order_refund_info' AND r.status = '0705' AND r.new -> 'order_id' = p.new -> 'order_id'
        AND r.new -> 'sku_id' = p.new -> 'sku_id' AND abs(r.at - p.at) <= 10
    JOIN became o ON o.source = 'order_info' AND o.status = '1006' AND o.new -> 'id' = p.new -> 'order_id' AND abs(o.at - p.at) <= 10
    WHERE p.source = 'refund_payment' AND p.status = '1602'
) AS facts (topic, at, fact);
