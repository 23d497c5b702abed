//! Writes a JSON object straight into a string. A tree would sort the keys, drop a price's last zero, and be slow.

pub struct Object<'a> {
    text: &'a mut String,
    is_empty: bool,
}

impl Object<'_> {
    pub fn write(text: &mut String, fill: impl FnOnce(&mut Object)) {
        text.push('{');
        fill(&mut Object { text, is_empty: true });
        text.push('}');
    }

    pub fn render(capacity: usize, fill: impl FnOnce(&mut Object)) -> String {
        let mut text = String::with_capacity(capacity);
        Self::write(&mut text, fill);
        text
    }

    /// How many bytes the string holds so far.
    pub fn position(&self) -> usize {
        self.text.len()
    }

    /// Keys are constants that need no escapes.
    fn key(&mut self, key: &str) -> &mut String {
        if !std::mem::take(&mut self.is_empty) {
            self.text.push(',');
        }
        self.text.push('"');
        self.text.push_str(key);
        self.text.push_str("\":");
        self.text
    }

    pub fn raw(&mut self, key: &str, json: &str) -> &mut Self {
        self.key(key).push_str(json);
        self
    }

    pub fn integer(&mut self, key: &str, value: i64) -> &mut Self {
        self.raw(key, itoa::Buffer::new().format(value))
    }

    pub fn hundredths(&mut self, key: &str, value: u64) -> &mut Self {
        self.raw(key, itoa::Buffer::new().format(value / 100));
        self.text.push_str(if value % 100 < 10 { ".0" } else { "." });
        self.text.push_str(itoa::Buffer::new().format(value % 100));
        self
    }

    pub fn text(&mut self, key: &str, value: &str) -> &mut Self {
        if value.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            return self.raw(key, &serde_json::Value::from(value).to_string());
        }
        self.key(key).push('"');
        self.text.push_str(value);
        self.text.push('"');
        self
    }

    /// A number in quotes, as apps send ids.
    pub fn digits(&mut self, key: &str, value: i64) -> &mut Self {
        self.text(key, itoa::Buffer::new().format(value))
    }

    pub fn object(&mut self, key: &str, fill: impl FnOnce(&mut Object)) -> &mut Self {
        Self::write(self.key(key), fill);
        self
    }

    /// An array of objects, each filled with its index at hand.
    pub fn objects(&mut self, key: &str, length: i64, mut fill: impl FnMut(&mut Object, i64)) -> &mut Self {
        self.key(key).push('[');
        for index in 0..length {
            if index > 0 {
                self.text.push(',');
            }
            Self::write(self.text, |element| fill(element, index));
        }
        self.text.push(']');
        self
    }
}
