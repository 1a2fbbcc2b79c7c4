//! Fetches a page and then its styles and images, within limits of time, number and size.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use regex::{Captures, Regex};
use tokio::sync::Semaphore;
use url::Url;

use crate::crawl::Page;
use crate::fetch::{self, Fetcher};
use crate::model::{Failure, FailureKind, Request};

const MOST_REDIRECTS: usize = 10;
const LARGEST_PAGE: u64 = 8 << 20;

/// For styles and images: one's size; then the size and number of them all.
const LARGEST_EXTRA: u64 = 2 << 20;
const MOST_BYTES: usize = 16 << 20;
const MOST_EXTRAS: usize = 120;
const AT_ONCE: usize = 6;
const IMPORT_LEVELS: u32 = 3;

/// How long a page that has arrived waits for its styles and images.
pub const PATIENCE: Duration = Duration::from_secs(5);

static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i)@import\s*(?:url\(\s*)?(?:"([^"]*)"|'([^']*)'|([^\s);]+))\s*\)?([^;]*);?"#;
    Regex::new(pattern).expect("it is valid")
});

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)url\(\s*("[^"]*"|'[^']*'|[^)]*)\s*\)"#).expect("it is valid")
});

pub struct Visitor {
    fetcher: Fetcher,
    /// What the person asked for.
    url: Url,
    turns: Semaphore,
    extras: AtomicUsize,
    bytes: AtomicUsize,
}

impl Visitor {
    pub fn new(fetcher: Fetcher, url: Url) -> Visitor {
        Visitor {
            fetcher,
            url,
            turns: Semaphore::new(AT_ONCE),
            extras: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
        }
    }

    pub async fn page(&self) -> Result<Page, Failure> {
        self.fetch(Request::get(self.url.clone()), LARGEST_PAGE)
            .await
    }

    async fn fetch(&self, mut request: Request, largest: u64) -> Result<Page, Failure> {
        for _ in 0..=MOST_REDIRECTS {
            // The rules may allow this service's own address. Told this, its guard refuses.
            if request.url.origin() != self.url.origin() {
                let headers = &mut request.details_mut().headers;
                headers.insert("sec-fetch-site", HeaderValue::from_static("cross-site"));
            }
            let response = self.fetcher.fetch_start(&request, largest).await?;
            match fetch::redirect(&request, &response) {
                Some(next) => request = next?,
                None if response.partial => {
                    let message = format!("it is incomplete, or larger than {} MiB", largest >> 20);
                    return Err(Failure::new(FailureKind::TooLarge, message));
                }
                None => return Ok(Page::new(request, response)),
            }
        }
        let message = format!("it redirects more than {MOST_REDIRECTS} times");
        Err(Failure::new(FailureKind::Redirect, message))
    }

    /// A style sheet or an image, with its media type.
    async fn extra(&self, url: Url) -> Option<(Page, String)> {
        let _turn = self.turns.acquire().await;
        if self.extras.fetch_add(1, Relaxed) >= MOST_EXTRAS || self.bytes.load(Relaxed) > MOST_BYTES
        {
            return None;
        }
        let extra = self.fetch(Request::get(url), LARGEST_EXTRA).await.ok()?;
        self.bytes.fetch_add(extra.response.body.len(), Relaxed);
        let label = extra.response.headers.get(CONTENT_TYPE)?.to_str().ok()?;
        let media = label.split([';', ',']).next()?.trim().to_ascii_lowercase();
        (extra.response.status == 200).then_some((extra, media))
    }

    /// As a `data:` URL.
    pub async fn image(&self, url: Url) -> Option<String> {
        let (image, media) = self.extra(url).await?;
        let data = BASE64_STANDARD.encode(&image.response.body);
        media
            .starts_with("image/")
            .then(|| format!("data:{media};base64,{data}"))
    }

    /// The text of a style sheet, after that of those it imports.
    pub async fn style(&self, url: Url, level: u32) -> Option<String> {
        let (sheet, _) = self
            .extra(url)
            .await
            .filter(|(_, media)| media == "text/css")?;
        let css = String::from_utf8_lossy(&sheet.response.body);
        let mut whole = String::new();
        if level < IMPORT_LEVELS {
            for (url, media) in imports(&css, &sheet) {
                let imported = Box::pin(self.style(url, level + 1))
                    .await
                    .unwrap_or_default();
                whole += &format!("@media {media} {{\n{imported}\n}}\n");
            }
        }
        Some(whole + &without_references(&css))
    }
}

/// The sheets that `css` imports, each with its media query.
pub fn imports(css: &str, within: &Page) -> Vec<(Url, String)> {
    let import = |found: Captures| {
        let href = (1..=3).find_map(|group| found.get(group))?;
        Some((within.link(href.as_str())?, found[4].to_owned()))
    };
    IMPORT.captures_iter(css).filter_map(import).collect()
}

/// The frame's policy is what stops styles from loading anything. This only spares it the attempts.
pub fn without_references(css: &str) -> String {
    let css = IMPORT.replace_all(css, "");
    let kept = REFERENCE.replace_all(&css, |found: &Captures| {
        let target = found[1].trim_start_matches(['"', '\'']);
        let is_inline = target.starts_with("data:") || target.starts_with('#');
        if is_inline { &found[0] } else { "none" }.to_owned()
    });
    kept.into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn styles_keep_only_the_references_that_need_no_request() {
        let css = r#"@import url("a;b.css") print;p{background:URL( /x.png ),url('data:,)')}"#;
        assert_eq!(
            super::without_references(css),
            "p{background:none,url('data:,)')}"
        );
    }
}
