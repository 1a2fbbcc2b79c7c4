//! The URLs in a sitemap of any form that sitemaps.org allows, or in a robots.txt.

use bytestring::ByteString;

use super::{CUT_SHORT, Flaw, Lines, excerpt, text_of};
use crate::crawl::{Page, robots_txt};
use crate::dom::{Bookmark, Token, Tokens};

#[derive(Default)]
pub struct SitemapEntry {
    pub loc: String,
    /// The same page in other languages.
    pub alternates: Vec<String>,
    /// `lastmod` and the like.
    pub details: Vec<(String, String)>,
    /// Whether `loc` is another sitemap.
    pub is_sitemap: bool,
    /// Where it begins in the text.
    pub offset: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Pages,
    Index,
    Rss,
    Atom,
    Text,
    Robots,
}

pub struct Entries {
    text: ByteString,
    form: Form,
    /// The name of the outermost element, until that is closed.
    root: Option<String>,
    /// How far it has been read, as lines or as XML.
    at: usize,
    bookmark: Bookmark,
    /// Whether entries come with their `details`.
    detailed: bool,
    partial: bool,
    ended: bool,
    lines: Lines,
}

fn split(name: &str) -> (&str, &str) {
    name.split_once(':').unwrap_or(("", name))
}

fn is_absolute(line: &str) -> bool {
    let scheme = line.split_once("://").map_or("", |parts| parts.0);
    scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
}

impl Entries {
    pub fn new(page: &Page, detailed: bool) -> Result<Entries, String> {
        let whole = text_of(page);
        let mut lines = whole.split(['\r', '\n']).map(str::trim);
        let first = lines.clone().find(|line| !line.is_empty());
        let first = first.ok_or("this is no sitemap: it is empty")?;
        // A script's warnings may come before the root.
        let mut tags = Tokens::new(&whole).take(256);
        let root = tags.find_map(|token| match token {
            Token::Start { name, .. } => match split(name).1.to_ascii_lowercase().as_str() {
                "urlset" => Some(Ok((Form::Pages, name))),
                "sitemapindex" => Some(Ok((Form::Index, name))),
                "rss" | "rdf" => Some(Ok((Form::Rss, name))),
                "feed" => Some(Ok((Form::Atom, name))),
                "html" => Some(Err("this is no sitemap: it is an HTML page")),
                _ => None,
            },
            _ => None,
        });
        let is_markup = first.starts_with('<');
        let (form, root) = match root {
            Some(root) if is_markup || root.is_ok() => root.map(|(f, name)| (f, Some(name)))?,
            _ if !is_markup && lines.clone().any(|l| robots_txt::sitemap_in(l).is_some()) => {
                (Form::Robots, None)
            }
            _ if page.url.path() == "/robots.txt" => {
                let advice = "put the sitemap's own URL in sitemap_urls";
                return Err(format!("this robots.txt names no sitemap; {advice}"));
            }
            _ if !is_markup && lines.by_ref().take(10).any(is_absolute) => (Form::Text, None),
            _ => return Err(format!("this is no sitemap: it begins {}", excerpt(first))),
        };
        let partial = page.response.partial;
        Ok(Entries {
            root: root.map(Into::into),
            text: match partial && root.is_none() {
                // Half a URL is another URL.
                true => whole.slice_ref(whole.trim_end_matches(|c| c != '\n' && c != '\r')),
                false => whole.clone(),
            },
            form,
            at: 0,
            bookmark: Bookmark::default(),
            detailed,
            partial,
            ended: false,
            lines: Lines::default(),
        })
    }

    pub fn is_robots(&self) -> bool {
        self.form == Form::Robots
    }

    pub fn line_at(&mut self, offset: usize) -> usize {
        self.lines.at(&self.text, offset)
    }

    fn next_line(&mut self) -> Option<Result<SitemapEntry, Flaw>> {
        while self.at < self.text.len() {
            let (offset, rest) = (self.at, &self.text[self.at..]);
            let length = memchr::memchr2(b'\r', b'\n', rest.as_bytes()).unwrap_or(rest.len());
            self.at += length + 1;
            let line = rest[..length].trim();
            let loc = match self.form {
                Form::Robots => robots_txt::sitemap_in(line),
                _ if line.is_empty() || line.starts_with('#') => None,
                _ if is_absolute(line) => Some(line),
                _ => {
                    let (shown, line) = (excerpt(line), self.line_at(offset));
                    return Some(Err(Flaw::Entry(format!("line {line}: {shown} is no URL"))));
                }
            };
            if let Some(loc) = loc {
                return Some(Ok(SitemapEntry {
                    loc: loc.to_owned(),
                    is_sitemap: self.form == Form::Robots,
                    offset,
                    ..SitemapEntry::default()
                }));
            }
        }
        None
    }

