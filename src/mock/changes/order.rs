//! The life of one order, from the cart to its end. Every step comes within the time that the facts' joins allow.

use super::basket::{Basket, Line};
use super::maxwell::Database;
use super::row::Cell::{Hundredths, Null};
use super::row::{Column, Row, columns, row};
use super::shop::{self, Shop};
use crate::mock::{goods, pick};

const APPRAISALS: [(&str, &str); 5] = [
    ("1201", "很好用，物流也快"),
    ("1201", "第二次买了 👍"),
    ("1201", "和描述一致"),
    ("1202", "还行，包装一般"),
    ("1203", "说是\"全新\"，到手有划痕"),
];

#[derive(Clone, Copy)]
pub enum Ending {
    Cancelled,
    Paid,
    Reviewed,
    Refunded,
}

struct Order<'a> {
    database: &'a mut Database,
    id: i64,
    user: i64,
    total: u64,
    payment_type: &'static str,
    row: Row,
    coupon: Option<Row>,
}

pub fn tell(database: &mut Database, shop: &Shop, ending: Ending) {
    let user = shop.any_user(&mut database.rng);
    let basket = Basket::choose(&mut database.rng, shop);
    let mut order = Order::place(database, user, &basket);
    match ending {
        Ending::Cancelled => order.cancel(),
        Ending::Paid => order.pay(),
        Ending::Reviewed => {
            order.pay();
            order.review(&basket.lines);
        }
        Ending::Refunded => {
            order.pay();
            basket.lines.iter().take(1).for_each(|line| order.refund(line));
        }
    }
}

impl<'a> Order<'a> {
    fn place(database: &'a mut Database, user: i64, basket: &Basket) -> Self {
        let items = basket.lines.iter().map(|line| shop::add_to_cart(database, user, line.sku, line.quantity));
        let items: Vec<_> = items.collect();
        let coupon = basket.coupon.map(|coupon| shop::take_coupon(database, user, coupon));
        database.wait(5..=90);

        let (id, now, total) = (database.next_id(), database.now(), basket.sum(Line::total));
        let row = database.insert(row! {
            "order_info", id: id, user_id: user, province_id: goods::province_of(user), order_status: "1001",
            out_trade_no: id.to_string(), total_amount: Hundredths(total),
            original_total_amount: Hundredths(basket.sum(Line::original)),
            activity_reduce_amount: Hundredths(basket.sum(|line| line.promotion_share.unwrap_or(0))),
            coupon_reduce_amount: Hundredths(basket.sum(|line| line.coupon_share.unwrap_or(0))),
            create_time: now.clone(), operate_time: Null,
        });
        let payment_type = pick(&mut database.rng, &["1101", "1101", "1102", "1102", "1103"]);
        let mut order = Self { database, id, user, total, payment_type, row, coupon };
        order.log_status("1001");
        for (line, mut item) in basket.lines.iter().zip(items) {
            order.add_detail(basket, line);
            let ordered = columns! { is_ordered: 1, order_time: now.clone(), operate_time: now.clone() };
            order.database.update(&mut item, ordered);
        }
        order.update_coupon(columns! { coupon_status: "1402", order_id: id, using_time: now });
        order
    }

    fn add_detail(&mut self, basket: &Basket, line: &Line) {
        let (detail, sku, now) = (self.database.next_id(), line.sku, self.database.now());
        self.database.insert(row! {
            "order_detail", id: detail, order_id: self.id, sku_id: sku.id, sku_name: sku.name.clone(),
            order_price: Hundredths(sku.price), sku_num: line.quantity, create_time: now.clone(),
            split_total_amount: Hundredths(line.total()), split_activity_amount: line.promotion_share.map(Hundredths),
            split_coupon_amount: line.coupon_share.map(Hundredths), operate_time: Null,
        });
        if let Some((promotion, rule)) = line.promotion_share.and(basket.promotion) {
            let link = row! {
                "order_detail_activity", id: self.database.next_id(), order_id: self.id, order_detail_id: detail,
                activity_id: promotion, activity_rule_id: rule, sku_id: sku.id, create_time: now.clone(),
            };
            self.database.insert(link);
        }
        if let Some((coupon, taken)) = line.coupon_share.and(basket.coupon).zip(self.coupon.as_ref()) {
            let link = row! {
                "order_detail_coupon", id: self.database.next_id(), order_id: self.id, order_detail_id: detail,
                coupon_id: coupon, coupon_use_id: taken.key(), sku_id: sku.id, create_time: now,
            };
            self.database.insert(link);
        }
    }

