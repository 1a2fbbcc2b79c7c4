//! Users' regular expressions: Python's syntax and meaning, run by fancy-regex.

mod translate;

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::error::QueryError;
use translate::{Translated, translate};

const LANGUAGE: &str = "regular expression";
const BACKTRACK_LIMIT: usize = 10_000_000;

#[derive(Clone, Debug)]
pub struct Pattern {
    source: Box<str>,
    regex: Regex,
    /// Python's `$` also matches before a last newline. Saying so takes a look-ahead, and with it
    /// the slow engine, so that form is kept for the texts that end in one.
    before_newline: Option<Regex>,
    /// The names of the groups that have one, with their numbers.
    names: Vec<(String, usize)>,
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self, QueryError> {
        Self::with_flags(source, "")
    }

    /// `flags` are EXSLT's, of which only `i` concerns the pattern.
    pub(super) fn with_flags(source: &str, flags: &str) -> Result<Self, QueryError> {
        let translated = |dollar| {
            translate(source, dollar)
                .map_err(|(at, why)| QueryError::invalid(LANGUAGE, source, at, why))
        };
        let build = |text: &str| {
            let mut builder = RegexBuilder::new(text);
            builder.backtrack_limit(BACKTRACK_LIMIT);
            let built = builder.case_insensitive(flags.contains('i')).build();
            built.map_err(|error| {
                // The place that the library gives is in the translation.
                let cause = match error {
                    fancy_regex::Error::ParseError(_, cause) => cause.to_string(),
                    other => other.to_string(),
                };
                QueryError::failed(LANGUAGE, source, &cause)
            })
        };
        let Translated { text, names } = translated(r"\z")?;
        let exact = translated(r"(?=\n?\z)")?.text;
        Ok(Self {
            source: source.into(),
            regex: build(&text)?,
            before_newline: (exact != text).then(|| build(&exact)).transpose()?,
            names,
        })
    }

    /// Whether `re.search` would find a match.
    pub fn is_match(&self, text: &str) -> Result<bool, QueryError> {
        let found = self.regex_for(text).is_match(text);
        found.map_err(|error| self.failed(&error.to_string()))
    }

    /// What parsel's `re()` finds: the group named `extract` of the first match if the pattern has
    /// one, and otherwise every group of every match, or the whole matches if it has no groups.
    pub fn extract<'t>(&self, text: &'t str) -> Result<Vec<&'t str>, QueryError> {
        let mut found = Vec::new();
        let only = self.number_of("extract");
        self.each_match(text, only.is_none(), |groups| match only {
            Some(number) => found.extend(groups.get(number).map(|group| group.as_str())),
            None => found.extend(strings(groups).skip(usize::from(groups.len() > 1))),
        })?;
        Ok(found)
    }

    /// The groups of the first match joined, or all of it if the pattern has no groups.
    pub fn joined_groups(&self, text: &str) -> Result<Option<String>, QueryError> {
        let mut found = None;
        self.each_match(text, false, |groups| {
            found = Some(
                strings(groups)
                    .skip(usize::from(groups.len() > 1))
                    .collect(),
            );
        })?;
        Ok(found)
    }

    /// lxml's `re:match`: the first match and then its groups or, if `global`, every match.
    pub(super) fn exslt_match(&self, text: &str, global: bool) -> Result<Vec<String>, QueryError> {
        let mut found = Vec::new();
        self.each_match(text, global, |groups| match global {
            true => found.push(
                strings(groups)
                    .skip(usize::from(groups.len() > 1))
                    .collect(),
            ),
            false => found.extend(strings(groups).map(str::to_owned)),
        })?;
        Ok(found)
    }

    /// `re.sub`, of the first match or of all.
    pub(super) fn replace(
        &self,
        text: &str,
        template: &str,
        all: bool,
    ) -> Result<String, QueryError> {
        let (mut out, mut done, mut valid) = (String::new(), 0, true);
        self.each_match(text, all, |groups| {
            if let Some(whole) = groups.get(0) {
                out.push_str(&text[done..whole.start()]);
                valid &= self.expand(template, groups, &mut out).is_some();
                done = whole.end();
            }
        })?;
        match valid {
            true => Ok(out + &text[done..]),
            false => Err(self.failed(&format!(
                "the replacement `{template}` names no group of it"
            ))),
        }
    }

    fn expand(&self, mut template: &str, groups: &Captures<str>, out: &mut String) -> Option<()> {
        while let Some((before, rest)) = template.split_once('\\') {
            out.push_str(before);
            let digits = rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
            let (group, after) = match rest.strip_prefix("g<") {
                Some(named) => named.split_once('>')?,
                None => rest.split_at(digits),
            };
            template = after;
            if !group.is_empty() {
                let number = group.parse().ok().or_else(|| self.number_of(group))?;
                out.push_str(strings(groups).nth(number)?);
            } else if let Some(known) = after.chars().next().and_then(|c| "\\nrt".find(c)) {
                out.push(['\\', '\n', '\r', '\t'][known]);
                template = &after[1..];
            } else {
                out.push('\\');
            }
        }
        out.push_str(template);
        Some(())
    }

    fn each_match<'t>(
        &self,
        text: &'t str,
        all: bool,
        mut visit: impl FnMut(&Captures<'t, str>),
    ) -> Result<(), QueryError> {
        let regex = self.regex_for(text);
        let mut at = 0;
        // Unlike the library's iterator, Python's allows an empty match where the last one ended.
        while at <= text.len() {
            let found = regex.captures_from_pos(text, at);
            let found = found.map_err(|error| self.failed(&error.to_string()))?;
            let Some(groups) = found else { break };
            visit(&groups);
            at = match groups.get(0).filter(|_| all) {
                None => break,
                Some(whole) if whole.range().is_empty() => {
                    whole.end() + text[whole.end()..].chars().next().map_or(1, char::len_utf8)
                }
                Some(whole) => whole.end(),
            };
        }
        Ok(())
    }

    fn regex_for(&self, text: &str) -> &Regex {
        let exact = self.before_newline.as_ref();
        exact
            .filter(|_| text.ends_with('\n'))
            .unwrap_or(&self.regex)
    }

    fn number_of(&self, name: &str) -> Option<usize> {
        let found = self.names.iter().find(|(known, _)| known == name);
        found.map(|&(_, number)| number)
    }

    fn failed(&self, cause: &str) -> QueryError {
        QueryError::failed(LANGUAGE, &self.source, cause)
    }
}

/// The whole match and then each group, empty if it took no part.
fn strings<'t>(groups: &Captures<'t, str>) -> impl Iterator<Item = &'t str> {
    (0..groups.len()).map(|number| groups.get(number).map_or("", |group| group.as_str()))
}
