//! A `Follow`, compiled.

use std::sync::Arc;

use pyo3::prelude::*;

use super::errors::value_error;
use super::item::{Shape, compile};
use super::options::read_browser;
use super::samples::Sampling;
use crate::crawl::{self, Extraction};
use crate::dom::Pattern;
use crate::model::Hosts;

#[derive(FromPyObject)]
struct Follow<'py> {
    query: (String, String),
    allow: Vec<String>,
    deny: Vec<String>,
    allow_domains: Vec<String>,
    deny_domains: Vec<String>,
    #[pyo3(from_py_with = truth)]
    respect_nofollow: bool,
    priority: i32,
    browser: Option<Bound<'py, PyAny>>,
    #[pyo3(from_py_with = truth)]
    follow: bool,
    extract: Option<Bound<'py, PyAny>>,
    callback: Option<Bound<'py, PyAny>>,
    #[pyo3(attribute("_shape"))]
    shape: Option<Bound<'py, Shape>>,
    #[pyo3(attribute("_sampling"))]
    sampling: Option<Bound<'py, Sampling>>,
    #[pyo3(attribute("_skips_media"))]
    skips_media: bool,
    #[pyo3(attribute("_handling"))]
    handling: String,
}

fn truth(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    value.is_truthy()
}

#[pyclass(frozen, module = "netweir._native")]
pub struct Rule(pub crawl::Rule);

#[pymethods]
impl Rule {
    #[new]
    fn new(follow: Follow<'_>) -> PyResult<Rule> {
        let patterns = |sources: &[String]| -> PyResult<Arc<[Pattern]>> {
            sources
                .iter()
                .map(|source| Pattern::new(source).map_err(value_error))
                .collect()
        };
        let native = follow
            .shape
            .map(|shape| Extraction::Native(shape.get().0.clone()));
        let learned = (follow.sampling).map(|it| Extraction::Learned(it.get().0.clone()));
        Ok(Rule(crawl::Rule {
            links: compile(&follow.query.0, &follow.query.1)?.into(),
            skips_media: follow.skips_media,
            allow: patterns(&follow.allow)?,
            deny: patterns(&follow.deny)?,
            allow_domains: Hosts::from_domains(&follow.allow_domains).map_err(value_error)?,
            deny_domains: Hosts::from_domains(&follow.deny_domains).map_err(value_error)?,
            respect_nofollow: follow.respect_nofollow,
            priority: follow.priority,
            browser: (follow.browser.as_ref().map(read_browser).transpose())
                .map_err(|cause| value_error(format!("Follow's browser: {cause}")))?,
            extraction: native
                .or(learned)
                .or(follow.extract.map(|_| Extraction::Hosted)),
            has_callback: follow.callback.is_some(),
            handling: follow.handling,
            follow: follow.follow,
        }))
    }
}
