//! The rows that outlive a story, and the short stories: those that change a dimension, and window shopping.
//! A story changes a dimension only in its first second, because the next story may begin in that same second.

use fastrand::Rng;

use super::catalog::{self, Sku};
use super::maxwell::Database;
use super::row::Cell::{Hundredths, Null};
use super::row::{Row, columns, row};
use crate::mock::{chance, goods};

/// Beyond this, a new user takes the place of one who is not heard of again.
const MAX_ACTIVE_USERS: usize = 2_000;

struct User {
    id: i64,
    level: u8,
    row: Row,
}

pub struct Shop {
    users: Vec<User>,
    skus: Vec<Sku>,
    /// A brand with no goods, so that deleting it leaves nothing dangling.
    trial_brand: Row,
}

impl Shop {
    /// Also takes the snapshot.
    pub fn open(database: &mut Database) -> Self {
        let shop = Self {
            users: (1..=goods::USERS).map(|id| User::new(id, catalog::OPENED.to_owned())).collect(),
            skus: catalog::skus(),
            trial_brand: trial_brand(goods::BRANDS.len() as i64 + 1),
        };
        let brands: Vec<_> = (1..).zip(goods::BRANDS).map(|(id, name)| catalog::brand(id, name.to_owned())).collect();
        catalog::fixed_tables().for_each(|rows| database.bootstrap(&rows));
        database.bootstrap(brands.iter().chain([&shop.trial_brand]));
        database.bootstrap(shop.skus.iter().map(|sku| &sku.row));
        database.bootstrap(shop.users.iter().map(|user| &user.row));
        shop
    }

    pub fn any_user(&self, rng: &mut Rng) -> i64 {
        self.users[any_index(rng, &self.users)].id
    }

    pub fn any_sku(&self, rng: &mut Rng) -> &Sku {
        &self.skus[any_index(rng, &self.skus)]
    }

    pub fn register(&mut self, database: &mut Database) {
        let mut user = User::new(database.next_id(), database.now());
        user.row = database.insert(user.row);
        if self.users.len() == MAX_ACTIVE_USERS {
            self.users.swap_remove(any_index(&mut database.rng, &self.users));
        }
        self.users.push(user);
    }

    pub fn change_level(&mut self, database: &mut Database) {
        let index = any_index(&mut database.rng, &self.users);
        let user = &mut self.users[index];
        user.level = if user.level < 5 { user.level + 1 } else { 4 };
        database.update(&mut user.row, columns! { user_level: user.level.to_string(), operate_time: database.now() });
    }

    /// Goes on sale, or back to the list price.
    pub fn change_price(&mut self, database: &mut Database) {
        let index = any_index(&mut database.rng, &self.skus);
        let sku = &mut self.skus[index];
        let percent = if sku.price == sku.list_price { database.rng.u64(80..100) } else { 100 };
        sku.price = sku.list_price * percent / 100;
        database.update(&mut sku.row, columns! { price: Hundredths(sku.price) });
    }

    pub fn replace_trial_brand(&mut self, database: &mut Database) {
        let next = trial_brand(database.next_id());
        let previous = std::mem::replace(&mut self.trial_brand, database.insert(next));
        database.delete(previous);
    }

    pub fn favor(&self, database: &mut Database) {
        let (user, sku) = (self.any_user(&mut database.rng), self.any_sku(&mut database.rng).id);
        let favor = row! {
            "favor_info", id: database.next_id(), user_id: user, sku_id: sku, spu_id: goods::product_of(sku),
            is_cancel: "0", create_time: database.now(), operate_time: Null,
        };
        database.insert(favor);
    }

    pub fn fill_cart(&self, database: &mut Database) {
        let (user, sku) = (self.any_user(&mut database.rng), self.any_sku(&mut database.rng));
        let mut quantity = 1;
        let mut item = add_to_cart(database, user, sku, quantity);
        for _ in 0..database.rng.u32(0..=3) {
            database.wait(2..=60);
            quantity += if quantity > 1 && chance(&mut database.rng, 60) { -1 } else { database.rng.i64(1..=2) };
            database.update(&mut item, columns! { sku_num: quantity, operate_time: database.now() });
        }
    }

    pub fn hand_out_coupon(&self, database: &mut Database) {
        let (user, coupon) = (self.any_user(&mut database.rng), database.rng.i64(1..=goods::BRANDS.len() as i64));
        take_coupon(database, user, coupon);
    }
}

impl User {
    fn new(id: i64, created: String) -> Self {
        Self { id, level: 1, row: catalog::user(id, created) }
    }
}

fn any_index<T>(rng: &mut Rng, items: &[T]) -> usize {
    rng.u32(..items.len() as u32) as usize
}

fn trial_brand(id: i64) -> Row {
    catalog::brand(id, format!("试销品牌{id}"))
}

pub fn add_to_cart(database: &mut Database, user: i64, sku: &Sku, quantity: i64) -> Row {
    let item = row! {
        "cart_info", id: database.next_id(), user_id: user, sku_id: sku.id, cart_price: Hundredths(sku.price),
        sku_num: quantity, sku_name: sku.name.clone(), is_checked: 1, create_time: database.now(), operate_time: Null,
        is_ordered: 0, order_time: Null,
    };
    database.insert(item)
}

pub fn take_coupon(database: &mut Database, user: i64, coupon: i64) -> Row {
    let taken = row! {
        "coupon_use", id: database.next_id(), coupon_id: coupon, user_id: user, order_id: Null, coupon_status: "1401",
        get_time: database.now(), using_time: Null, used_time: Null, expire_time: Null, create_time: database.now(),
        operate_time: Null,
    };
    database.insert(taken)
}
