//! The rows of the dimension tables as every day finds them.

use fastrand::Rng;

use super::row::Cell::{Hundredths, Null};
use super::row::{Row, row};
use crate::mock::goods::{self, AISLES, BRANDS, DEPARTMENTS, PRODUCTS, PROVINCES, REGIONS, VARIANTS};
use crate::mock::pick;

pub const OPENED: &str = "2020-01-01 00:00:00";
const FAR_OFF: &str = "2099-12-31 23:59:59";

/// Spend this much, in fen, and get this much off. The cheapest item at its lowest price meets the lowest condition.
#[derive(Clone, Copy)]
pub struct Offer {
    pub condition: u64,
    pub benefit: u64,
}

pub const COUPON: Offer = Offer { condition: 5_000, benefit: 1_000 };
pub const PROMOTION_LEVELS: [Offer; 2] =
    [Offer { condition: 5_000, benefit: 500 }, Offer { condition: 100_000, benefit: 8_000 }];

/// A code's parent is its first two digits.
#[rustfmt::skip]
const DICTIONARY: [(&str, &str); 42] = [
    ("07", "退单状态"), ("0701", "商家审核中"), ("0705", "退款完成"),
    ("10", "单据状态"), ("1001", "未支付"), ("1002", "已支付"), ("1003", "已取消"), ("1004", "已完成"),
    ("1005", "退款中"), ("1006", "退款完成"),
    ("11", "支付类型"), ("1101", "支付宝"), ("1102", "微信"), ("1103", "银联"),
    ("12", "评价"), ("1201", "好评"), ("1202", "中评"), ("1203", "差评"),
    ("13", "退单原因"), ("1301", "质量问题"), ("1302", "与描述不符"), ("1303", "缺货"), ("1304", "号码不合适"),
    ("1305", "拍错"), ("1306", "不想买了"),
    ("14", "购物券状态"), ("1401", "未使用"), ("1402", "使用中"), ("1403", "已使用"),
    ("15", "退款类型"), ("1501", "仅退款"), ("1502", "退货退款"),
    ("16", "支付状态"), ("1601", "支付中"), ("1602", "已支付"),
    ("31", "活动类型"), ("3101", "满减"),
    ("32", "购物券类型"), ("3201", "满减券"),
    ("33", "优惠券范围"), ("3301", "分类券"), ("3302", "品牌券"),
];

pub struct Sku {
    pub id: i64,
    pub name: String,
    pub list_price: u64,
    pub price: u64,
    pub row: Row,
}

/// The promotion that covers a SKU: its department's, for the standard variant alone.
pub fn promotion_of(sku: i64) -> Option<i64> {
    ((sku - 1) % VARIANTS.len() as i64 == 0).then(|| goods::department_of(goods::aisle_of(goods::product_of(sku))))
}

pub fn promotion_rule_id(promotion: i64, level: i64) -> i64 {
    (promotion - 1) * PROMOTION_LEVELS.len() as i64 + level
}

pub fn skus() -> Vec<Sku> {
    let brands = BRANDS.iter().flat_map(|brand| [brand; 2]);
    let all = PRODUCTS.iter().zip(brands).flat_map(|product| VARIANTS.map(|variant| (product, variant)));
    let skus = (1..).zip(all).map(|(id, ((&(product, price, weight), brand), (variant, percent)))| {
        let (name, price, spu) = (format!("{brand} {product} {variant}"), price * percent / 100, goods::product_of(id));
        let row = row! {
            "sku_info", id: id, spu_id: spu, price: Hundredths(price), sku_name: name.clone(),
            sku_desc: format!("{name}，全国联保"), weight: Hundredths(weight), tm_id: goods::aisle_of(spu),
            category3_id: spu, sku_default_img: format!("https://example.com/sku/{id}.jpg"), is_sale: 1,
            create_time: OPENED,
        };
        Sku { id, name, list_price: price, price, row }
    });
    skus.collect()
}

