//! The results of a query.
//!
//! Most are asked only for `get()` or `getall()`, so the query is not run until then, and strings
//! go to Python with no `Selector` made. Using the results as a list makes a real `list` of them,
//! which from then on is what they are.

use std::sync::OnceLock;

use pyo3::basic::CompareOp;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyList, PySlice, PyString};

use super::regex::Extractor;
use super::selector::Search;
use super::{Call, Selector};
use crate::dom::{Bindings, Hit};

enum Results {
    Pending(Search),
    Found(Vec<Selector>),
}

/// A list of selectors, with methods that apply to all of them.
#[pyclass(module = "netweir", frozen, sequence)]
pub struct SelectorList {
    results: Results,
    list: OnceLock<Py<PyList>>,
}

impl SelectorList {
    pub(super) fn pending(search: Search) -> Self {
        Self {
            results: Results::Pending(search),
            list: OnceLock::new(),
        }
    }

    pub(super) fn of(selectors: Vec<Selector>) -> Self {
        Self {
            results: Results::Found(selectors),
            list: OnceLock::new(),
        }
    }

    fn wrapping(list: Bound<'_, PyList>) -> Self {
        Self {
            results: Results::Found(Vec::new()),
            list: list.unbind().into(),
        }
    }

    /// The `href` of each element that has one, and the string of each other result.
    pub fn hrefs(&self) -> PyResult<Vec<String>> {
        let hrefs = Python::attach(|py| self.map(py, Selector::href_of))?;
        Ok(hrefs.into_iter().flatten().collect())
    }

    /// The search, if the results are still only that.
    fn search(&self) -> Option<&Search> {
        match &self.results {
            Results::Pending(search) if self.list.get().is_none() => Some(search),
            _ => None,
        }
    }

    /// Maps each result, given with a selector that can read it.
    fn map<T>(&self, py: Python<'_>, read: impl Fn(&Selector, &Hit) -> T) -> PyResult<Vec<T>> {
        let own = |selector: &Selector| read(selector, selector.hit());
        match (self.list.get(), &self.results) {
            (Some(list), _) => {
                let members = list.bind(py).iter();
                members
                    .map(|one| Ok(own(one.cast::<Selector>()?.get())))
                    .collect()
            }
            (None, Results::Found(selectors)) => Ok(selectors.iter().map(own).collect()),
            (None, Results::Pending(search)) => {
                let hits = search.hits(Bindings::default())?;
                Ok(hits.iter().map(|hit| read(search.origin(), hit)).collect())
            }
        }
    }

    fn selectors(&self, py: Python<'_>) -> PyResult<Vec<Selector>> {
        let Some(search) = self.search() else {
            return self.map(py, |selector, _| selector.clone());
        };
        let hits = search.hits(Bindings::default())?.into_iter();
        Ok(hits.map(|hit| search.selector(hit)).collect())
    }

    fn first(&self, py: Python<'_>) -> PyResult<Option<Selector>> {
        match (self.list.get(), &self.results) {
            (Some(list), _) => {
                let first = list.bind(py).iter().next();
                first
                    .map(|one| Ok(one.cast::<Selector>()?.get().clone()))
                    .transpose()
            }
            (None, Results::Found(selectors)) => Ok(selectors.first().cloned()),
            (None, Results::Pending(search)) => Ok(search.first()?.map(|hit| search.selector(hit))),
        }
    }

    fn first_string<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyString>>> {
        let string = |from: &Selector, hit: &Hit| PyString::new(py, &from.text_of(hit));
        Ok(match self.search() {
            Some(search) => search.first()?.map(|hit| string(search.origin(), &hit)),
            None => self.first(py)?.map(|first| string(&first, first.hit())),
        })
    }

    fn list<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyList>> {
        let list = match self.list.get() {
            Some(list) => list,
            None => {
                let list = PyList::new(py, self.selectors(py)?)?.unbind();
                self.list.get_or_init(|| list)
            }
        };
        Ok(list.bind(py))
    }

    fn select(&self, py: Python<'_>, call: &Call) -> PyResult<Self> {
        let mut found = Vec::new();
        for selector in self.selectors(py)? {
            selector.run(call, &mut found)?;
        }
        Ok(Self::of(found))
    }
}

#[pymethods]
impl SelectorList {
    #[new]
    #[pyo3(signature = (selectors = None, /))]
    fn new(py: Python<'_>, selectors: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let list = PyList::empty(py);
        selectors
            .map(|selectors| list.call_method1("extend", (selectors,)))
            .transpose()?;
        Ok(Self::wrapping(list))
    }

