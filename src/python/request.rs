//! `netweir.Request`.

mod live;
mod submit;

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::gc::{PyTraverseError, PyVisit};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString};
use url::Url;

pub use live::{Live, pickle};

use super::errors::{type_name, value_error};
use super::{options, timing};
use crate::crawl;
use crate::model::settings::parse_proxy;
use crate::model::{self, Callback, Carried, Details, Steering, parse_url};

#[derive(Clone)]
pub enum Target {
    Url(Url),
    /// Resolved only when needed: most links repeat one already taken from their page.
    Link(Arc<crawl::Page>, Box<str>),
    /// Text that no crawl can fetch, and why. It is reported when yielded, not raised when made,
    /// so that one bad link costs a callback none of its others.
    Invalid(String, String),
}

#[pyclass(module = "netweir")]
pub struct Request {
    target: Target,
    #[pyo3(get, set)]
    callback: Option<Py<PyAny>>,
    #[pyo3(get, set)]
    errback: Option<Py<PyAny>>,
    #[pyo3(get, set)]
    priority: i32,
    /// Where the engine was sending it, such as to a rule. It holds while `callback` is None.
    route: Callback,
    details: Option<Box<Details>>,
    /// Once asked for, these two stand in for those in `details`, since they may be changed.
    headers: Option<Py<PyAny>>,
    cookies: Option<Py<PyDict>>,
    meta: Option<Py<PyDict>>,
    cb_kwargs: Option<Py<PyDict>>,
}

impl Target {
    fn read(url: &Bound<'_, PyAny>) -> PyResult<Target> {
        let text = url.cast::<PyString>().map_err(|_| {
            PyTypeError::new_err(format!(
                "a request's URL must be text, not {}",
                type_name(url)
            ))
        })?;
        let text = text.to_string_lossy();
        match parse_url(&text) {
            Ok(url) => Ok(Target::Url(url)),
            Err(why) if Url::parse(&text) == Err(url::ParseError::RelativeUrlWithoutBase) => Err(
                value_error(format!("{why}; page.follow() takes a relative link")),
            ),
            Err(why) => Ok(Target::Invalid(text.into_owned(), why)),
        }
    }

    fn url(&self) -> Option<Url> {
        match self {
            Target::Url(url) => Some(url.clone()),
            Target::Link(page, href) => page.link(href),
            Target::Invalid(..) => None,
        }
    }
}

impl Request {
    fn plain(target: Target) -> Request {
        Request {
            target,
            callback: None,
            errback: None,
            priority: 0,
            route: Callback::Default,
            details: None,
            headers: None,
            cookies: None,
            meta: None,
            cb_kwargs: None,
        }
    }

    pub fn build(
        target: Target,
        callback: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Request> {
        let mut request = Request::plain(target);
        request.callback = callback.map(callable).transpose()?;
        options.map_or(Ok(()), |options| request.change(options))?;
        Ok(request)
    }

    pub fn mark_password(&mut self) {
        self.details.get_or_insert_default().has_password = true;
    }

    fn change(&mut self, changes: &Bound<'_, PyDict>) -> PyResult<()> {
        let copy = |value: &Bound<'_, PyAny>| -> PyResult<_> {
            Ok(Some(
                value
                    .py()
                    .get_type::<PyDict>()
                    .call1((value,))?
                    .cast_into()?
                    .unbind(),
            ))
        };
        let (mut query, mut cookies) = (None, None);
        options::apply(changes, &mut self.details, |name, value| {
            match name {
                "url" => self.target = Target::read(value)?,
                "callback" => self.callback = Some(callable(value)?),
                "errback" => self.errback = Some(callable(value)?),
                "priority" => self.priority = value.extract()?,
                "meta" => self.meta = copy(value)?,
                "cb_kwargs" => self.cb_kwargs = copy(value)?,
                "cookies" => cookies = Some(value.clone()),
                _ => query = Some(options::form(value)?),
            }
            Ok(())
        })?;
        if let Some(cookies) = cookies {
            let url = self.target.url();
            let read = options::read_cookies(&cookies, url.as_ref());
            self.details.get_or_insert_default().cookies =
                read.map_err(|error| options::of_keyword(changes.py(), "cookies", error))?;
        }
        if let Some((query, mut url)) = query
            .filter(|query| !query.is_empty())
            .and_then(|query| Some((query, self.target.url()?)))
        {
            let parts = [
                url.query().unwrap_or_default(),
                &String::from_utf8_lossy(&query),
            ]
            .join("&");
            url.set_query(Some(parts.trim_start_matches('&')));
            self.target = Target::Url(url);
        }
        Ok(())
    }

