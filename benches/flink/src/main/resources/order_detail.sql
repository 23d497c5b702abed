-- One scan that parses only the fields in use, and interval joins on event time, whose rows are final.
CREATE TABLE topic_db (
    `table` STRING,
    `type` STRING,
    ts BIGINT,
    data ROW<
        id BIGINT, order_id BIGINT, order_detail_id BIGINT, user_id BIGINT, province_id BIGINT, sku_id BIGINT,
        sku_name STRING, sku_num BIGINT, order_price DECIMAL(16, 2), create_time STRING, activity_id BIGINT,
        activity_rule_id BIGINT, coupon_id BIGINT, split_activity_amount DECIMAL(16, 2),
        split_coupon_amount DECIMAL(16, 2), split_total_amount DECIMAL(16, 2)>,
    t AS TO_TIMESTAMP_LTZ(ts * 1000, 3),
    WATERMARK FOR t AS t - INTERVAL '2' SECOND
) WITH (
    'connector' = 'kafka',
    'topic' = 'topic_db',
    'properties.bootstrap.servers' = '${brokers}',
    'properties.isolation.level' = 'read_committed',
    'properties.max.poll.records' = '2000',
    'scan.startup.mode' = 'earliest-offset',
    'format' = 'json'
);

CREATE TABLE dwd_trade_order_detail (
    id BIGINT, order_id BIGINT, user_id BIGINT, province_id BIGINT, sku_id BIGINT, sku_name STRING, sku_num BIGINT,
    activity_id BIGINT, activity_rule_id BIGINT, coupon_id BIGINT, create_time STRING,
    split_activity_amount DECIMAL(16, 2), split_coupon_amount DECIMAL(16, 2), split_total_amount DECIMAL(16, 2),
    date_id STRING, split_original_amount DECIMAL(18, 2), ts BIGINT
) WITH (
    'connector' = 'kafka',
    'topic' = 'dwd_trade_order_detail',
    'properties.bootstrap.servers' = '${brokers}',
    'properties.transaction.timeout.ms' = '60000',
    'properties.compression.type' = 'lz4',
    'properties.batch.size' = '262144',
    'properties.linger.ms' = '20',
    'properties.retry.backoff.ms' = '5',
    'sink.delivery-guarantee' = 'exactly-once',
    'sink.transactional-id-prefix' = 'flink-${run}',
    'key.format' = 'json',
    'key.fields' = 'id',
    'value.format' = 'json',
    'value.json.encode.decimal-as-plain-number' = 'true'
);

CREATE VIEW inserted AS
SELECT `table`, ts, t, data.id, data.order_id, data.order_detail_id, data.user_id, data.province_id, data.sku_id,
    data.sku_name, data.sku_num, data.order_price, data.create_time, data.activity_id, data.activity_rule_id,
    data.coupon_id, data.split_activity_amount, data.split_coupon_amount, data.split_total_amount
FROM topic_db WHERE `type` = 'insert';

INSERT INTO dwd_trade_order_detail
SELECT d.id, d.order_id, o.user_id, o.province_id, d.sku_id, d.sku_name, d.sku_num, a.activity_id, a.activity_rule_id,
    c.coupon_id, d.create_time, d.split_activity_amount, d.split_coupon_amount, d.split_total_amount,
    SUBSTRING(d.create_time, 1, 10), CAST(d.sku_num * d.order_price AS DECIMAL(18, 2)), d.ts * 1000
FROM (SELECT * FROM inserted WHERE `table` = 'order_detail') d
JOIN (SELECT * FROM inserted WHERE `table` = 'order_info') o
    ON o.id = d.order_id AND o.t BETWEEN d.t - INTERVAL '10' SECOND AND d.t + INTERVAL '10' SECOND
LEFT JOIN (SELECT * FROM inserted WHERE `table` = 'order_detail_activity') a
    ON a.order_detail_id = d.id AND a.t BETWEEN d.t - INTERVAL '10' SECOND AND d.t + INTERVAL '10' SECOND
LEFT JOIN (SELECT * FROM inserted WHERE `table` = 'order_detail_coupon') c
    ON c.order_detail_id = d.id AND c.t BETWEEN d.t - INTERVAL '10' SECOND AND d.t + INTERVAL '10' SECOND;
