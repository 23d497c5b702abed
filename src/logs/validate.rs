//! Reads a log once, and either refuses it or notes all that splitting it will need.

use std::borrow::Cow;
use std::ops::Range;

use super::layout::Spans;
use super::route::Route;
use super::{Logs, MAX_DEVICE_BYTES, device_hash, time};
use crate::json;
use crate::record::MAX_RECORD_BYTES;
use crate::refusal::{Reason, Refusal};

/// A valid log.
pub struct Log {
    /// The JSON within the record's bytes. Spans count from its start.
    pub(super) json: Range<usize>,
    pub(super) spans: Spans,
    pub(super) device: Device,
    /// A hash of the device that is the same in every release.
    pub(super) clock: u32,
    pub(super) time: i64,
    /// For a log that claims to be new: the same flag, saying that it is not.
    pub(super) denial: Option<&'static str>,
}

pub(super) enum Device {
    At(Range<usize>),
    Unescaped(String),
}

impl Logs {
    /// `None` for a blank record.
    pub(super) fn validate(&self, bytes: &[u8]) -> Result<Option<Log>, Refusal> {
        if bytes.len() > MAX_RECORD_BYTES {
            return Err(Refusal::new(Reason::TooLarge, "the record is larger than 64 MiB"));
        }
        let text = json::utf8(bytes)?;
        if text.is_empty() {
            return Ok(None);
        }
        let spans = self.layout.scan(text)?;
        let raw = |field| spans.range(field).map(|range| &text[range]).filter(|raw| *raw != "null");
        let within = |part: &str| {
            part.as_ptr().addr() - bytes.as_ptr().addr()
                ..part.as_bytes().as_ptr_range().end.addr() - bytes.as_ptr().addr()
        };
        let device = match self.device_id(raw(self.device))? {
            Cow::Borrowed(id) => Device::At(within(id)),
            Cow::Owned(id) => Device::Unescaped(id),
        };
        let path = self.layout.path(self.time);
        let time = raw(self.time).ok_or_else(|| Refusal::new(Reason::NoTime, format!("the log has no {path}")))?;
        let time = time::read(time, self.time_unit, path)?;
        self.routes.iter().try_for_each(|route| route.validate(text.as_bytes(), &spans))?;
        if !self.routes.iter().any(|route| route.matches(text.as_bytes(), &spans)) {
            return Err(self.no_content());
        }
        let denial = self.is_new.and_then(raw).and_then(denial);
        let clock = device_hash(device.id(bytes)) as u32;
        Ok(Some(Log { json: within(text), spans, device, clock, time, denial }))
    }

    fn device_id<'a>(&self, raw: Option<&'a str>) -> Result<Cow<'a, str>, Refusal> {
        let refuse =
            |fault: &str| Err(Refusal::new(Reason::NoDevice, format!("{} {fault}", self.layout.path(self.device))));
        let Some(raw) = raw else { return refuse("is missing") };
        let id = json::text(raw);
        match raw.as_bytes()[0] {
            first @ (b'{' | b'[' | b't' | b'f') => refuse(&format!("is {}, not a device id", json::kind_of(first))),
            _ if id.is_empty() => refuse("is empty"),
            _ if id.len() > MAX_DEVICE_BYTES => refuse(&format!("is longer than {MAX_DEVICE_BYTES} bytes")),
            _ => Ok(id),
        }
    }

    #[cold]
    fn no_content(&self) -> Refusal {
        let mut needs: Vec<&str> =
            self.routes.iter().flat_map(Route::needs).map(|field| self.layout.path(field)).collect();
        needs.sort_unstable();
        needs.dedup();
        Refusal::new(Reason::NoContent, format!("no route takes the log; they go by {}", needs.join(", ")))
    }
}

impl Device {
    pub(super) fn id<'a>(&'a self, record: &'a [u8]) -> &'a [u8] {
        match self {
            Self::At(range) => &record[range.clone()],
            Self::Unescaped(id) => id.as_bytes(),
        }
    }
}

/// The opposite of a flag that says "new", in the same JSON type.
fn denial(flag: &str) -> Option<&'static str> {
    match json::string(flag) {
        Some(text) if text == "1" => Some("\"0\""),
        Some(text) => text.eq_ignore_ascii_case("true").then_some("\"false\""),
        None if flag == "true" => Some("false"),
        None => matches!(flag, "1" | "1.0").then_some("0"),
    }
}