    fn opens_entry(&self, local: &str) -> bool {
        match self.form {
            Form::Rss => local == "item",
            Form::Atom => local == "entry",
            _ => local == "url" || local == "sitemap",
        }
    }

    fn next_element(&mut self) -> Option<SitemapEntry> {
        let text = self.text.clone();
        let mut tokens = Tokens::resume(&text, self.bookmark);
        loop {
            let offset = tokens.at;
            let token = tokens.next();
            self.bookmark = tokens.bookmark();
            match token? {
                Token::Start { name, empty, .. } if empty && self.is_root(name) => self.root = None,
                Token::End(name) if self.is_root(name) => self.root = None,
                Token::Start { name, empty, .. } if !empty && self.opens_entry(split(name).1) => {
                    let entry = self.entry(name, offset, &mut tokens);
                    self.bookmark = tokens.bookmark();
                    // A news item need not have a page.
                    let is_feed = matches!(self.form, Form::Rss | Form::Atom);
                    if !(entry.loc.is_empty() && (is_feed || tokens.at == text.len())) {
                        return Some(entry);
                    }
                }
                _ => {}
            }
        }
    }

    fn is_root(&self, name: &str) -> bool {
        self.root.as_deref() == Some(name)
    }

    /// Reads the children of the element `own`. Only those with its prefix are its own: `image:loc`
    /// is an extension's.
    fn entry(&self, own: &str, offset: usize, tokens: &mut Tokens<'_>) -> SitemapEntry {
        let mut entry = SitemapEntry {
            is_sitemap: self.form == Form::Index || split(own).1 == "sitemap",
            offset,
            ..SitemapEntry::default()
        };
        let (mut child, mut value) = (None, String::new());
        loop {
            let before = tokens.at;
            match (tokens.next(), child) {
                (None, _) => break,
                (Some(Token::End(name)), _) if name == own => break,
                // Its end tag is missing.
                (Some(Token::Start { name, .. }), None) | (Some(Token::End(name)), _)
                    if name == own || self.is_root(name) =>
                {
                    tokens.at = before;
                    break;
                }
                (Some(Token::Start { name, attrs, empty }), None) => {
                    if split(name).1 == "link"
                        && let Some(href) = tokens.attribute(attrs, "href")
                        && (tokens.attribute(attrs, "rel")).is_none_or(|rel| rel == "alternate")
                    {
                        match self.form {
                            Form::Atom if entry.loc.is_empty() => entry.loc = href.trim().into(),
                            _ => entry.alternates.push(href.trim().into()),
                        }
                    }
                    child = (!empty).then_some(name);
                    value.clear();
                }
                (Some(Token::End(name)), Some(open)) if name == open => {
                    child = None;
                    let (prefix, local) = split(name);
                    let location = if self.form == Form::Rss {
                        "link"
                    } else {
                        "loc"
                    };
                    if prefix != split(own).0 {
                        continue;
                    } else if local == location && entry.loc.is_empty() {
                        entry.loc = value.trim().into();
                    } else if self.detailed {
                        entry.details.push((local.into(), value.trim().into()));
                    }
                }
                (Some(token), Some(_)) => tokens.push_text(token, &mut value),
                (Some(_), None) => {}
            }
        }
        entry
    }
}

impl Iterator for Entries {
    type Item = Result<SitemapEntry, Flaw>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = match self.form {
            Form::Text | Form::Robots => self.next_line(),
            _ => self.next_element().map(Ok),
        };
        next.or_else(|| {
            if std::mem::replace(&mut self.ended, true) {
                return None;
            }
            if let Err(cause) = self.bookmark.check() {
                let message = format!("the rest of the sitemap is not read: {cause}");
                return Some(Err(Flaw::Fatal(message)));
            }
            let partial = self.partial.then(|| CUT_SHORT.to_owned());
            let open = self.root.take().map(|root| {
                let line = self.line_at(self.text.trim_end().len());
                format!(
                    "the sitemap is cut short: it ends on line {line} with <{root:.60}> still open"
                )
            });
            Some(Err(Flaw::Fatal(open.or(partial)?)))
        })
    }
}