    fn cancel(&mut self) {
        self.database.wait(30..=1_500);
        self.set_status("1003");
        self.update_coupon(columns! { coupon_status: "1401", order_id: Null, using_time: Null });
    }

    fn pay(&mut self) {
        self.database.wait(5..=240);
        let payment = row! {
            "payment_info", id: self.database.next_id(), out_trade_no: self.id.to_string(), order_id: self.id,
            user_id: self.user, payment_type: self.payment_type, total_amount: Hundredths(self.total),
            payment_status: "1601", create_time: self.database.now(), callback_time: Null, operate_time: Null,
        };
        self.settle(payment, "payment_status");
        self.set_status("1002");
        self.update_coupon(columns! { coupon_status: "1403", used_time: self.database.now() });
    }

    fn review(&mut self, lines: &[Line]) {
        self.database.wait(300..=1_200);
        self.set_status("1004");
        for line in lines {
            self.database.wait(10..=120);
            let (appraise, text) = pick(&mut self.database.rng, &APPRAISALS);
            let comment = row! {
                "comment_info", id: self.database.next_id(), user_id: self.user, sku_id: line.sku.id,
                spu_id: goods::product_of(line.sku.id), order_id: self.id, appraise: appraise, comment_txt: text,
                create_time: self.database.now(), operate_time: Null,
            };
            self.database.insert(comment);
        }
    }

    fn refund(&mut self, line: &Line) {
        self.database.wait(120..=900);
        let request = row! {
            "order_refund_info", id: self.database.next_id(), user_id: self.user, order_id: self.id,
            sku_id: line.sku.id, refund_type: pick(&mut self.database.rng, &["1501", "1502"]),
            refund_num: line.quantity, refund_amount: Hundredths(line.total()),
            refund_reason_type: pick(&mut self.database.rng, &["1301", "1302", "1303", "1304", "1305", "1306"]),
            refund_reason_txt: "申请退款", refund_status: "0701", create_time: self.database.now(), operate_time: Null,
        };
        let mut request = self.database.insert(request);
        self.set_status("1005");

        self.database.wait(60..=600);
        let payment = row! {
            "refund_payment", id: self.database.next_id(), out_trade_no: self.id.to_string(), order_id: self.id,
            sku_id: line.sku.id, payment_type: self.payment_type, total_amount: Hundredths(line.total()),
            refund_status: "1601", create_time: self.database.now(), callback_time: Null, operate_time: Null,
        };
        self.settle(payment, "refund_status");
        self.database.wait(0..=3);
        self.database.update(&mut request, columns! { refund_status: "0705", operate_time: self.database.now() });
        self.set_status("1006");
    }

    /// Records a payment as under way, and then the provider's call that it went through.
    fn settle(&mut self, payment: Row, status_column: &'static str) {
        let mut payment = self.database.insert(payment);
        self.database.wait(2..=20);
        let times = columns! { callback_time: self.database.now(), operate_time: self.database.now() };
        self.database.update(&mut payment, [(status_column, "1602".into())].into_iter().chain(times));
    }

    fn set_status(&mut self, status: &'static str) {
        self.database.update(&mut self.row, columns! { order_status: status, operate_time: self.database.now() });
        self.log_status(status);
    }

    fn log_status(&mut self, status: &'static str) {
        let entry = row! {
            "order_status_log", id: self.database.next_id(), order_id: self.id, order_status: status,
            create_time: self.database.now(),
        };
        self.database.insert(entry);
    }

    fn update_coupon(&mut self, new: impl IntoIterator<Item = Column>) {
        if let Some(coupon) = &mut self.coupon {
            self.database.update(coupon, new.into_iter().chain(columns! { operate_time: self.database.now() }));
        }
    }
}