pub fn user(id: i64, created: String) -> Row {
    let mut traits = Rng::with_seed(id.cast_unsigned());
    row! {
        "user_info", id: id, login_name: format!("user{id}"), nick_name: format!("顾客{}", traits.u32(1_000..10_000)),
        passwd: "not-a-real-hash", name: format!("测试用户{id}"), phone_num: format!("100{:08}", traits.u32(..100_000_000)),
        email: format!("user{id}@example.com"), user_level: "1",
        birthday: format!("{}-{:02}-{:02}", traits.u32(1960..2002), traits.u32(1..=12), traits.u32(1..=28)),
        gender: pick(&mut traits, &[Some("F"), Some("F"), Some("M"), Some("M"), None]), create_time: created,
        operate_time: Null,
    }
}

pub fn brand(id: i64, name: String) -> Row {
    row! { "base_trademark", id: id, tm_name: name, logo_url: format!("https://example.com/brand/{id}.png") }
}

fn table<T>(items: impl IntoIterator<Item = T>, row: impl Fn(i64, T) -> Row) -> Vec<Row> {
    (1..).zip(items).map(|(id, item)| row(id, item)).collect()
}

/// The tables that no story changes. The dictionary is first, since facts look it up.
pub fn fixed_tables() -> impl Iterator<Item = Vec<Row>> {
    let reference = [
        table(DICTIONARY, |_, (code, name)| {
            row! {
                "base_dic", dic_code: code, dic_name: name, parent_code: code.get(..2).filter(|parent| *parent != code),
                create_time: OPENED, operate_time: Null,
            }
        }),
        table(REGIONS, |id, name| row! { "base_region", id: id, region_name: name }),
        table(PROVINCES, |id, (name, region, digits, letters)| {
            row! {
                "base_province", id: id, name: name, region_id: region, area_code: format!("{digits}0000"),
                iso_code: format!("CN-{digits}"), iso_3166_2: format!("CN-{letters}"),
            }
        }),
        table(DEPARTMENTS, |id, name| row! { "base_category1", id: id, name: name }),
        table(AISLES, |id, name| row! { "base_category2", id: id, name: name, category1_id: goods::department_of(id) }),
        table(PRODUCTS, |id, (name, ..)| {
            row! { "base_category3", id: id, name: name, category2_id: goods::aisle_of(id) }
        }),
        table(PRODUCTS, |id, (name, ..)| {
            row! {
                "spu_info", id: id, spu_name: name, description: format!("热销{name}"), category3_id: id,
                tm_id: goods::aisle_of(id),
            }
        }),
    ];
    reference.into_iter().chain(offer_tables())
}

fn offer_tables() -> [Vec<Row>; 5] {
    let levels = (1..=DEPARTMENTS.len() as i64)
        .flat_map(|promotion| (1..).zip(PROMOTION_LEVELS).map(move |(level, offer)| (promotion, level, offer)));
    [
        table(DEPARTMENTS, |id, name| {
            row! {
                "activity_info", id: id, activity_name: format!("{name}专场"), activity_type: "3101",
                activity_desc: format!("{name}标准版满减"), start_time: OPENED, end_time: FAR_OFF, create_time: OPENED,
            }
        }),
        table(levels, |_, (promotion, level, offer)| {
            row! {
                "activity_rule", id: promotion_rule_id(promotion, level), activity_id: promotion, activity_type: "3101",
                condition_amount: Hundredths(offer.condition), condition_num: Null,
                benefit_amount: Hundredths(offer.benefit), benefit_discount: Null, benefit_level: level,
            }
        }),
        table((1..=goods::SKUS).filter(|sku| promotion_of(*sku).is_some()), |id, sku| {
            row! { "activity_sku", id: id, activity_id: promotion_of(sku), sku_id: sku, create_time: OPENED }
        }),
        table(BRANDS, |id, brand| {
            row! {
                "coupon_info", id: id, coupon_name: format!("{brand}品牌券"), coupon_type: "3201",
                condition_amount: Hundredths(COUPON.condition), condition_num: Null, activity_id: Null,
                benefit_amount: Hundredths(COUPON.benefit), benefit_discount: Null, create_time: OPENED,
                range_type: "3302", limit_num: 100, taken_count: 0, start_time: OPENED, end_time: FAR_OFF,
                operate_time: Null, expire_time: FAR_OFF, range_desc: format!("限{brand}商品"),
            }
        }),
        table(BRANDS, |id, _| row! { "coupon_range", id: id, coupon_id: id, range_type: "3302", range_id: id }),
    ]
}
