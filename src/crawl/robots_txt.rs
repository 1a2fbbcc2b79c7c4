//! Reads a robots.txt file (RFC 9309) and says what it allows. No I/O.
//!
//! The file is bytes in no particular encoding. Matching a rule takes time linear in the URL,
//! however many wildcards it has.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::Duration;

use memchr::memmem;
use url::{Position, Url};

const MOST_PARSED: usize = 500 << 10;
const LONGEST_DELAY_SECONDS: f64 = 86_400.0;
const OWN_NAME: &str = "netweir";

/// The products in a browser's User-Agent, none of which is the name of a crawler.
const BROWSER_PRODUCTS: [&str; 10] = [
    "mozilla",
    "applewebkit",
    "gecko",
    "chrome",
    "safari",
    "firefox",
    "version",
    "mobile",
    "edg",
    "opr",
];

/// The rules for one crawler. The default allows everything.
#[derive(Clone, Debug, Default)]
pub struct RobotsTxt {
    /// In order of precedence: longest first, and `Allow` before `Disallow`.
    rules: Vec<Rule>,
    crawl_delay: Option<Duration>,
}

#[derive(Clone, Debug)]
struct Rule {
    allows: bool,
    /// What stands between the wildcards. There is at least one.
    pieces: Vec<Box<[u8]>>,
    /// Whether it ends in `$`.
    anchored: bool,
    /// Whether it has a `?`, after which `/` and `%2F` are the same.
    has_query: bool,
    length: usize,
}

impl RobotsTxt {
    /// Takes the groups for the crawler that `user_agent` names; without any, those for
    /// `netweir`; and without those, the ones for `*`.
    pub fn parse(body: &[u8], user_agent: &str) -> RobotsTxt {
        let mut names = product_tokens(user_agent);
        names.extend([OWN_NAME, "*"]);
        let rank_of = |agent: &[u8]| {
            let is = |name: &&str| token(agent).eq_ignore_ascii_case(name.as_bytes());
            names.iter().position(is).unwrap_or(usize::MAX)
        };
        let agents = records(body).filter(|record| matches!(record.0, Key::UserAgent));
        let best = agents.map(|(_, agent)| rank_of(agent)).min();
        let best = best.filter(|rank| *rank < names.len());

        let mut robots = RobotsTxt::default();
        let (mut applies, mut listing_agents) = (false, false);
        for (key, value) in records(body) {
            match key {
                Key::UserAgent => {
                    applies = (applies && listing_agents) || Some(rank_of(value)) == best;
                }
                _ if !applies => {}
                Key::Allow => robots.rules.extend(Rule::new(true, value)),
                Key::Disallow => robots.rules.extend(Rule::new(false, value)),
                Key::CrawlDelay => robots.crawl_delay = robots.crawl_delay.max(seconds(value)),
            }
            listing_agents = matches!(key, Key::UserAgent);
        }
        let precedence = |rule: &Rule| Reverse((rule.length, rule.allows));
        robots.rules.sort_by_key(precedence);
        robots
    }

    pub fn allows(&self, url: &Url) -> bool {
        let target = url[Position::BeforePath..Position::AfterQuery].as_bytes();
        if self.rules.is_empty() || target == b"/robots.txt" {
            return true;
        }
        let plain = respell(target);
        let with_query = escape_query_slashes(&plain);
        let decisive = self.rules.iter().find(|rule| match rule.has_query {
            true => rule.matches(&with_query),
            false => rule.matches(&plain),
        });
        decisive.is_none_or(|rule| rule.allows)
    }

    pub fn crawl_delay(&self) -> Option<Duration> {
        self.crawl_delay
    }
}

impl Rule {
    /// None for an empty pattern, which matches nothing.
    fn new(allows: bool, pattern: &[u8]) -> Option<Rule> {
        let slash: &[u8] = if b"/*".contains(pattern.first()?) {
            b""
        } else {
            b"/"
        };
        let pattern = [slash, pattern].concat();
        let unanchored = pattern.strip_suffix(b"$");
        let text = escape_query_slashes(unanchored.unwrap_or(&pattern));
        let pieces = text.split(|byte| *byte == b'*');
        let pieces: Vec<Box<[u8]>> = pieces.map(|piece| respell(piece).into()).collect();
        let literal_length: usize = pieces.iter().map(|piece| piece.len()).sum();
        Some(Rule {
            allows,
            anchored: unanchored.is_some(),
            has_query: pattern.contains(&b'?'),
            length: literal_length + pieces.len() + usize::from(unanchored.is_some()),
            pieces,
        })
    }

    /// The earliest place for each piece leaves the most room for the rest, so none is tried twice.
    fn matches(&self, target: &[u8]) -> bool {
        let Some(mut rest) = target.strip_prefix(&*self.pieces[0]) else {
            return false;
        };
        let Some((last, middle)) = self.pieces[1..].split_last() else {
            return !self.anchored || rest.is_empty();
        };
        for piece in middle.iter().filter(|piece| !piece.is_empty()) {
            match memmem::find(rest, piece) {
                Some(at) => rest = &rest[at + piece.len()..],
                None => return false,
            }
        }
        match self.anchored {
            true => rest.ends_with(last),
            false => memmem::find(rest, last).is_some(),
        }
    }
}