    /// The Python side of a request that the engine holds.
    pub fn of(
        py: Python<'_>,
        request: &model::Request,
        live: &Live,
        spider: Option<&Bound<'_, PyAny>>,
    ) -> Request {
        let copy = |object: &Option<Py<PyAny>>| object.as_ref().map(|object| object.clone_ref(py));
        let function = |callback: Option<&Callback>, unnamed| match (callback, spider) {
            (Some(Callback::Method(name)), Some(spider)) => {
                spider.getattr(&**name).ok().map(Bound::unbind)
            }
            _ => copy(unnamed),
        };
        let mut details = request.details.clone();
        if let Some(details) = &mut details {
            // Whatever the spider makes of this request is the spider's own.
            (details.carried, details.from_caller) = (Carried::default(), false);
            (details.history, details.steering) = (None, Steering::default());
        }
        Request {
            callback: function(Some(&request.callback), &live.callback),
            errback: function(request.details().errback.as_ref(), &live.errback),
            priority: request.priority,
            route: match &request.callback {
                Callback::Method(_) | Callback::Unnamed => Callback::Default,
                route => route.clone(),
            },
            details,
            meta: live.meta.as_ref().map(|meta| meta.clone_ref(py)),
            cb_kwargs: live.cb_kwargs.as_ref().map(|kwargs| kwargs.clone_ref(py)),
            ..Request::plain(Target::Url(request.url.clone()))
        }
    }

    fn details_now(&self, py: Python<'_>) -> PyResult<Option<Box<Details>>> {
        let mut details = self.details.clone();
        if let Some(headers) = &self.headers {
            details.get_or_insert_default().headers = options::read_headers(headers.bind(py))?;
        }
        if let Some(cookies) = &self.cookies {
            details.get_or_insert_default().cookies =
                options::read_cookies(cookies.bind(py), None)?;
        }
        Ok(details)
    }

    fn plain_details(&self) -> std::borrow::Cow<'_, Details> {
        self.details
            .as_deref()
            .map_or_else(Default::default, std::borrow::Cow::Borrowed)
    }
}

fn callable(value: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
    if value.is_callable() || value.is_instance_of::<PyString>() {
        return Ok(value.clone().unbind());
    }
    let message = format!(
        "a callback must be a method or its name, not a {}",
        type_name(value)
    );
    Err(PyTypeError::new_err(message))
}

