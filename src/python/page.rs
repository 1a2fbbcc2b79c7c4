//! `netweir.Page`.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyString};

use super::errors::{type_name, value_error};
use super::form::Form;
use super::request::{Live, Request, Target};
use super::select::{Selector, SelectorList};
use super::{imported, options};
use crate::crawl;
use crate::model::{self, Response, parse_url, suggestion};

#[pyclass(frozen, module = "netweir")]
pub struct Page {
    page: Arc<crawl::Page>,
    live: Live,
    /// For the callbacks of `request`, which the engine knows by name.
    spider: Option<Py<PyAny>>,
    request: std::sync::OnceLock<Py<Request>>,
    root: PyOnceLock<Py<Selector>>,
    headers: PyOnceLock<Py<PyAny>>,
    body: PyOnceLock<Py<PyBytes>>,
    text: PyOnceLock<Py<PyString>>,
    json: PyOnceLock<Py<PyAny>>,
    decoded: std::sync::OnceLock<Py<PyAny>>,
}

impl Page {
    pub fn of(page: Arc<crawl::Page>, live: Live, spider: Option<Py<PyAny>>) -> Page {
        Page {
            page,
            live,
            spider,
            request: std::sync::OnceLock::new(),
            root: PyOnceLock::new(),
            headers: PyOnceLock::new(),
            body: PyOnceLock::new(),
            text: PyOnceLock::new(),
            json: PyOnceLock::new(),
            decoded: std::sync::OnceLock::new(),
        }
    }

    /// What the engine needs of a page that a middleware made: its URL, encoding and response.
    pub fn inner(&self) -> &crawl::Page {
        &self.page
    }

    /// Another page for the same request.
    pub fn with_inner(&self, py: Python<'_>, page: crawl::Page) -> PyResult<Page> {
        Ok(Page {
            request: self.request(py)?.clone_ref(py).into(),
            ..Page::of(page.into(), Live::default(), None)
        })
    }

    pub fn root(&self, py: Python<'_>) -> PyResult<&Py<Selector>> {
        self.root.get_or_try_init(py, || {
            let document = py
                .detach(|| self.page.document().cloned())
                .map_err(value_error)?;
            Py::new(py, Selector::root(document))
        })
    }

    /// A page made from `request` and `response`, with the keywords of `Page(...)` applied.
    fn changed(
        py: Python<'_>,
        mut request: model::Request,
        mut response: Response,
        mut asked: Option<Py<Request>>,
        changes: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Page> {
        const KEYWORDS: [&str; 8] = [
            "url",
            "body",
            "status",
            "headers",
            "encoding",
            "request",
            "meta",
            "cb_kwargs",
        ];
        let carried = PyDict::new(py);
        let mut text = None;
        for (name, value) in changes
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_none())
        {
            match name.extract()? {
                "url" => request.url = parse_url(value.extract()?).map_err(value_error)?,
                "body" if value.is_instance_of::<PyString>() => {
                    text = Some(options::bytes(&value)?)
                }
                "body" => response.body = options::bytes(&value)?,
                "status" => response.status = value.extract()?,
                "headers" => response.headers = options::read_headers(&value)?,
                "encoding" => {
                    request.details_mut().encoding = Some(options::read_encoding(&value)?)
                }
                "request" => asked = Some(value.extract()?),
                "meta" | "cb_kwargs" => carried.set_item(name, value)?,
                name => {
                    let hint = suggestion(name, KEYWORDS);
                    return Err(PyTypeError::new_err(format!("Page takes no {name}={hint}")));
                }
            }
        }
        if let Some(text) = text {
            response.body = text;
            request.details_mut().encoding = Some("utf-8".into());
        }
        let page = Page::of(
            Arc::new(crawl::Page::new(request, response)),
            Live::default(),
            None,
        );
        let mut asked = asked.map_or_else(|| page.make_request(py), Ok)?;
        if !carried.is_empty() {
            asked = asked
                .call_method(py, "replace", (), Some(&carried))?
                .extract(py)?;
        }
        Ok(Page {
            request: asked.into(),
            ..page
        })
    }

