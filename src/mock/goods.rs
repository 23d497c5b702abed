//! What the shop sells, where and to whom. It is the same on every day and for every seed, and logs and changes
//! share it, so an id in a log is found in a dimension. A row's id is its position, counted from 1.

/// The users who were there before the day began.
pub const USERS: i64 = 100;
pub const SKUS: i64 = (PRODUCTS.len() * VARIANTS.len()) as i64;

pub const DEPARTMENTS: [&str; 3] = ["手机数码", "家用电器", "美妆食品"];

/// Two to a department. Each has one brand.
pub const AISLES: [&str; 6] = ["手机通讯", "影音娱乐", "大家电", "厨房小电", "香水彩妆", "茶饮零食"];
pub const BRANDS: [&str; AISLES.len()] = ["星河", "回声", "北窗", "小灶", "Rosé", "山间"];

/// Two to an aisle: name, list price in fen, weight in hundredths of a kilogram.
pub const PRODUCTS: [(&str, u64, u64); 12] = [
    ("手机", 399_900, 21),
    ("平板电脑", 249_900, 52),
    ("耳机", 39_990, 5),
    ("音箱", 59_900, 130),
    ("电视 55\"", 289_900, 1_450),
    ("冰箱", 329_900, 6_800),
    ("电饭煲", 29_950, 360),
    ("咖啡机", 89_900, 420),
    ("口红", 12_990, 3),
    ("香水", 45_800, 18),
    ("绿茶", 8_880, 25),
    ("坚果礼盒", 6_990, 150),
];

/// Each product comes in these, at this percentage of its list price.
pub const VARIANTS: [(&str, u64); 3] = [("标准版", 100), ("升级版", 120), ("旗舰版", 150)];

pub const REGIONS: [&str; 7] = ["华北", "华东", "东北", "华中", "华南", "西南", "西北"];

/// Name, region id, the first two digits of the area code, and the letters of ISO 3166-2.
#[rustfmt::skip]
pub const PROVINCES: [(&str, i64, u8, &str); 31] = [
    ("北京", 1, 11, "BJ"), ("天津", 1, 12, "TJ"), ("河北", 1, 13, "HE"), ("山西", 1, 14, "SX"), ("内蒙古", 1, 15, "NM"),
    ("上海", 2, 31, "SH"), ("江苏", 2, 32, "JS"), ("浙江", 2, 33, "ZJ"), ("安徽", 2, 34, "AH"), ("福建", 2, 35, "FJ"),
    ("江西", 2, 36, "JX"), ("山东", 2, 37, "SD"), ("辽宁", 3, 21, "LN"), ("吉林", 3, 22, "JL"), ("黑龙江", 3, 23, "HL"),
    ("河南", 4, 41, "HA"), ("湖北", 4, 42, "HB"), ("湖南", 4, 43, "HN"), ("广东", 5, 44, "GD"), ("广西", 5, 45, "GX"),
    ("海南", 5, 46, "HI"), ("重庆", 6, 50, "CQ"), ("四川", 6, 51, "SC"), ("贵州", 6, 52, "GZ"), ("云南", 6, 53, "YN"),
    ("西藏", 6, 54, "XZ"), ("陕西", 7, 61, "SN"), ("甘肃", 7, 62, "GS"), ("青海", 7, 63, "QH"), ("宁夏", 7, 64, "NX"),
    ("新疆", 7, 65, "XJ"),
];

/// The id of the group that `id` falls in, when groups have `size` members each.
pub fn group_of(id: i64, size: i64) -> i64 {
    (id - 1) / size + 1
}

pub fn product_of(sku: i64) -> i64 {
    group_of(sku, VARIANTS.len() as i64)
}

/// Also the id of its brand, and of that brand's coupon.
pub fn aisle_of(product: i64) -> i64 {
    group_of(product, 2)
}

/// Also the id of that department's promotion.
pub fn department_of(aisle: i64) -> i64 {
    group_of(aisle, 2)
}

pub fn province_of(person: i64) -> i64 {
    person.rem_euclid(PROVINCES.len() as i64) + 1
}