    /// Runs a CSS selector from each member.
    fn css(&self, query: &Bound<'_, PyString>) -> PyResult<Self> {
        self.select(query.py(), &Call::css(query)?)
    }

    /// Evaluates an XPath 1.0 expression from each member.
    #[pyo3(signature = (query, namespaces = None, **variables))]
    fn xpath(
        &self,
        query: &Bound<'_, PyString>,
        namespaces: Option<&Bound<'_, PyDict>>,
        variables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        self.select(query.py(), &Call::xpath(query, namespaces, variables)?)
    }

    /// Runs a JMESPath query on the JSON in each member.
    fn jmespath<'py>(&self, query: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        super::jmespath(self.map(query.py(), Selector::content_of)?, query)
    }

    /// The first member's string, or `default`.
    #[pyo3(signature = (default = None))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.first_string(py)?.map(Bound::into_any).or(default))
    }

    #[pyo3(signature = (default = None))]
    fn extract_first<'py>(
        &self,
        py: Python<'py>,
        default: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.get(py, default)
    }

    /// Every member's string.
    fn getall<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyString>>> {
        self.map(py, |from, hit| PyString::new(py, &from.text_of(hit)))
    }

    fn extract<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyString>>> {
        self.getall(py)
    }

    /// Every member's `re()`, in one list.
    #[pyo3(signature = (regex, replace_entities = true))]
    fn re<'py>(
        &self,
        regex: &Bound<'py, PyAny>,
        replace_entities: bool,
    ) -> PyResult<Bound<'py, PyList>> {
        Extractor::new(regex, replace_entities)?.all(&self.getall(regex.py())?)
    }

    /// The first result of `re()`, or `default`.
    #[pyo3(signature = (regex, default = None, replace_entities = true))]
    fn re_first<'py>(
        &self,
        regex: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
        replace_entities: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, extractor) = (regex.py(), Extractor::new(regex, replace_entities)?);
        let Some(first) = self.first_string(py)? else {
            return Ok(default);
        };
        // The first member usually matches, and then the rest need never be found.
        match extractor.first(&[first])? {
            None => Ok(extractor
                .first(self.getall(py)?.get(1..).unwrap_or(&[]))?
                .or(default)),
            found => Ok(found),
        }
    }

    /// The first member's attributes.
    #[getter]
    fn attrib<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let first = self.first(py)?;
        first.map_or_else(|| Ok(PyDict::new(py)), |first| first.attrib(py))
    }

    /// Takes every member out of its document.
    #[pyo3(name = "drop")]
    fn drop_nodes(&self, py: Python<'_>) -> PyResult<()> {
        self.selectors(py)?.iter().try_for_each(Selector::drop_node)
    }

    fn __bool__(&self, py: Python<'_>) -> PyResult<bool> {
        Ok(self.first(py)?.is_some())
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(self.list(py)?.len())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.list(py)?.try_iter()
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let found = self.list(index.py())?.as_any().get_item(index)?;
        if !index.is_instance_of::<PySlice>() {
            return Ok(found);
        }
        Ok(Bound::new(index.py(), Self::wrapping(found.cast_into()?))?.into_any())
    }

    fn __setitem__(&self, index: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.list(index.py())?.as_any().set_item(index, value)
    }

    fn __delitem__(&self, index: &Bound<'_, PyAny>) -> PyResult<()> {
        self.list(index.py())?.as_any().del_item(index)
    }

    fn __add__(&self, other: &Bound<'_, PyAny>) -> PyResult<Self> {
        let sum = self.list(other.py())?.add(as_list(other)?)?;
        Ok(Self::wrapping(sum.cast_into()?))
    }

    fn __radd__<'py>(&self, other: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        other.add(self.list(other.py())?)
    }

    fn __richcmp__<'py>(
        &self,
        other: &Bound<'py, PyAny>,
        op: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.list(other.py())?.rich_compare(as_list(other)?, op)
    }

    /// The methods of `list`: `append`, `pop`, `index` and the rest.
    fn __getattr__<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        if name.starts_with('_') || !py.get_type::<PyList>().hasattr(name)? {
            let message = format!("'SelectorList' object has no attribute '{name}'");
            return Err(PyAttributeError::new_err(message));
        }
        self.list(py)?.getattr(name)
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        self.list(py)?.repr()
    }
}

/// The `list` behind a `SelectorList`. Anything else is returned as it is.
fn as_list<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    match value.cast::<SelectorList>() {
        Ok(selectors) => Ok(selectors.get().list(value.py())?.clone().into_any()),
        Err(_) => Ok(value.clone()),
    }
}
