//! `LIKE` and regular expression replacement. No pattern takes exponential time.

use std::str::Chars;

use regex_lite::Regex;

use super::{Outcome, text};

#[derive(Clone, Copy, Debug)]
pub struct Like {
    pub escape: char,
    pub ignores_case: bool,
}

enum Symbol {
    AnyRun,
    AnyOne,
    Letter(char),
}

impl Like {
    /// After a mismatch only the latest `%` takes another character: it can absorb whatever an earlier one could.
    pub fn matches(self, text: &str, pattern: &str) -> bool {
        let (mut text, mut pattern) = (text.chars(), pattern.chars());
        let mut retry = None;
        loop {
            let fits = match self.next_symbol(&mut pattern) {
                Some(Symbol::AnyRun) if pattern.as_str().is_empty() => return true,
                Some(Symbol::AnyRun) => {
                    retry = Some((text.clone(), pattern.clone()));
                    true
                }
                Some(Symbol::AnyOne) => text.next().is_some(),
                Some(Symbol::Letter(wanted)) => text.next().is_some_and(|letter| self.is_same(letter, wanted)),
                None if text.as_str().is_empty() => return true,
                None => false,
            };
            if !fits {
                let Some((later_text, rest_of_pattern)) = &mut retry else { return false };
                if later_text.next().is_none() {
                    return false;
                }
                (text, pattern) = (later_text.clone(), rest_of_pattern.clone());
            }
        }
    }

    fn next_symbol(self, pattern: &mut Chars) -> Option<Symbol> {
        Some(match pattern.next()? {
            letter if letter == self.escape => Symbol::Letter(pattern.next().unwrap_or(letter)),
            '%' => Symbol::AnyRun,
            '_' => Symbol::AnyOne,
            letter => Symbol::Letter(letter),
        })
    }

    fn is_same(self, left: char, right: char) -> bool {
        left == right || self.ignores_case && left.to_lowercase().eq(right.to_lowercase())
    }
}

/// The replacement is read here because the library would take `$1_x` for an unknown group, and drop it in silence.
#[derive(Clone, Debug)]
pub struct Substitution {
    regex: Regex,
    replacement: Vec<Piece>,
}

#[derive(Clone, Debug)]
enum Piece {
    Letter(char),
    Group(usize),
}

impl Substitution {
    /// `$1` and `\1` both name a group. A backslash makes any other character plain.
    pub fn new(regex: Regex, replacement: &str) -> Result<Self, String> {
        let mut letters = replacement.chars().peekable();
        let mut pieces = Vec::new();
        while let Some(letter) = letters.next() {
            let digit = letters.peek().and_then(|next| next.to_digit(10)).map(|digit| digit as usize);
            pieces.push(match (letter, digit) {
                ('$' | '\\', Some(group)) if group >= regex.captures_len() => {
                    return Err(format!("the pattern has no group {group}"));
                }
                ('$' | '\\', Some(group)) => {
                    letters.next();
                    Piece::Group(group)
                }
                ('$', None) if letters.peek() == Some(&'{') => return Err("groups are written $0 to $9".to_owned()),
                ('\\', None) => Piece::Letter(letters.next().unwrap_or(letter)),
                _ => Piece::Letter(letter),
            });
        }
        Ok(Self { regex, replacement: pieces })
    }

    pub fn apply(&self, original: &str) -> Outcome<'static> {
        let (mut replaced, mut done, mut buffer) = (String::new(), 0, [0; 4]);
        for groups in self.regex.captures_iter(original) {
            let Some(found) = groups.get(0) else { continue };
            text::append(&mut replaced, &original[done..found.start()])?;
            for piece in &self.replacement {
                let more = match piece {
                    Piece::Letter(letter) => letter.encode_utf8(&mut buffer),
                    Piece::Group(index) => groups.get(*index).map_or("", |group| group.as_str()),
                };
                text::append(&mut replaced, more)?;
            }
            done = found.end();
        }
        text::append(&mut replaced, &original[done..])?;
        text::outcome(replaced)
    }
}
