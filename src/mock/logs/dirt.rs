//! Records that the pipeline has to refuse. They come at intervals and the kinds take turns, so that even a short
//! run shows some.

use fastrand::Rng;

use super::devices::Device;

const LOGS_BETWEEN: std::ops::Range<u32> = 500..1_500;

pub struct Dirt {
    logs_until_next: usize,
    made: u64,
}

impl Dirt {
    pub fn new(rng: &mut Rng) -> Self {
        Self { logs_until_next: rng.u32(LOGS_BETWEEN) as usize, made: 0 }
    }

    /// A dirty record, if one is due after this many more clean ones.
    pub fn after(&mut self, rng: &mut Rng, logs: usize, device: &Device, now: i64) -> Option<String> {
        self.logs_until_next = self.logs_until_next.saturating_sub(logs);
        if self.logs_until_next > 0 {
            return None;
        }
        self.logs_until_next = rng.u32(LOGS_BETWEEN) as usize;
        self.made += 1;
        let (common, page) = (&device.common, r#"{"page_id":"home"}"#);
        Some(match self.made % 7 {
            1 => format!(r#"{{"common":{common},"page":{{"during_ti"#),
            2 => format!(r#"{{"page":{page},"ts":{now}}}"#),
            3 => format!(r#"{{"common":{common},"page":{page},"ts":{}}}"#, now / 1_000),
            4 => "GET /applog 502 Bad Gateway".to_owned(),
            5 => format!(r#"{{"common":{common},"displays":"none","page":{page},"ts":{now}}}"#),
            6 => format!(r#"{{"common":{common},"page":{page}}}"#),
            _ => format!(r#"[{{"common":{common},"page":{page},"ts":{now}}}]"#),
        })
    }
}
