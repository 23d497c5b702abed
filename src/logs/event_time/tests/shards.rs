//! However many shards there are, and whenever their state is dealt out anew, the results add up to the model's.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;

use super::model::{actual, expected, traffic};
use super::*;
use crate::logs::event_time::windows::{MEASURES, PART};
use crate::pipeline::{Pace, Pipeline};
use crate::shard::Shard;

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| Settings::from_toml(""));

/// A run for each partition of a state topic, of which the first few are the shards.
struct Site {
    runs: Vec<Run>,
    layout: Shard,
}

fn logs(shard: Shard) -> Logs {
    Logs::for_shard(&SETTINGS, shard).unwrap()
}

fn fresh_run() -> Run {
    Run { driver: Driver::new(logs(Shard::WHOLE), &SETTINGS), config: String::new(), written: Vec::new() }
}

fn layout(count: usize) -> Shard {
    Shard { index: 0, count, place: |key, count| key.iter().copied().map(usize::from).sum::<usize>() % count }
}

impl Site {
    fn new(shards: usize) -> Self {
        let mut site = Self { runs: (0..3).map(|_| fresh_run()).collect(), layout: layout(shards) };
        (0..shards).for_each(|index| site.restart(index));
        site
    }

    fn restart(&mut self, index: usize) {
        self.runs[index].driver.restart(logs(self.layout.with_index(index)));
    }

    fn feed(&mut self, arrived: i64, log: &Value) {
        let owner = self.layout.owner(log["common"]["mid"].as_str().unwrap().as_bytes());
        self.runs[owner].feed_lane(0, Some(arrived), log);
    }

    fn reshard(&mut self, layout: Shard) {
        let read = |run: &mut Run| {
            run.driver.restart(logs(Shard::WHOLE));
            run.driver.state.clear();
            std::mem::replace(&mut run.driver.pipeline, logs(Shard::WHOLE))
        };
        let old = self.runs[..self.layout.count].iter_mut().map(read).collect();
        let mut new: Vec<_> = (0..layout.count).map(|index| logs(layout.with_index(index))).collect();
        Logs::deal(old, &mut new);
        self.layout = layout;
        for (index, new) in new.into_iter().enumerate() {
            self.runs[index].driver.pipeline = new;
            self.restart(index);
        }
    }

    /// All that was written, with the parts of each window row added up.
    fn finish(mut self) -> Run {
        self.runs[..self.layout.count].iter_mut().for_each(|run| _ = run.finish());
        let mut rows = BTreeMap::<String, Vec<Value>>::new();
        for row in self.runs.iter().flat_map(|run| run.values(WINDOWS)) {
            let mut group = row.clone();
            MEASURES.iter().chain(&PART).for_each(|name| drop(group.as_object_mut().unwrap().remove(*name)));
            rows.entry(group.to_string()).or_default().push(row);
        }
        let mut all = fresh_run();
        all.written.extend(self.runs.into_iter().flat_map(|run| run.written).filter(|(topic, _)| topic != WINDOWS));
        for (group, parts) in rows {
            assert!(parts.len() == 1 || parts.iter().all(|part| part["shard"].is_number()), "unmarked: {parts:?}");
            let mut row: Value = serde_json::from_str(&group).unwrap();
            for name in MEASURES {
                row[name] = parts.iter().map(|part| part[name].as_i64().unwrap()).sum::<i64>().into();
            }
            all.written.push((WINDOWS.into(), row.to_string()));
        }
        all
    }
}

#[test]
fn one_shard_three_shards_and_any_reshard_give_the_same_results() {
    for seed in 0..12 {
        let random = &mut Rng::with_seed(seed);
        let (devices, step) = ([4, 14, 200][seed as usize % 3], [30, 700, 9000, DAY / 9][seed as usize % 4]);
        let traffic = traffic(random, devices, 360, step);
        for layouts in [&[3][..], &[1, 3], &[3, 1], &[2, 3, 1, 3, 2, 1]] {
            let mut site = Site::new(layouts[0]);
            for (number, part) in traffic.chunks(traffic.len() / layouts.len()).enumerate() {
                if number > 0 {
                    site.reshard(layout(layouts[number]));
                }
                part.iter().for_each(|(arrived, log)| site.feed(arrived + 1, log));
                site.restart(random.usize(..site.layout.count));
            }
            let run = site.finish();
            assert_eq!(run.names(LATE), [""; 0], "seed {seed}, {layouts:?}");
            assert_eq!(actual(&run), expected(&traffic), "seed {seed}, {layouts:?}");
        }
    }
}

#[test]
fn another_partitioner_stops_the_shards_and_a_reshard_keeps_every_first_day() {
    let visit = |site: &mut Site, time: i64| {
        for device in 0..30 {
            let mut log = entry(&format!("d{device}"), time);
            log["common"]["is_new"] = "1".into();
            site.feed(time + 1, &log);
        }
    };
    let mut site = Site::new(3);
    visit(&mut site, 0);
    site.layout.place = |key, count| key.len() % count;
    site.restart(0);
    assert!(matches!(site.runs[0].driver.pipeline.pace(), Pace::Stop(cause) if cause.contains("logs.partitioner")));
    site.reshard(layout(1));
    visit(&mut site, DAY);
    assert_eq!(site.finish().values(PAGES).iter().filter(|log| log["common"]["is_new"] == "0").count(), 30);
}

#[test]
fn what_waits_in_a_shard_that_was_hours_ahead_is_not_taken_for_a_wrong_clock() {
    let mut site = Site::new(2);
    let old_logs = |site: &mut Site, shard: usize, from: i64, count: usize| {
        let devices =
            (0..).map(|device| format!("d{device}")).filter(|device| layout(2).owner(device.as_bytes()) == shard);
        devices.take(count).zip(from..).for_each(|(device, step)| site.feed(400 * DAY, &entry(&device, step * 100)));
    };
    old_logs(&mut site, 0, 0, 100);
    old_logs(&mut site, 1, 0, 100);
    old_logs(&mut site, 1, 200_000, 5);
    site.reshard(layout(1));
    old_logs(&mut site, 0, 100, 100);
    let run = site.finish();
    assert_eq!((run.names(LATE).len(), run.total("pv_ct")), (0, 305));
}