#[derive(Clone, Copy)]
enum Key {
    UserAgent,
    Allow,
    Disallow,
    CrawlDelay,
}

/// The lines that mean something, common misspellings and a missing colon included.
fn records(body: &[u8]) -> impl Iterator<Item = (Key, &[u8])> {
    const KEYS: [(&str, Key); 9] = [
        ("user-agent", Key::UserAgent),
        ("useragent", Key::UserAgent),
        ("user agent", Key::UserAgent),
        ("allow", Key::Allow),
        ("disallow", Key::Disallow),
        ("dissallow", Key::Disallow),
        ("disalow", Key::Disallow),
        ("crawl-delay", Key::CrawlDelay),
        ("crawl delay", Key::CrawlDelay),
    ];
    let ends_line = |byte: &u8| matches!(byte, b'\n' | b'\r');
    let mut body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
    if body.len() > MOST_PARSED {
        // Half a rule would match more than its author meant.
        body = &body[..body[..=MOST_PARSED]
            .iter()
            .rposition(ends_line)
            .unwrap_or(0)];
    }
    body.split(ends_line).filter_map(|line| {
        let line = line.split(|byte| *byte == b'#').next()?.trim_ascii();
        KEYS.iter().find_map(|(name, key)| {
            let (start, rest) = line.split_at_checked(name.len())?;
            let spaced = rest.first()?.is_ascii_whitespace().then_some(rest);
            let value = rest.trim_ascii_start().strip_prefix(b":").or(spaced)?;
            let is_key = start.eq_ignore_ascii_case(name.as_bytes());
            is_key.then(|| (*key, value.trim_ascii()))
        })
    })
}

fn seconds(text: &[u8]) -> Option<Duration> {
    let seconds: f64 = str::from_utf8(text).ok()?.parse().ok()?;
    let usable = seconds.is_finite() && seconds > 0.0;
    usable.then(|| Duration::from_secs_f64(seconds.min(LONGEST_DELAY_SECONDS)))
}

/// The name without a version or comment after it.
fn token(agent: &[u8]) -> &[u8] {
    let mut words = agent.split(|byte| byte.is_ascii_whitespace() || b"/(;,".contains(byte));
    let word = words.next().unwrap_or_default();
    // `netweir*` is a common way to write `netweir`.
    word.strip_suffix(b"*")
        .filter(|name| !name.is_empty())
        .unwrap_or(word)
}

/// The crawler's names in a User-Agent: its first word, or what it adds to a browser's.
fn product_tokens(user_agent: &str) -> Vec<&str> {
    let words = user_agent.split([' ', '(', ')', ';', ',']);
    let mut names = Vec::new();
    let mut previous = None;
    for word in words.filter(|word| !word.is_empty()) {
        let name = word.split('/').next().unwrap_or_default();
        let lower = name.to_ascii_lowercase();
        let is_product = previous.is_none_or(|previous| previous == "compatible")
            || word.contains('/')
            || ["bot", "crawler", "spider"]
                .iter()
                .any(|kind| lower.ends_with(kind));
        let is_address = name.is_empty() || name.contains([':', '@', '+']);
        if is_product && !is_address && !BROWSER_PRODUCTS.contains(&lower.as_str()) {
            names.push(name);
            if previous.is_none() {
                break;
            }
        }
        previous = Some(word);
    }
    names
}

/// One spelling for each path: escapes are undone, except those of the characters that give a
/// URL its structure, which are put in upper case.
fn respell(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'%') {
        return text.into();
    }
    let mut parts = text.split(|byte| *byte == b'%');
    let mut spelt = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let digit = |at: usize| char::from(*part.get(at)?).to_digit(16);
        match digit(0)
            .zip(digit(1))
            .map(|(high, low)| (high * 16 + low) as u8)
        {
            Some(b'/' | b'?' | b'&' | b'=' | b'%') => {
                spelt.extend([b'%', part[0], part[1].to_ascii_uppercase()]);
                spelt.extend(&part[2..]);
            }
            Some(byte) => spelt.extend([byte].iter().chain(&part[2..])),
            None => spelt.extend(b"%".iter().chain(part)),
        }
    }
    spelt.into()
}

fn escape_query_slashes(text: &[u8]) -> Cow<'_, [u8]> {
    let (path, query) = text.split_at(memchr::memchr(b'?', text).unwrap_or(text.len()));
    if !query.contains(&b'/') {
        return text.into();
    }
    let parts: Vec<_> = query.split(|byte| *byte == b'/').collect();
    [path, &parts.join(&b"%2F"[..])].concat().into()
}