    fn make_request(&self, py: Python<'_>) -> PyResult<Py<Request>> {
        let spider = self.spider.as_ref().map(|spider| spider.bind(py));
        Py::new(py, Request::of(py, &self.page.request, &self.live, spider))
    }

    fn link(&self, link: &Bound<'_, PyAny>) -> PyResult<Target> {
        let href = if let Ok(text) = link.cast::<PyString>() {
            Some(text.to_string_lossy().into())
        } else if let Ok(selector) = link.cast::<Selector>() {
            selector.borrow().href().map(Into::into)
        } else if let Ok(list) = link.cast::<SelectorList>() {
            list.borrow().hrefs()?.into_iter().next().map(Into::into)
        } else {
            return Err(value_error(format!(
                "follow() takes a link or a selector, not {}",
                type_name(link)
            )));
        };
        let href =
            href.ok_or_else(|| value_error(format!("follow() found no href in {link:?}")))?;
        Ok(Target::Link(self.page.clone(), href))
    }
}

#[pymethods]
impl Page {
    #[new]
    #[pyo3(signature = (url, body=None, **parts))]
    fn new<'py>(
        py: Python<'py>,
        url: &str,
        body: Option<&Bound<'py, PyAny>>,
        parts: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Page> {
        let parts = parts.unwrap_or_else(|| PyDict::new(py));
        parts.set_item("body", body)?;
        let request = model::Request::get(parse_url(url).map_err(value_error)?);
        Page::changed(
            py,
            request,
            Response {
                status: 200,
                ..Response::default()
            },
            None,
            Some(&parts),
        )
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Page> {
        self.replace(py, None)
    }

    /// A copy, with the given parts changed.
    #[pyo3(signature = (**changes))]
    fn replace(&self, py: Python<'_>, changes: Option<&Bound<'_, PyDict>>) -> PyResult<Page> {
        let asked = Some(self.request(py)?.clone_ref(py));
        Page::changed(
            py,
            self.page.request.clone(),
            self.page.response.clone(),
            asked,
            changes,
        )
    }

    #[getter]
    fn url(&self) -> &str {
        self.page.url.as_str()
    }

    #[getter]
    fn status(&self) -> u16 {
        self.page.response.status
    }

    #[getter]
    fn js_result<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let json = self.page.response.js_result.as_deref();
        json.map(|json| super::json::loads(py, json)).transpose()
    }

    #[getter]
    fn partial(&self) -> bool {
        self.page.response.partial
    }

    #[getter]
    fn _first_url(&self) -> &str {
        let history = self.page.request.history();
        let first = history.and_then(|history| history.first_url.as_ref());
        first.unwrap_or(&self.page.request.url).as_str()
    }

    #[getter]
    fn _latency(&self) -> f64 {
        self.page.response.latency.as_secs_f64()
    }

    #[getter]
    fn depth(&self) -> u32 {
        self.page.request.depth
    }

    #[getter]
    fn encoding(&self) -> String {
        self.page.encoding().name().to_lowercase()
    }

    #[getter]
    fn headers(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.headers.get_or_try_init(py, || {
            Ok(options::headers_object(py, &self.page.response.headers)?.unbind())
        })
    }

    #[getter]
    fn body(&self, py: Python<'_>) -> &Py<PyBytes> {
        self.body
            .get_or_init(py, || PyBytes::new(py, &self.page.response.body).unbind())
    }

    #[getter]
    fn text(&self, py: Python<'_>) -> &Py<PyString> {
        self.text
            .get_or_init(py, || PyString::new(py, self.page.text()).unbind())
    }

    /// The same object each time, as in Scrapy.
    fn json(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        if let Some(decoded) = self.decoded.get() {
            return Ok(decoded);
        }
        let decoded = super::json::loads(py, self.page.text())?;
        Ok(self.decoded.get_or_init(|| decoded.unbind()))
    }

    #[getter]
    fn request(&self, py: Python<'_>) -> PyResult<&Py<Request>> {
        match self.request.get() {
            Some(request) => Ok(request),
            None => self
                .make_request(py)
                .map(|request| self.request.get_or_init(|| request)),
        }
    }

