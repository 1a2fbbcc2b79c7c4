//! `Selector`, `SelectorList` and `parse`: parsel's interface over [`crate::dom`].

mod list;
mod regex;
mod selector;

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashMap;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyList, PyString};

use super::imported;
use crate::dom::{Document, Query, QueryError, Variable};
pub use list::SelectorList;
pub use selector::Selector;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Selector>()?;
    module.add_class::<SelectorList>()?;
    module.add_function(wrap_pyfunction!(extract_matches, module)?)?;
    module.add_function(wrap_pyfunction!(load_json, module)?)?;
    module.add_function(wrap_pyfunction!(parse, module)?)
}

/// Parses `text` as "html" or "xml", and returns a selector of its root element.
#[pyfunction]
#[pyo3(signature = (text, r#type = "html"))]
fn parse(py: Python<'_>, text: &Bound<'_, PyString>, r#type: &str) -> PyResult<Selector> {
    let parser = match r#type {
        "html" => Document::html,
        "xml" => Document::xml,
        other => {
            let message = format!("type must be \"html\" or \"xml\", not {other:?}");
            return Err(PyValueError::new_err(message));
        }
    };
    let text = text.to_string_lossy().into_owned();
    let doc = py.detach(|| parser(text.into())).map_err(value_error)?;
    Ok(Selector::root(Arc::new(doc)))
}

/// `re()`, for the selectors of JSON values.
#[pyfunction]
fn extract_matches<'py>(
    pattern: &Bound<'py, PyAny>,
    text: Bound<'py, PyString>,
    replace_entities: bool,
) -> PyResult<Bound<'py, PyList>> {
    regex::Extractor::new(pattern, replace_entities)?.all(&[text])
}

/// `json.loads`, for the same.
#[pyfunction]
fn load_json<'py>(text: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
    match text.to_str() {
        Ok(json) => super::json::loads(text.py(), json),
        // It has a lone surrogate.
        Err(_) => imported!(text.py(), "json", "loads")?.call1((text,)),
    }
}

/// Runs a JMESPath query on the JSON in each text.
fn jmespath<'py>(texts: Vec<String>, query: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
    imported!(query.py(), "netweir._jmespath", "search")?.call1((texts, query))
}

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}

/// The compiled queries of one language.
struct Cache {
    compile: fn(&str) -> Result<Query, QueryError>,
    queries: LazyLock<Mutex<HashMap<Box<str>, Arc<Query>>>>,
}

static CSS: Cache = Cache::new(Query::css);
static XPATH: Cache = Cache::new(Query::xpath);

impl Cache {
    /// Only a spider that builds queries from its data gets this far. The cache then starts again.
    const CAPACITY: usize = 1024;

    const fn new(compile: fn(&str) -> Result<Query, QueryError>) -> Self {
        Self {
            compile,
            queries: LazyLock::new(Mutex::default),
        }
    }

    fn get(&self, source: &Bound<'_, PyString>) -> PyResult<Arc<Query>> {
        let source = source.to_str()?;
        let mut queries = self.queries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(query) = queries.get(source) {
            return Ok(Arc::clone(query));
        }
        let query = Arc::new((self.compile)(source).map_err(value_error)?);
        if queries.len() == Self::CAPACITY {
            queries.clear();
        }
        queries.insert(source.into(), Arc::clone(&query));
        Ok(query)
    }
}

/// A call of `css()` or `xpath()`.
struct Call {
    query: Arc<Query>,
    namespaces: Vec<(String, String)>,
    variables: Vec<(String, Variable)>,
}

impl Call {
    fn css(query: &Bound<'_, PyString>) -> PyResult<Self> {
        Ok(Self {
            query: CSS.get(query)?,
            namespaces: Vec::new(),
            variables: Vec::new(),
        })
    }

    fn xpath(
        query: &Bound<'_, PyString>,
        namespaces: Option<&Bound<'_, PyDict>>,
        variables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let namespaces = namespaces.into_iter().flatten();
        let namespaces = namespaces.map(|(prefix, uri)| match (prefix.extract(), uri.extract()) {
            (Ok(prefix), Ok(uri)) => Ok((prefix, uri)),
            _ => Err(PyTypeError::new_err(format!(
                "namespaces maps a prefix to a URI, both strings, not {prefix:?} to {uri:?}"
            ))),
        });
        let variables = variables.into_iter().flatten();
        let variables = variables.map(|(name, value)| variable(name.extract()?, &value));
        Ok(Self {
            query: XPATH.get(query)?,
            namespaces: namespaces.collect::<PyResult<_>>()?,
            variables: variables.collect::<PyResult<_>>()?,
        })
    }
}

fn variable(name: String, value: &Bound<'_, PyAny>) -> PyResult<(String, Variable)> {
    let value = if let Ok(text) = value.cast::<PyString>() {
        Variable::Text(text.to_string_lossy().into_owned())
    } else if let Ok(truth) = value.cast::<PyBool>() {
        Variable::Boolean(truth.is_true())
    } else if let Ok(number) = value.extract() {
        Variable::Number(number)
    } else {
        let kind = value.get_type().name()?;
        return Err(value_error(format!(
            "the XPath variable ${name} must be a string, a number or a bool, not {kind}"
        )));
    };
    Ok((name, value))
}
