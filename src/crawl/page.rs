//! A response as rules and callbacks see it. Its text and tree are made on first use.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use bytestring::ByteString;
use encoding_rs::{Encoding, UTF_8};
use url::Url;

use crate::dom::Document;
use crate::fetch::{self, Kind, Refresh};
use crate::model::{Request, Response, joinable};

#[derive(Clone)]
pub struct Page {
    /// The last hop, if there were redirects.
    pub request: Request,
    /// Without a fragment.
    pub url: Arc<Url>,
    pub response: Response,
    text: OnceLock<(ByteString, &'static Encoding)>,
    document: OnceLock<Result<Arc<Document>, String>>,
    base: OnceLock<Option<Url>>,
}

impl Page {
    pub fn new(request: Request, response: Response) -> Page {
        let mut url = request.url.clone();
        url.set_fragment(None);
        Page {
            request,
            url: url.into(),
            response,
            text: OnceLock::new(),
            document: OnceLock::new(),
            base: OnceLock::new(),
        }
    }

    /// The same page, for its request as a middleware has changed it.
    pub(super) fn of_request(self, request: Request) -> Page {
        Page { request, ..self }
    }

    fn decoded(&self) -> &(ByteString, &'static Encoding) {
        self.text.get_or_init(|| {
            let label = self.request.details().encoding.as_ref();
            let forced = label.and_then(|label| Encoding::for_label(label.as_bytes()));
            fetch::decode(&self.response, &self.url, forced)
        })
    }

    pub fn text(&self) -> &str {
        &self.decoded().0
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoded().1
    }

    pub fn is_markup(&self) -> bool {
        !matches!(fetch::kind(&self.response), Kind::Other)
    }

    /// The tree, which is empty unless the page is HTML or XML.
    pub fn document(&self) -> Result<&Arc<Document>, &str> {
        let parse = || match fetch::kind(&self.response) {
            Kind::Html => Document::html(self.decoded().0.clone()),
            Kind::Xml => Document::xml(self.decoded().0.clone()),
            Kind::Other => Ok(Document::empty()),
        };
        let parsed = self
            .document
            .get_or_init(|| parse().map(Arc::new).map_err(|e| e.to_string()));
        parsed.as_ref().map_err(String::as_str)
    }

    pub(super) fn has_tree(&self) -> bool {
        self.document.get().is_some()
    }

    /// What its links are relative to.
    pub(super) fn base(&self) -> &Url {
        let base = self.base.get_or_init(|| {
            let href = self.document().ok()?.base_href()?;
            self.url
                .join(joinable(&href))
                .ok()
                .filter(|base| !base.cannot_be_a_base())
        });
        base.as_ref().unwrap_or(&self.url)
    }

    /// Resolves a link as a browser does: against `<base>`, with the query in the page's encoding.
    pub fn join(&self, href: &str) -> Result<Url, url::ParseError> {
        let href = joinable(href);
        let options = Url::options().base_url(Some(self.base()));
        if href.is_ascii() || self.encoding() == UTF_8 {
            return options.parse(href);
        }
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| self.encoding().encode(query).0;
        options.encoding_override(Some(encode)).parse(href)
    }

    /// Where a `Refresh` header or meta tag soon sends a browser. `<base>` bears only on a tag.
    pub(super) fn refresh_url(&self) -> Option<Url> {
        match Refresh::in_header(&self.response) {
            Some(refresh) => self.url.join(joinable(refresh.target()?)).ok(),
            None if fetch::kind(&self.response) != Kind::Html => None,
            None => self.join(Refresh::in_page(self.text())?.target()?).ok(),
        }
    }

    /// Where a link leads, if a crawl can go there.
    pub fn link(&self, href: &str) -> Option<Url> {
        self.join(href)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}
