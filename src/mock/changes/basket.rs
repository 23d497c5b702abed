//! What an order buys and what it costs. Discounts are split over the lines without losing a fen.

use fastrand::Rng;

use super::catalog::{self, COUPON, PROMOTION_LEVELS, Sku};
use super::shop::Shop;
use crate::mock::{chance, goods, pick};

pub struct Line<'a> {
    pub sku: &'a Sku,
    pub quantity: i64,
    pub promotion_share: Option<u64>,
    pub coupon_share: Option<u64>,
}

pub struct Basket<'a> {
    /// One to three, each of another SKU.
    pub lines: Vec<Line<'a>>,
    /// The ids of the promotion and of its rule.
    pub promotion: Option<(i64, i64)>,
    pub coupon: Option<i64>,
}

impl Line<'_> {
    pub fn original(&self) -> u64 {
        self.sku.price * self.quantity.unsigned_abs()
    }

    pub fn total(&self) -> u64 {
        self.original() - self.promotion_share.unwrap_or(0) - self.coupon_share.unwrap_or(0)
    }

    fn brand(&self) -> i64 {
        goods::aisle_of(goods::product_of(self.sku.id))
    }
}

impl<'a> Basket<'a> {
    pub fn choose(rng: &mut Rng, shop: &'a Shop) -> Self {
        let mut basket = Self { lines: Vec::with_capacity(3), promotion: None, coupon: None };
        for _ in 0..pick(rng, &[1, 1, 2, 2, 3]) {
            let (sku, quantity) = (shop.any_sku(rng), pick(rng, &[1, 1, 1, 2, 3]));
            if basket.lines.iter().all(|line| line.sku.id != sku.id) {
                basket.lines.push(Line { sku, quantity, promotion_share: None, coupon_share: None });
            }
        }
        basket.promotion = basket.apply_promotion();
        if chance(rng, 40) {
            basket.coupon = basket.apply_coupon();
        }
        basket
    }

    pub fn sum(&self, amount: impl Fn(&Line<'a>) -> u64) -> u64 {
        self.lines.iter().map(amount).sum()
    }

    fn apply_promotion(&mut self) -> Option<(i64, i64)> {
        let promotion = self.lines.iter().find_map(|line| catalog::promotion_of(line.sku.id))?;
        let covers = |line: &Line| catalog::promotion_of(line.sku.id) == Some(promotion);
        let spent = self.spent_on(covers);
        let (level, offer) = (1..).zip(PROMOTION_LEVELS).take_while(|(_, offer)| offer.condition <= spent).last()?;
        self.split(offer.benefit, covers, |line, share| line.promotion_share = Some(share));
        Some((promotion, catalog::promotion_rule_id(promotion, level)))
    }

    fn apply_coupon(&mut self) -> Option<i64> {
        let brand = self.lines.first()?.brand();
        self.split(COUPON.benefit, |line| line.brand() == brand, |line, share| line.coupon_share = Some(share));
        Some(brand)
    }

    fn spent_on(&self, covers: impl Fn(&Line) -> bool) -> u64 {
        self.sum(|line| if covers(line) { line.original() } else { 0 })
    }

    /// Each line takes its part of what is left, so the last one takes whatever rounding has left over.
    fn split(&mut self, mut benefit: u64, covers: impl Fn(&Line) -> bool, give: impl Fn(&mut Line, u64)) {
        let mut spent = self.spent_on(&covers);
        for line in self.lines.iter_mut().filter(|line| covers(line)) {
            let share = benefit * line.original() / spent;
            benefit -= share;
            spent -= line.original();
            give(line, share);
        }
    }
}