    #[getter]
    fn meta(&self, py: Python<'_>) -> PyResult<Py<PyDict>> {
        Ok(self.request(py)?.try_borrow_mut(py)?.meta(py))
    }

    #[getter]
    fn cb_kwargs(&self, py: Python<'_>) -> PyResult<Py<PyDict>> {
        Ok(self.request(py)?.try_borrow_mut(py)?.cb_kwargs(py))
    }

    #[getter]
    fn selector(&self, py: Python<'_>) -> PyResult<&Py<Selector>> {
        self.root(py)
    }

    fn css(&self, py: Python<'_>, query: &Bound<'_, PyString>) -> PyResult<SelectorList> {
        self.root(py)?.borrow(py).css(py, query)
    }

    #[pyo3(signature = (query, namespaces=None, **variables))]
    fn xpath(
        &self,
        py: Python<'_>,
        query: &Bound<'_, PyString>,
        namespaces: Option<&Bound<'_, PyDict>>,
        variables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<SelectorList> {
        self.root(py)?
            .borrow(py)
            .xpath(py, query, namespaces, variables)
    }

    fn jmespath(&self, py: Python<'_>, query: &str) -> PyResult<Py<PyAny>> {
        let root = self.json.get_or_try_init(py, || {
            let load = imported!(py, "netweir._jmespath", "load")?;
            load.call1((self.text(py),)).map(Bound::unbind)
        })?;
        root.call_method1(py, "jmespath", (query,))
    }

    /// The first form, or the one that a CSS or XPath query finds or finds something in.
    #[pyo3(signature = (query=None))]
    fn form(&self, py: Python<'_>, query: Option<&str>) -> PyResult<Form> {
        let found = py.detach(|| crawl::form::Form::find(self.page.clone(), query));
        found.map(Form).map_err(value_error)
    }

    /// The link as an absolute URL. One that is not valid comes back unresolved, and is skipped if
    /// it is requested.
    fn urljoin(&self, link: Option<&str>) -> String {
        let link = link.unwrap_or_default();
        match self.page.join(link) {
            Ok(url) => url.into(),
            Err(_) if link.trim_start().starts_with("//") => {
                format!("{}:{}", self.page.url.scheme(), link.trim())
            }
            Err(_) => link.to_owned(),
        }
    }

    #[pyo3(signature = (url, callback=None, **options))]
    fn follow(
        &self,
        url: &Bound<'_, PyAny>,
        callback: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Request> {
        Request::build(self.link(url)?, callback, options)
    }

    #[pyo3(signature = (urls=None, callback=None, *, css=None, xpath=None, **options))]
    fn follow_all(
        &self,
        py: Python<'_>,
        urls: Option<&Bound<'_, PyAny>>,
        callback: Option<&Bound<'_, PyAny>>,
        css: Option<&Bound<'_, PyString>>,
        xpath: Option<&Bound<'_, PyString>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Vec<Request>> {
        let of_list = |list: &SelectorList| -> PyResult<Vec<Target>> {
            Ok(list
                .hrefs()?
                .into_iter()
                .map(|href| Target::Link(self.page.clone(), href.into()))
                .collect())
        };
        let targets = match (urls, css, xpath) {
            (None, Some(query), None) => of_list(&self.css(py, query)?)?,
            (None, None, Some(query)) => of_list(&self.xpath(py, query, None, None)?)?,
            (Some(urls), None, None) if !urls.is_instance_of::<PyString>() => {
                match urls.cast::<SelectorList>() {
                    Ok(list) => of_list(&list.borrow())?,
                    Err(_) => urls
                        .try_iter()?
                        .map(|link| self.link(&link?))
                        .collect::<PyResult<_>>()?,
                }
            }
            _ => {
                return Err(value_error(
                    "follow_all() takes one of a list of links, css= or xpath=",
                ));
            }
        };
        targets
            .into_iter()
            .map(|target| Request::build(target, callback, options))
            .collect()
    }

    fn __repr__(&self) -> String {
        format!("<{} {}>", self.status(), self.url())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.spider)?;
        self.live.traverse(&visit)?;
        visit.call(self.decoded.get())?;
        visit.call(self.request.get())
    }
}