#[pymethods]
impl Request {
    #[new]
    #[pyo3(signature = (url, callback=None, errback=None, **options))]
    fn new(
        url: &Bound<'_, PyAny>,
        callback: Option<&Bound<'_, PyAny>>,
        errback: Option<&Bound<'_, PyAny>>,
        options: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Request> {
        let errback = errback.map(callable).transpose()?;
        Ok(Request {
            errback,
            ..Request::build(Target::read(url)?, callback, options)?
        })
    }

    /// A request that reports any fault of its URL when yielded.
    #[staticmethod]
    fn _unchecked(url: String) -> Request {
        Request::plain(parse_url(&url).map_or_else(|why| Target::Invalid(url, why), Target::Url))
    }

    /// A copy, with the given keywords changed.
    #[pyo3(signature = (**changes))]
    fn replace(&self, py: Python<'_>, changes: Option<&Bound<'_, PyDict>>) -> PyResult<Request> {
        let cleared = |name| {
            changes
                .and_then(|changes| changes.get_item(name).ok()?)
                .is_some_and(|value| value.is_none())
        };
        let keep = |name, object: &Option<Py<PyAny>>| {
            object
                .as_ref()
                .filter(|_| !cleared(name))
                .map(|object| object.clone_ref(py))
        };
        let copy = |name, dict: &Option<Py<PyDict>>| {
            dict.as_ref()
                .filter(|_| !cleared(name))
                .map(|dict| dict.bind(py).copy().map(Bound::unbind))
                .transpose()
        };
        let mut request = Request {
            callback: keep("callback", &self.callback),
            errback: keep("errback", &self.errback),
            priority: self.priority,
            route: self.route.clone(),
            details: self.details_now(py)?,
            meta: copy("meta", &self.meta)?,
            cb_kwargs: copy("cb_kwargs", &self.cb_kwargs)?,
            ..Request::plain(self.target.clone())
        };
        if let Some(changes) = changes {
            if let Some(details) = &mut request.details {
                options::make_way(changes, details)?;
            }
            request.change(changes)?;
        }
        Ok(request)
    }

    fn copy(&self, py: Python<'_>) -> PyResult<Request> {
        self.replace(py, None)
    }

    #[getter]
    fn url(&self) -> String {
        match &self.target {
            Target::Url(url) => url.to_string(),
            Target::Link(page, href) => page
                .join(href)
                .map_or_else(|_| href.to_string(), String::from),
            Target::Invalid(text, _) => text.clone(),
        }
    }

    #[getter]
    fn method(&self) -> String {
        self.plain_details().method.to_string()
    }

    #[getter]
    fn headers(&mut self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        let headers = match self.headers.take() {
            Some(headers) => headers,
            None => options::headers_object(py, &self.plain_details().headers)?.unbind(),
        };
        Ok(self.headers.insert(headers))
    }

    #[getter]
    fn body<'py>(&self, py: Python<'py>) -> Bound<'py, PyBytes> {
        PyBytes::new(py, &self.plain_details().body)
    }

    #[getter]
    fn cookies(&mut self, py: Python<'_>) -> PyResult<&Py<PyDict>> {
        let cookies = match self.cookies.take() {
            Some(cookies) => cookies,
            None => self
                .plain_details()
                .cookies
                .clone()
                .into_py_dict(py)?
                .unbind(),
        };
        Ok(self.cookies.insert(cookies))
    }

    #[getter]
    pub fn meta(&mut self, py: Python<'_>) -> Py<PyDict> {
        self.meta
            .get_or_insert_with(|| PyDict::new(py).unbind())
            .clone_ref(py)
    }

    #[getter]
    pub fn cb_kwargs(&mut self, py: Python<'_>) -> Py<PyDict> {
        self.cb_kwargs
            .get_or_insert_with(|| PyDict::new(py).unbind())
            .clone_ref(py)
    }

    #[getter]
    fn dont_filter(&self) -> bool {
        self.plain_details().dont_filter
    }

    #[setter]
    fn set_dont_filter(&mut self, dont_filter: bool) {
        self.details.get_or_insert_default().dont_filter = dont_filter;
    }

    #[getter]
    fn allow_redirects(&self) -> bool {
        !self.plain_details().dont_redirect
    }

    #[getter]
    fn timeout(&self) -> Option<f64> {
        self.plain_details()
            .timeout
            .map(|timeout| timeout.as_secs_f64())
    }

    #[getter]
    fn browser<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let shown = |browser| {
            let options = super::json::to_python(py, &browser)?;
            super::imported!(py, "netweir.browser", "of_engine")?.call1((options,))
        };
        self.plain_details().browser.clone().map(shown).transpose()
    }

    #[getter]
    fn proxy(&self) -> Option<String> {
        self.plain_details().proxy.clone().map(String::from)
    }

    #[setter]
    fn set_proxy(&mut self, proxy: Option<&str>) -> PyResult<()> {
        let proxy = proxy.map(parse_proxy).transpose();
        self.details.get_or_insert_default().proxy =
            proxy.map_err(|cause| value_error(format!("the proxy {cause}")))?;
        Ok(())
    }

    #[getter]
    fn taskid(&self) -> Option<String> {
        self.plain_details().taskid.clone()
    }

    #[getter]
    fn crawl_at(&self) -> Option<f64> {
        timing::shown(&self.plain_details(), |timing| timing.at)
    }

    #[getter]
    fn crawl_later(&self) -> Option<f64> {
        timing::shown(&self.plain_details(), |timing| timing.later)
    }

    #[getter]
    fn crawl_period(&self) -> Option<f64> {
        timing::shown(&self.plain_details(), |timing| timing.period)
    }

    #[getter]
    fn crawl_rate<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let Some(rate) = self.plain_details().rate else {
            return Ok(None);
        };
        let shown = [("request_number", rate.count)].into_py_dict(py)?;
        shown.set_item("time_period", rate.period.as_secs_f64())?;
        Ok(Some(shown))
    }

    fn __repr__(&self) -> String {
        format!("<{} {}>", self.method(), self.url())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.callback)?;
        visit.call(&self.errback)?;
        visit.call(&self.meta)?;
        visit.call(&self.cb_kwargs)
    }
}
