//! One visit: perhaps a start log, then a walk through the app's pages that ends by midnight.

use fastrand::Rng;

use super::devices::Device;
use crate::mock::day::Day;
use crate::mock::object::Object;
use crate::mock::timeline::Story;
use crate::mock::{Mocked, chance, goods, pick};

const ERRORS: [&str; 3] = [
    "java.net.SocketTimeoutException: timeout\n\tat app.Net.read(Net.java:42)",
    "java.lang.NullPointerException: \"price\" is null\n\tat app.Cart.total(Cart.java:118)",
    "图片加载失败",
];

pub struct Visit<'a> {
    pub rng: &'a mut Rng,
    pub device: &'a Device,
    pub story: &'a mut Story,
    pub now: i64,
    pub day: Day,
}

impl Visit<'_> {
    /// Returns when the visit ended.
    pub fn tell(mut self) -> i64 {
        if chance(self.rng, 60) {
            self.start();
        }
        let pages = if chance(self.rng, 20) { 1 } else { self.rng.u32(2..10) };
        let (mut page, mut last) = (pick(self.rng, &["home", "home", "home", "good_detail"]), None);
        for _ in 0..pages {
            if self.now >= self.day.end {
                break;
            }
            self.page(page, last);
            (page, last) = (next_page(self.rng, page), Some(page));
        }
        self.now
    }

    fn start(&mut self) {
        let loading_time = self.rng.i64(300..4_000);
        self.log(384, |log, rng| {
            log.object("start", |start| {
                start.text("entry", pick(rng, &["icon", "icon", "icon", "notice"]));
                start.integer("loading_time", loading_time).integer("open_ad_id", rng.i64(1..=20));
                start.integer("open_ad_ms", rng.i64(1_000..5_000)).integer("open_ad_skip_ms", rng.i64(0..1_000));
            });
        });
        self.now += loading_time;
    }

    fn page(&mut self, page: &str, last: Option<&str>) {
        let stay = self.rng.i64(1_000..12_000);
        let (now, open_for) = (self.now, stay.min(self.day.end - self.now));
        let sku = self.rng.i64(1..=goods::SKUS);
        let has_displays = matches!(page, "home" | "good_list" | "good_detail");
        self.log(if has_displays { 1_024 } else { 512 }, |log, rng| {
            log.object("page", |fields| {
                fields.integer("during_time", stay);
                if page == "good_detail" {
                    item(fields, sku);
                } else if page == "good_list" {
                    fields.text("item", pick(rng, &goods::PRODUCTS).0).text("item_type", "keyword");
                }
                if let Some(last) = last {
                    fields.text("last_page_id", last);
                }
                fields.text("page_id", page);
            });
            if has_displays {
                log.objects("displays", rng.i64(4..=10), |display, index| {
                    item(display, rng.i64(1..=goods::SKUS));
                    display.integer("pos_id", index / 4 + 1).integer("pos_seq", index % 4);
                });
            }
            if let Some(choices) = actions_on(page).filter(|_| chance(rng, 60)) {
                let actions = rng.i64(1..=2);
                log.objects("actions", actions, |action, index| {
                    item(action.text("action_id", pick(rng, &choices)), sku);
                    action.integer("ts", now + open_for * (index + 1) / (actions + 1));
                });
            }
        });
        self.now += stay;
    }

    fn log(&mut self, capacity: usize, fill: impl FnOnce(&mut Object, &mut Rng)) {
        let value = Object::render(capacity, |log| {
            fill(log.raw("common", &self.device.common), self.rng);
            if chance(self.rng, 3) {
                log.object("err", |error| {
                    error.integer("error_code", self.rng.i64(1_001..4_000)).text("msg", pick(self.rng, &ERRORS));
                });
            }
            log.integer("ts", self.now);
        });
        self.story.push((self.now, Mocked { key: self.device.id.clone(), value }));
    }
}

fn item(object: &mut Object, sku: i64) {
    object.digits("item", sku).text("item_type", "sku_id");
}

fn actions_on(page: &str) -> Option<[&'static str; 3]> {
    match page {
        "good_detail" => Some(["cart_add", "favor_add", "get_coupon"]),
        "cart" => Some(["cart_add_num", "cart_minus_num", "cart_remove"]),
        _ => None,
    }
}

fn next_page(rng: &mut Rng, page: &str) -> &'static str {
    match page {
        "home" => pick(rng, &["search", "search", "good_list", "good_detail", "mine"]),
        "search" => "good_list",
        "good_list" => pick(rng, &["good_detail", "good_detail", "good_detail", "search"]),
        "good_detail" => pick(rng, &["cart", "cart", "good_detail", "good_list", "home"]),
        "cart" => pick(rng, &["trade", "trade", "good_detail"]),
        "trade" => pick(rng, &["payment", "payment", "cart"]),
        _ => pick(rng, &["home", "cart"]),
    }
}
