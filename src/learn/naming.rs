//! The name of a new spider, and those of its module and class.

/// So that no line with the name in it is too long for a formatter.
const LONGEST_NAME: usize = 48;

pub fn name(text: &str) -> Result<String, String> {
    let is_letter = |c: char| c.is_alphabetic() || c.is_ascii_digit();
    if !text.starts_with(is_letter) || !text.chars().all(|c| is_letter(c) || "-_.".contains(c)) {
        Err("a name starts with a letter or a digit, and has only those and - _ .".into())
    } else if text.len() > LONGEST_NAME {
        Err(format!("a name has at most {LONGEST_NAME} bytes"))
    } else if text.ends_with(".py") {
        Err("give the name without .py".into())
    } else {
        Ok(text.to_owned())
    }
}

pub fn module_name(name: &str) -> String {
    let digit_first = name.starts_with(|c: char| c.is_ascii_digit());
    let prefix = if digit_first { "site_" } else { "" };
    format!("{prefix}{}", name.replace(['-', '.'], "_"))
}

pub fn class_name(name: &str) -> String {
    let capitalised = |word: &str| {
        let mut letters = word.chars();
        let first = letters.next().into_iter().flat_map(char::to_uppercase);
        first.chain(letters).collect::<String>()
    };
    let words: String = module_name(name).split('_').map(capitalised).collect();
    format!("{}Spider", words.strip_suffix("Spider").unwrap_or(&words))
}
