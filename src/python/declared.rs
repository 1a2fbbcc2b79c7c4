//! What a spider instance declares, in the engine's terms.

use std::sync::Arc;

use pyo3::prelude::*;

use super::errors::value_error;
use super::{imported, json, rule};
use crate::crawl::{Expect, Rule};
use crate::model::Hosts;

pub struct Declared {
    /// Its `netweir.Settings`.
    pub settings: Py<PyAny>,
    /// Its `Follow` objects, and the same compiled.
    pub follows: Vec<Py<PyAny>>,
    pub rules: Arc<[Rule]>,
    pub allowed_domains: Hosts,
    pub handled_statuses: Vec<u16>,
    pub expect: Expect,
    /// Whether it defines `parse`, and `closed`.
    pub parses: bool,
    pub closes: bool,
    /// Whether it has pipelines or middlewares.
    pub has_parts: bool,
    /// Copies of the attributes that it was read from, if it is kept for later instances.
    sources: Option<Py<PyAny>>,
}

/// What `_building.declared` returns.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Given<'py> {
    settings: Py<PyAny>,
    rules: Vec<Py<PyAny>>,
    domains: Vec<String>,
    statuses: Vec<u16>,
    expect: Option<Bound<'py, PyAny>>,
    parses: bool,
    closes: bool,
    has_parts: bool,
}

impl Declared {
    pub fn of(spider: &Bound<'_, PyAny>) -> PyResult<Declared> {
        let py = spider.py();
        let given = imported!(py, "netweir._building", "declared")?.call1((spider,))?;
        let given: Given = given.extract()?;
        let compiled = |follow: &Py<PyAny>| {
            let compiled = follow.bind(py).getattr("_compiled")?;
            Ok(compiled.cast::<rule::Rule>()?.get().0.clone())
        };
        let expect = given.expect.as_ref().map(json::from_python);
        Ok(Declared {
            settings: given.settings,
            rules: given.rules.iter().map(compiled).collect::<PyResult<_>>()?,
            follows: given.rules,
            allowed_domains: allowed_domains(given.domains)?,
            handled_statuses: given.statuses,
            expect: expect.transpose()?.unwrap_or_default(),
            parses: given.parses,
            closes: given.closes,
            has_parts: given.has_parts,
            sources: None,
        })
    }

    /// The same, with what `is_current` needs.
    pub fn to_keep(spider: &Bound<'_, PyAny>) -> PyResult<Declared> {
        let sources = imported!(spider.py(), "netweir._building", "copy_sources")?;
        Ok(Declared {
            sources: Some(sources.call1((spider,))?.unbind()),
            ..Declared::of(spider)?
        })
    }

    /// False once a callback or a route has changed the class.
    pub fn is_current(&self, spider: &Bound<'_, PyAny>) -> bool {
        let sources = imported!(spider.py(), "netweir._building", "sources");
        let is_same = sources.and_then(|sources| sources.call1((spider,))?.eq(&self.sources));
        is_same.unwrap_or(false)
    }
}

pub fn allowed_domains(domains: Vec<String>) -> PyResult<Hosts> {
    Hosts::from_domains(domains).map_err(|cause| value_error(format!("allowed_domains: {cause}")))
}
