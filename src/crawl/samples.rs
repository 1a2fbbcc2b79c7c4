//! A spider's samples, what was learned from them, and the file in which that is kept.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::Page;
use super::repeats::Repeats;
use crate::learn::{self, Item, Layout, Lesson, Sample, Source};
use crate::model::{Request, Response, parse_url, settings};

pub struct Samples {
    pub all: Vec<Sample>,
    pub file: PathBuf,
    layouts: OnceLock<Vec<Layout>>,
}

#[derive(Serialize, Deserialize)]
struct Kept<L> {
    layouts: L,
}

/// A sample's page, or why it could not be had.
pub type SamplePage = Result<Arc<Page>, String>;

impl Samples {
    /// They count as learned if the file was made from just these samples.
    pub fn new(all: Vec<Sample>, file: PathBuf) -> Result<Samples, String> {
        let layouts = OnceLock::new();
        let samples = Samples { all, file, layouts };
        let (kept, mut keys) = (samples.read()?, samples.keys());
        let mut known: Vec<_> = kept.iter().flat_map(|it| it.samples.clone()).collect();
        keys.sort();
        known.sort();
        if keys == known {
            samples.layouts.get_or_init(|| kept);
        }
        Ok(samples)
    }

    /// A deployed project's folder does not last, so what it must still learn goes where it works.
    pub fn of_spider(all: Vec<Sample>, source: &Path, spider: &str) -> Result<Samples, String> {
        let beside = Samples::new(all, Samples::file_for(source, spider))?;
        let folder = settings::home(source.parent().unwrap_or(source));
        let lasting = folder.join(beside.file.file_name().unwrap_or_default());
        match beside.layouts().is_some() || lasting == beside.file {
            true => Ok(beside),
            false => Samples::new(beside.all, lasting),
        }
    }

    /// Where a spider keeps what it has learned. Only `.py` files make a project reload.
    pub fn file_for(source: &Path, spider: &str) -> PathBuf {
        let name = spider.replace(|c: char| !c.is_alphanumeric() && !"-_.".contains(c), "_");
        source.with_file_name(format!("{name}.learned.json"))
    }

    fn keys(&self) -> Vec<String> {
        self.all.iter().map(Sample::key).collect()
    }

    fn read(&self) -> Result<Vec<Layout>, String> {
        let unread = |cause: &dyn std::fmt::Display| {
            let file = self.file.display();
            format!("cannot read {file}: {cause}; mend it, or delete it to learn again")
        };
        match std::fs::read(&self.file) {
            Ok(json) => serde_json::from_slice(json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&json))
                .map(|kept: Kept<_>| kept.layouts)
                .map_err(|cause| unread(&cause)),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(cause) => Err(unread(&cause)),
        }
    }

    pub fn layouts(&self) -> Option<&[Layout]> {
        self.layouts.get().map(Vec::as_slice)
    }

    /// Learns from each sample's page. One whose page no longer serves keeps what it had taught.
    pub fn learn(&self, pages: &[SamplePage]) -> Result<(), String> {
        let (keys, mut earlier) = (self.keys(), self.read()?);
        let (mut left, mut kept): (Vec<_>, _) = ((0..keys.len()).collect(), Vec::new());
        let mut layouts = loop {
            let (at, why) = match self.attempt(&left, pages) {
                Ok(layouts) => break layouts,
                Err(failure) => failure,
            };
            let Some(found) = earlier.iter().position(|it| it.samples.contains(&keys[at])) else {
                return Err(format!("sample {}: {why}", self.all[at].url));
            };
            let mut layout = earlier.remove(found);
            layout.samples.retain(|key| keys.contains(key));
            left.retain(|at| !layout.samples.contains(&keys[*at]));
            kept.push(layout);
        };
        layouts.extend(kept);
        self.layouts.get_or_init(|| layouts);
        Ok(())
    }

    fn attempt(
        &self,
        which: &[usize],
        pages: &[SamplePage],
    ) -> Result<Vec<Layout>, (usize, String)> {
        let mut readable = Vec::new();
        for &at in which {
            let page = usable(&pages[at]).map_err(|why| (at, why))?;
            readable.push((at, page, joiner(page)));
        }
        let mut lessons = Vec::new();
        for (at, page, join) in &readable {
            let page = source(page, join).map_err(|why| (*at, why))?;
            let sample = &self.all[*at];
            lessons.push(Lesson { sample, page });
        }
        learn::learn(&lessons).map_err(|failure| (which[failure.sample], failure.why))
    }

    /// The contents of the file.
    pub fn as_json(&self) -> String {
        let layouts = self.layouts().unwrap_or_default();
        serde_json::to_string_pretty(&Kept { layouts }).expect("layouts are plain data") + "\n"
    }

    /// Writes the file, so that a reader sees the old one or the new and nothing between.
    pub fn keep(&self) -> Result<(), String> {
        let write = || -> io::Result<()> {
            let folder = self.file.parent().unwrap_or(Path::new(""));
            let mut file = tempfile::Builder::new()
                .permissions(PermissionsExt::from_mode(0o666))
                .tempfile_in(folder)?;
            file.write_all(self.as_json().as_bytes())?;
            file.as_file().sync_all()?;
            Ok(file.persist(&self.file).map(drop)?)
        };
        write().map_err(|cause| format!("cannot write {}: {cause}", self.file.display()))
    }

    pub fn extract(&self, page: &Page) -> Result<Vec<Item<'_>>, String> {
        let unlearned = "the samples are not learned yet; run the spider or `netweir check` once";
        let layouts = self.layouts().ok_or(unlearned)?;
        Ok(learn::extract(layouts, source(page, &joiner(page))?))
    }
}

