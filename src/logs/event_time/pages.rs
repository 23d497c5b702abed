//! Reads what event time needs of a page view from the fields that the split has found.

use super::event::{Kind, MAX_GROUP_BYTES, Parts};
use super::windows::{BOUNDS, MEASURES, PART};
use super::{Seen, Settings};
use crate::config::Fault;
use crate::counts::{Counter, Counts};
use crate::json;
use crate::logs::layout::{Field, Layout};
use crate::logs::route::{self, Key, Route};
use crate::logs::settings;

/// What each group column says in the row for groups that have none of their own.
const OTHERS: &[u8] = b"\"__other__\"";

pub struct Pages {
    route: Route,
    previous_page: Field,
    duration: Option<Field>,
    group_by: Vec<(Key, Field)>,
    group: Vec<u8>,
    page: Vec<u8>,
}

impl Pages {
    pub fn new(logs: &settings::Settings, layout: &mut Layout) -> Result<Self, Fault> {
        let Settings { route: name, previous_page, windows, .. } = &logs.event_time;
        let route = logs.routes.get(name).ok_or_else(|| {
            Fault::new("route", format!("there is no route {name:?} to take page views from"))
                .remedy("name one of logs.routes, or set logs.event_time.enabled = false")
                .suggest(name, logs.routes.keys().map(String::as_str))
        })?;
        if route.each.is_some() {
            return Err(Fault::new("route", format!("route {name:?} writes an array's elements, not page views"))
                .remedy("name a route without `each`"));
        }
        let previous_page = previous_page.as_ref().ok_or_else(|| {
            Fault::new("previous_page", "without the preset, terrace must be told how to know an entry")
                .remedy("name the field that is absent or empty on the first page of a visit")
        })?;
        let mut columns: Vec<&str> = BOUNDS.into_iter().chain(MEASURES).chain(PART).collect();
        let mut group_by = Vec::new();
        for path in windows.group_by.iter() {
            if columns.contains(&path.name()) {
                return Err(Fault::new(
                    "windows.group_by",
                    format!("a row would have the key {:?} twice", path.name()),
                ));
            }
            columns.push(path.name());
            group_by.push((Key::new(path.name()), layout.field(path)));
        }
        Ok(Self {
            route: Route::new(route, None, layout)?,
            previous_page: layout.field(previous_page),
            duration: windows.duration.as_ref().map(|path| layout.field(path)),
            group_by,
            group: Vec::new(),
            page: Vec::new(),
        })
    }

    /// The group for pages whose own cannot have a row.
    pub fn others(&self) -> Vec<u8> {
        let mut group = Vec::new();
        self.group_by.iter().for_each(|(key, _)| route::push_member(&mut group, &key.json, OTHERS));
        group
    }

    #[inline]
    pub fn kind(&self, Seen { text, spans, .. }: &Seen) -> Kind {
        match spans.value(self.previous_page, text) {
            _ if !self.route.matches(text, spans) => Kind::Other,
            None | Some(b"\"\"") => Kind::Entry,
            Some(_) => Kind::Page,
        }
    }

    #[inline]
    pub fn parts<'a>(&'a mut self, seen: &Seen<'a>, kind: Kind, counts: &mut Counts) -> Parts<'a> {
        let Seen { text, spans, device, is_muted, .. } = *seen;
        if kind == Kind::Other {
            return Parts { device, is_muted, ..Parts::default() };
        }
        self.group.clear();
        for (key, field) in &self.group_by {
            let value = spans.range(*field).map_or(&b"null"[..], |range| &text[range]);
            route::push_member(&mut self.group, &key.json, value);
        }
        if memchr::memchr(b'\\', &self.group).is_some() {
            self.spell_group_plainly(seen);
        }
        self.page.clear();
        if kind == Kind::Entry {
            self.route.copy_whole(text, spans, &mut self.page);
        }
        let duration = self.duration.and_then(|field| spans.value(field, text)).map_or(Some(0), whole_number);
        if duration.is_none() {
            counts.one(Counter::EventTime, "duration_not_a_number");
        }
        let group = if self.group.len() <= MAX_GROUP_BYTES { &self.group[..] } else { &[] };
        Parts { duration: duration.unwrap_or(0), device, group, page: &self.page, is_muted, ..Parts::default() }
    }

    /// Two spellings of one string are one group.
    #[cold]
    fn spell_group_plainly(&mut self, Seen { text, spans, .. }: &Seen) {
        self.group.clear();
        for (key, field) in &self.group_by {
            let raw = spans.range(*field).and_then(|range| std::str::from_utf8(&text[range]).ok()).unwrap_or("null");
            let mut plain = Vec::new();
            match json::string(raw) {
                Some(content) => json::push_string(&mut plain, &content),
                None => plain.extend_from_slice(raw.as_bytes()),
            }
            route::push_member(&mut self.group, &key.json, &plain);
        }
    }
}

#[inline]
fn whole_number(raw: &[u8]) -> Option<i64> {
    let text = json::text(std::str::from_utf8(raw).ok()?);
    let rounded = || text.trim().parse::<f64>().ok().filter(|number| number.is_finite()).map(|n| n.round() as i64);
    text.parse().ok().or_else(rounded)
}
