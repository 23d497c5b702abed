pub mod json;
pub mod refusal;
pub mod suggest;
pub mod value;
