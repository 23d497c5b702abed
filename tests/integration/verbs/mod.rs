//! The verbs that look at data and put it right, as an operator types them.

mod erase;
mod import;
mod looking;
mod pause;
mod reprocess;
mod resend;
mod take_over;

use serde_json::Value;

use crate::harness::Site;

/// 2024-06-15 00:00 in the default zone, in epoch seconds.
const DAY: i64 = 1_718_380_800;

/// With one partition in each input topic.
fn site(config: &str) -> Site {
    let site = Site::new(&format!("output.partitions = 1\n{config}"));
    [&site.logs, &site.changes].iter().for_each(|topic| site.create_topic(topic, 1, &[]));
    site
}

fn change(table: &str, kind: &str, second: i64, data: &str) -> (i32, String) {
    (0, format!(r#"{{"database":"gmall","table":"{table}","type":"{kind}","ts":{},"data":{data}}}"#, DAY + second))
}

fn page_view(device: &str, is_new: u8, second: i64) -> (i32, String) {
    let time = (DAY + second) * 1000;
    (0, format!(r#"{{"common":{{"mid":"{device}","is_new":"{is_new}"}},"page":{{"page_id":"home"}},"ts":{time}}}"#))
}

/// The JSON values that a command prints, with an array taken apart.
#[track_caller]
fn printed(site: &Site, arguments: &str) -> Vec<Value> {
    let ran = site.command(arguments).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let values = serde_json::Deserializer::from_slice(&ran.stdout).into_iter().map(Result::unwrap);
    values.flat_map(|value| if let Value::Array(values) = value { values } else { vec![value] }).collect()
}

/// Some members of each value, joined by spaces.
fn members(values: &[Value], names: &[&str]) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    values.iter().map(|value| names.iter().map(|name| text(&value[name])).collect::<Vec<_>>().join(" ")).collect()
}

#[track_caller]
fn fails(site: &Site, arguments: &str, code: i32, cause: &str) {
    let ran = site.spawn(arguments).wait();
    assert!(ran.code == Some(code) && ran.said.contains(cause), "{arguments}: {ran:?}");
}
