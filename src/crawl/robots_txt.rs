//! Reads a robots.txt file (RFC 9309) and says what it allows. No I/O.
//!
//! The file is bytes in no particular encoding. Matching a rule takes time linear in the URL,
//! however many wildcards it has.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::Duration;

use memchr::memmem;
use url::{Position, Url};

pub const MOST_PARSED: usize = 500 << 10;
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

/// The URL in a `Sitemap:` line.
pub fn sitemap_in(line: &str) -> Option<&str> {
    let (key, value) = line.split_once(':')?;
    let is_key = |name: &str| key.trim().eq_ignore_ascii_case(name);
    let url = value.split('#').next()?.trim();
    ((is_key("sitemap") || is_key("site-map")) && !url.is_empty()).then_some(url)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(file: impl AsRef<[u8]>, agent: &str, path: &str) -> bool {
        let url = format!("http://a.test{path}").parse().unwrap();
        RobotsTxt::parse(file.as_ref(), agent).allows(&url)
    }

    fn matches(pattern: &str, path: &str) -> bool {
        !allows(format!("user-agent: *\ndisallow: {pattern}"), "any", path)
    }

    #[test]
    fn the_example_of_the_rfc_is_read_as_it_says() {
        let file = "User-Agent: *\nDisallow: *.gif$\nDisallow: /example/\nAllow: /publications/\n\n\
            User-Agent: foobot\nDisallow:/\nAllow:/example/page.html\nAllow:/example/allowed.gif\n\n\
            User-Agent: barbot\nUser-Agent: bazbot\nDisallow: /example/page.html\n\n\
            User-Agent: quxbot\n";
        let paths = [
            "/example/page.html",
            "/example/a",
            "/a.gif",
            "/",
            "/robots.txt",
        ];
        for (agent, expected) in [
            ("other", [false, false, false, true, true]),
            ("FooBot/1.0", [true, false, false, false, true]),
            ("barbot", [false, true, true, true, true]),
            ("bazbot", [false, true, true, true, true]),
            ("quxbot", [true; 5]),
        ] {
            assert_eq!(
                paths.map(|path| allows(file, agent, path)),
                expected,
                "{agent}"
            );
        }
    }

    #[test]
    fn the_longest_rule_wins_and_allow_wins_a_tie() {
        let file = "user-agent: a\nallow: /p/\ndisallow: /p/x.gif\n\
            user-agent: b\ndisallow: /\nuser-agent: A\ndisallow: /t\nallow: /t\ndisallow: /u";
        let paths = ["/p/", "/p/x.gif", "/t", "/u"];
        assert_eq!(
            paths.map(|path| allows(file, "a", path)),
            [true, false, true, false]
        );
    }

    #[test]
    fn spellings_of_one_path_match() {
        for (pattern, path) in [
            (
                "/foo/bar?baz=https://foo.bar",
                "/foo/bar?baz=https%3A%2F%2Ffoo.bar",
            ),
            ("/a?b=%2f", "/a?b=/"),
            ("/*to=%2F", "/a?to=%2f"),
            ("/foo/bar/ツ", "/foo/bar/%E3%83%84"),
            ("/foo/bar/%62%61%7A", "/foo/bar/baz"),
            ("/file-with-a-%2A.html", "/file-with-a-*.html"),
            ("/foo-%24", "/foo-$"),
            ("/a$b", "/a$b"),
            ("/a b", "/a%20b"),
            ("/*?", "/a?"),
            ("/*a*a$", "/aba"),
            ("private", "/private"),
        ] {
            assert!(matches(pattern, path), "{pattern} {path}");
        }
        for (pattern, path) in [
            ("/a/b", "/a%2Fb"),
            ("/a%2A", "/ab"),
            ("/*.pdf$", "/a.pdf?x"),
            ("/*a*a$", "/a"),
            ("/A", "/a"),
            ("", "/"),
        ] {
            assert!(!matches(pattern, path), "{pattern} {path}");
        }
    }

    #[test]
    fn odd_bytes_and_sloppy_lines_are_read() {
        let file =
            b"\xef\xbb\xbfUSER-AGENT : * # stra\xdfe\rSitemap: /s\r\nDisallow /a\nDisallow:/\xdf#";
        assert!(!allows(file, "x", "/a") && !allows(file, "x", "/%DF") && allows(file, "x", "/b"));
        assert!(allows("Disallow: /\nUser-agent:\nDisallow: /", "x", "/"));
    }

    #[test]
    fn the_group_is_the_crawlers_own_else_netweirs() {
        let groups = ["*", "netweir", "MJ12bot/1.4", "Chrome", "Mozilla", "net"]
            .iter()
            .zip(0..);
        let groups = groups.map(|(name, n)| format!("user-agent: {name}\ndisallow: /{n}\n"));
        let file: String = groups.collect();
        for (agent, group) in [
            ("netweir/0.1.0", 1),
            ("Other/2 (+http://mj12bot/)", 1),
            (
                "Mozilla/5.0 (X11) AppleWebKit/537.36 Chrome/1.0 Safari/537.36",
                1,
            ),
            ("mj12bot", 2),
            ("Mozilla/5.0 (compatible; MJ12bot; +http://a.test/)", 2),
            ("Mozilla/5.0 (X11) Chrome/1.0 MJ12bot/3", 2),
        ] {
            let denied = (0..6).filter(|n| !allows(&file, agent, &format!("/{n}")));
            assert_eq!(denied.collect::<Vec<_>>(), [group], "{agent}");
        }
    }

    #[test]
    fn crawl_delay_belongs_to_its_group() {
        let read = |delay: &str| {
            let file = format!("user-agent: *\ncrawl-delay: {delay}\nuser-agent: b\ndisallow: /");
            assert!(allows(&file, "a", "/"));
            let delay = RobotsTxt::parse(file.as_bytes(), "a").crawl_delay();
            delay.map(|delay| delay.as_secs_f64())
        };
        assert_eq!([read("0.5"), read("1e30")], [Some(0.5), Some(86_400.0)]);
        assert_eq!(["-1", "nan", "inf", "soon"].map(read), [None; 4]);
    }

    #[test]
    fn only_whole_lines_of_the_first_500_kib_count() {
        let start = format!("user-agent: *\n{}\n", "#".repeat(MOST_PARSED - 40));
        let file = start + "disallow: /a\ndisallow: /bcdefgh\ndisallow: /c";
        let paths = ["/a", "/bcdefgh", "/c"];
        assert_eq!(
            paths.map(|path| allows(&file, "x", path)),
            [false, true, true]
        );
    }

    #[test]
    fn many_wildcards_cause_no_backtracking() {
        let path = format!("/{}", "a".repeat(20_000));
        assert!(!matches(&format!("/{}*b", "*a".repeat(5000)), &path));
    }
}