/// The page that a sample carries, if it carries one.
pub fn stored_page(sample: &Sample) -> Option<SamplePage> {
    let mut response = Response {
        status: 200,
        body: sample.html.clone()?.into(),
        ..Response::default()
    };
    let html = http::HeaderValue::from_static("text/html; charset=utf-8");
    response.headers.insert(http::header::CONTENT_TYPE, html);
    Some(parse_url(&sample.url).map(|url| Page::new(Request::get(url), response).into()))
}

fn usable(page: &SamplePage) -> Result<&Page, String> {
    let page = page.as_ref()?;
    match page.response.status {
        status @ 300.. => Err(format!("its page has status {status}")),
        _ if !page.is_markup() => Err("its page is neither HTML nor XML".into()),
        _ => Ok(page),
    }
}

fn joiner(page: &Page) -> impl Fn(&str) -> Option<String> {
    |href| page.join(href).ok().map(Into::into)
}

fn source<'p>(
    page: &'p Page,
    join: &'p dyn Fn(&str) -> Option<String>,
) -> Result<Source<'p>, String> {
    Ok(Source {
        document: page.document()?,
        url: page.url.as_str(),
        join,
    })
}

/// One crawl's use of the samples.
pub struct Sampling {
    pub samples: Arc<Samples>,
    /// Whether they stand in the spider's class, where no caller's argument had a say.
    pub are_written: bool,
    /// Whether samples of different names compete for a page.
    pub first_wins: bool,
    /// By default, if a field is marked as one that may vary.
    drops_duplicates: Option<bool>,
    pub(super) repeats: Repeats,
}

impl Sampling {
    pub fn new(samples: Arc<Samples>, are_written: bool, drops_duplicates: Option<bool>) -> Self {
        Sampling {
            samples,
            are_written,
            first_wins: false,
            drops_duplicates,
            repeats: Repeats::default(),
        }
    }

    /// A page's items, each with the reason to drop it if there is one.
    pub fn items(&self, page: &Page) -> Result<Vec<(Item<'_>, Option<String>)>, String> {
        let mut layouts = self.samples.layouts().into_iter().flatten();
        let drops =
            (self.drops_duplicates).unwrap_or_else(|| layouts.any(Layout::has_varying_field));
        let mut items = self.samples.extract(page)?;
        if self.first_wins {
            keep_first(&self.samples.all, &mut items);
        }
        let judged = items.into_iter().map(|item| {
            let reason = match item.lack {
                Some(field) => Some(format!("required field {field} is missing")),
                None if drops
                    && item
                        .identity()
                        .is_some_and(|it| !self.repeats.is_new(it, page)) =>
                {
                    Some("it repeats an earlier item".into())
                }
                None => None,
            };
            (item, reason)
        });
        Ok(judged.collect())
    }
}

/// Keeps the first type that has a whole item, and the types that were marked on a page with it.
fn keep_first(all: &[Sample], items: &mut Vec<Item>) {
    let gave = |sample: &Sample, item: &Item| {
        item.values.get("_type").and_then(|name| name.as_str()) == sample.name.as_deref()
    };
    let has_whole = |sample: &&Sample| items.iter().any(|it| it.lack.is_none() && gave(sample, it));
    let Some(first) = all.iter().find(has_whole) else {
        return;
    };
    let is_beside = |it: &&Sample| {
        all.iter()
            .any(|own| own.name == first.name && own.url == it.url)
    };
    let kept: Vec<&Sample> = all.iter().filter(is_beside).collect();
    items.retain(|item| kept.iter().any(|sample| gave(sample, item)));
}
