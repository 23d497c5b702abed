//! All that a site has produced, as readers find it.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::harness::Site;

const WINDOWS: &str = "dws_traffic_page_view_window";
const TOPICS: [&str; 21] = [
    "dwd_traffic_start_log",
    "dwd_traffic_page_log",
    "dwd_traffic_action_log",
    "dwd_traffic_display_log",
    "dwd_traffic_error_log",
    "dwd_traffic_unique_visitor_detail",
    "dwd_traffic_user_jump_detail",
    WINDOWS,
    "dwd_trade_cart_add",
    "dwd_tool_coupon_get",
    "dwd_tool_coupon_order",
    "dwd_tool_coupon_use",
    "dwd_interaction_favor_add",
    "dwd_user_register",
    "dwd_interaction_comment_info",
    "dwd_trade_order_detail",
    "dwd_trade_order_cancel",
    "dwd_trade_order_payment_success",
    "dwd_trade_order_refund",
    "dwd_trade_refund_payment_success",
    "terrace_dead_letters",
];

/// The sorted records of each topic and rows of each table.
pub struct Results(BTreeMap<String, Vec<String>>);

impl Results {
    pub fn of(site: &Site) -> Self {
        let mut results = BTreeMap::from(TOPICS.map(|topic| (topic.into(), site.committed(topic))));
        assert_eq!(site.committed("dwd_traffic_late_log"), [""; 0]);
        results.insert(WINDOWS.into(), added_up(&results[WINDOWS]));
        let session = site.session();
        let tables = session.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'dim'").unwrap();
        assert_eq!(tables.len(), 15);
        for table in tables {
            results
                .insert(table.clone(), session.sql(&format!("SELECT t::text FROM dim.{table} t ORDER BY 1")).unwrap());
        }
        let letters =
            "SELECT (rule, reason, source_partition, source_offset)::text FROM terrace.dead_letters ORDER BY 1";
        results.insert("terrace.dead_letters".into(), session.sql(letters).unwrap());
        Self(results)
    }

    /// Returns how many records and rows were compared.
    pub fn assert_same_as(&self, expected: &Self) -> usize {
        assert_eq!(Vec::from_iter(self.0.keys()), Vec::from_iter(expected.0.keys()));
        for ((name, actual), expected) in self.0.iter().zip(expected.0.values()) {
            assert!(!expected.is_empty(), "{name} is empty");
            let difference = actual.iter().zip(expected).find(|(actual, expected)| actual != expected);
            assert_eq!((actual.len(), difference), (expected.len(), None), "{name}");
        }
        self.0.values().map(Vec::len).sum()
    }
}

/// Only rows that are marked as parts are added up, so a whole row that comes twice stays two.
fn added_up(rows: &[String]) -> Vec<String> {
    let mut groups = BTreeMap::<String, Vec<[i64; 5]>>::new();
    for row in rows {
        let mut row: Map<String, Value> = serde_json::from_str(row).unwrap();
        let sums =
            ["pv_ct", "sv_ct", "uv_ct", "uj_ct", "dur_sum"].map(|name| row.remove(name).unwrap().as_i64().unwrap());
        let is_part = row.remove("shard").and(row.remove("shards")).is_some();
        match &mut groups.entry(Value::from(row).to_string()).or_default() {
            known if is_part && !known.is_empty() => {
                known[0].iter_mut().zip(sums).for_each(|(total, sum)| *total += sum)
            }
            known => known.push(sums),
        }
    }
    groups.into_iter().map(|(group, sums)| format!("{group} {sums:?}")).collect()
}
