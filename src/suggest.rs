//! Guesses what a misspelt name was meant to be.

pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    known
        .into_iter()
        .map(|name| (strsim::damerau_levenshtein(&typed, &name.to_lowercase()), name))
        .filter(|(distance, _)| *distance <= typed.chars().count().div_ceil(3))
        .min()
        .map(|(_, name)| name)
}

pub fn question<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    nearest(typed, known).map(|name| format!("did you mean {name:?}?"))
}

/// The end of a message about a name that is not known.
pub fn hint<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    question(typed, known).map(|question| format!("; {question}")).unwrap_or_default()
}
