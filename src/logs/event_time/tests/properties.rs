//! However logs are partitioned, batched, held up or interrupted, the results are the model's.

use fastrand::Rng;

use super::model::{actual, expected, traffic};
use super::*;
use crate::merge::Merge;
use crate::pipeline::{LaneStatus, Pipeline};

const YEAR: i64 = 365 * DAY;

/// Deals logs to lanes, by device or at random.
fn lanes_of(logs: &[(i64, Value)], lanes: usize, random: &mut Rng) -> Vec<usize> {
    let is_keyed = random.bool();
    let by_key = |log: &Value| log["common"]["mid"].as_str().unwrap().bytes().map(usize::from).sum::<usize>();
    logs.iter().map(|(_, log)| if is_keyed { by_key(log) } else { random.usize(..) } % lanes).collect()
}

/// Commits or restarts now and then.
fn interrupt(run: &mut Run, random: &mut Rng) {
    match random.u32(..400) {
        0 => drop(run.restart()),
        1..20 => run.driver.commit(),
        _ => {}
    }
}

fn live(logs: &[(i64, Value)], lanes: usize, delay: i64, random: &mut Rng) -> Run {
    let mut run = Run::with_lanes("", lanes);
    for ((arrived, log), lane) in logs.iter().zip(lanes_of(logs, lanes, random)) {
        run.feed_lane(lane, Some(arrived + delay), log);
        if random.u32(..10) == 0 {
            run.written.extend(run.driver.tick(arrived + YEAR, &vec![LaneStatus::CaughtUp; lanes]));
        }
        interrupt(&mut run, random);
    }
    run.finish();
    run
}

/// Reads old logs through the merge, as the edges do.
fn backlog(logs: &[(i64, Value)], lanes: usize, random: &mut Rng) -> Run {
    let (mut run, mut merge) = (Run::with_lanes("", lanes), Merge::new(lanes));
    let texts: Vec<String> = logs.iter().map(|(_, log)| log.to_string()).collect();
    for (text, lane) in texts.iter().zip(lanes_of(logs, lanes, random)) {
        let record = Record { lane, ..Record::sample(text) };
        merge.push(lane, run.driver.pipeline.parse(&record).0, record);
    }
    (0..lanes).for_each(|lane| merge.set_behind(lane, false));
    while let Some((_, record)) = merge.pop() {
        run.written.extend(run.driver.feed_record(&record));
        if run.written.len() > 200 {
            interrupt(&mut run, random);
        }
    }
    run.finish();
    run
}

#[test]
fn partitions_commits_restarts_and_backlogs_change_no_result() {
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let (devices, step) = ([3, 12, 200][seed as usize % 3], [30, 700, 9000, DAY / 9][seed as usize % 4]);
        let (logs, lanes) = (traffic(random, devices, 500, step), [1, 2, 5, 12][random.usize(..4)]);
        for run in [live(&logs, lanes, 1, random), backlog(&logs, lanes, random)] {
            assert_eq!(run.names(LATE), [""; 0], "seed {seed}");
            assert_eq!(actual(&run), expected(&logs), "seed {seed}");
        }
    }
}

#[test]
fn wrong_clocks_make_nobody_else_late() {
    for seed in 20..30 {
        let random = &mut Rng::with_seed(seed);
        let mut logs = traffic(random, 400, 1500, 60);
        let first = logs[0].1["common"]["mid"].clone();
        let wrong = [first, "d1".into(), "d2".into(), "d3".into()];
        let leads = [3000, 4900, 60_000, DAY, YEAR];
        for (_, log) in &mut logs {
            if let Some(index) = wrong.iter().position(|device| *device == log["common"]["mid"]) {
                log["ts"] = (MIDNIGHT + time_of(log) + leads[(index + seed as usize) % 5]).into();
            }
        }
        let lanes = [1, 4][seed as usize % 2];
        for (mode, run) in [("live", live(&logs, lanes, 5000, random)), ("backlog", backlog(&logs, lanes, random))] {
            let late = run.values(LATE);
            assert_eq!(late.iter().find(|log| !wrong.contains(&log["common"]["mid"])), None, "{mode}, seed {seed}");
            assert_eq!(run.count(Counter::Late, "ahead"), late.len() as u64, "seed {seed}");
            assert!(!late.is_empty(), "seed {seed}");
            let counted: Vec<_> = logs.iter().filter(|(_, log)| !late.contains(log)).cloned().collect();
            assert_eq!(actual(&run), expected(&counted), "seed {seed}");
        }
    }
}
