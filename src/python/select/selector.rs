//! One result of a query.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::regex::Extractor;
use super::{Call, SelectorList, value_error};
use crate::dom::{Bindings, Document, Hit, Node, Query, QueryError, Revision, View};

type Namespaces = Option<Arc<[(String, String)]>>;

/// An element, or a string that a query found or worked out.
#[pyclass(module = "netweir", frozen, weakref)]
pub struct Selector {
    doc: Arc<Document>,
    hit: Hit,
    /// When it was found. A string keeps the value it had then; an element shows later edits.
    revision: Revision,
    query: Option<Arc<Query>>,
    namespaces: Mutex<Namespaces>,
}

impl Clone for Selector {
    fn clone(&self) -> Self {
        self.with(self.hit.clone(), self.revision, self.query.clone())
    }
}

/// A query that can be run later, with the result it would have had when it was made.
pub struct Search {
    /// The context node, with the query and the revision that its results will have.
    from: Selector,
}

impl Search {
    fn parts(&self) -> Option<(&Query, View<'_>, Node)> {
        let (from, node) = (&self.from, self.from.context()?);
        Some((
            from.query.as_ref()?,
            from.doc.view(node, from.revision),
            node,
        ))
    }

    pub fn first(&self) -> PyResult<Option<Hit>> {
        let Some((query, view, node)) = self.parts() else {
            return Ok(None);
        };
        let first = query.first_hit(&view, node, Bindings::default());
        first.map_err(value_error)
    }

    pub fn hits(&self, with: Bindings) -> PyResult<Vec<Hit>> {
        let Some((query, view, node)) = self.parts() else {
            // A string has no tree to search, but parsel lets it select itself.
            let itself =
                (self.from.query.as_ref()).is_some_and(|query| query.source().trim() == ".");
            return Ok(Vec::from_iter(itself.then(|| self.from.hit.clone())));
        };
        query.hits(&view, node, with).map_err(value_error)
    }

    pub fn selector(&self, hit: Hit) -> Selector {
        let from = &self.from;
        from.with(hit, from.revision, from.query.clone())
    }

    /// The selector whose document and revision the hits belong to.
    pub fn origin(&self) -> &Selector {
        &self.from
    }
}

impl Selector {
    pub fn root(doc: Arc<Document>) -> Self {
        let root = doc.root();
        Self::at(doc, root, None)
    }

    pub fn at(doc: Arc<Document>, node: Node, namespaces: Namespaces) -> Self {
        Self {
            hit: Hit::Node(node),
            revision: doc.revision(),
            doc,
            query: None,
            namespaces: Mutex::new(namespaces),
        }
    }

    /// An element's `href`, or the string of any other result.
    pub fn href(&self) -> Option<String> {
        self.href_of(&self.hit)
    }

    /// The first string that `query` finds from this node.
    pub fn first(&self, query: &Query) -> Result<Option<String>, QueryError> {
        let Some(node) = self.context() else {
            return Ok(None);
        };
        let (view, namespaces) = (self.view(node), self.namespaces());
        let hit = query.first_hit(&view, node, bindings(&namespaces))?;
        Ok(hit.map(|hit| hit.get(&view).into_owned()))
    }

    /// Every string that `query` finds from this node.
    pub fn all(&self, query: &Query) -> Result<Vec<String>, QueryError> {
        let Some(node) = self.context() else {
            return Ok(Vec::new());
        };
        let (view, namespaces) = (self.view(node), self.namespaces());
        let hits = query.hits(&view, node, bindings(&namespaces))?.into_iter();
        Ok(hits.map(|hit| hit.get(&view).into_owned()).collect())
    }

    fn with(&self, hit: Hit, revision: Revision, query: Option<Arc<Query>>) -> Self {
        Self {
            doc: Arc::clone(&self.doc),
            hit,
            revision,
            query,
            namespaces: Mutex::new(self.namespaces()),
        }
    }

    fn namespaces(&self) -> Namespaces {
        let namespaces = self.namespaces.lock();
        namespaces.unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The node, unless this is a string.
    fn context(&self) -> Option<Node> {
        match self.hit {
            Hit::Node(node) if !self.doc.is_string(node) => Some(node),
            _ => None,
        }
    }

    fn view(&self, node: Node) -> View<'_> {
        let revision = match self.doc.is_string(node) {
            true => self.revision,
            false => self.doc.revision(),
        };
        self.doc.view(node, revision)
    }

    /// The string of a hit that was found in this selector's document and revision.
    pub(super) fn text_of<'s>(&'s self, hit: &'s Hit) -> Cow<'s, str> {
        match hit {
            Hit::Node(node) => self.view(*node).get(*node),
            Hit::Value(text) => Cow::Borrowed(text),
        }
    }

    /// Like [`Self::text_of`], but an element gives its text.
    pub(super) fn content_of(&self, hit: &Hit) -> String {
        match hit {
            Hit::Node(node) => self.view(*node).string(*node).into_owned(),
            Hit::Value(text) => text.to_string(),
        }
    }

    pub(super) fn href_of(&self, hit: &Hit) -> Option<String> {
        match *hit {
            Hit::Node(node) if !self.doc.is_string(node) => {
                self.view(node).attribute(node, "href").map(Cow::into_owned)
            }
            _ => Some(self.text_of(hit).into_owned()),
        }
    }

    pub(super) fn hit(&self) -> &Hit {
        &self.hit
    }

    fn search(&self, call: &Call) -> Search {
        let revision = self
            .context()
            .map_or(self.revision, |_| self.doc.revision());
        let from = self.with(self.hit.clone(), revision, Some(Arc::clone(&call.query)));
        Search { from }
    }

    /// Runs a query now, and adds its results to `found`.
    pub(super) fn run(&self, call: &Call, found: &mut Vec<Self>) -> PyResult<()> {
        let namespaces = [
            self.namespaces().as_deref().unwrap_or(&[]),
            &call.namespaces,
        ]
        .concat();
        let search = self.search(call);
        let hits = search.hits(Bindings {
            namespaces: &namespaces,
            variables: &call.variables,
        })?;
        found.extend(hits.into_iter().map(|hit| search.selector(hit)));
        Ok(())
    }

    fn select(&self, call: &Call) -> PyResult<SelectorList> {
        if call.query.is_self_contained() && self.context().is_some() {
            return Ok(SelectorList::pending(self.search(call)));
        }
        let mut found = Vec::new();
        self.run(call, &mut found)?;
        Ok(SelectorList::of(found))
    }
}

fn bindings(namespaces: &Namespaces) -> Bindings<'_> {
    Bindings {
        namespaces: namespaces.as_deref().unwrap_or(&[]),
        variables: &[],
    }
}

#[pymethods]
impl Selector {
    /// `netweir.parse`, as parsel spells it. Scrapy's also takes a page.
    #[new]
    #[pyo3(signature = (text, r#type = "html"))]
    fn new(text: &Bound<'_, PyAny>, r#type: &str) -> PyResult<Selector> {
        if text.is_instance_of::<crate::python::page::Page>() {
            let root = text.getattr("selector")?;
            return Ok(root.cast::<Selector>()?.get().clone());
        }
        super::parse(text.py(), text.cast::<PyString>()?, r#type)
    }

    /// Finds nodes with a CSS selector, which may end in `::text` or `::attr(name)`.
    pub fn css(&self, _py: Python<'_>, query: &Bound<'_, PyString>) -> PyResult<SelectorList> {
        self.select(&Call::css(query)?)
    }

    /// Evaluates an XPath 1.0 expression. Keyword arguments are its `$variables`.
    #[pyo3(signature = (query, namespaces = None, **variables))]
    pub fn xpath(
        &self,
        _py: Python<'_>,
        query: &Bound<'_, PyString>,
        namespaces: Option<&Bound<'_, PyDict>>,
        variables: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<SelectorList> {
        self.select(&Call::xpath(query, namespaces, variables)?)
    }

    /// Runs a JMESPath query on the JSON in this string, or in this element's text.
    fn jmespath<'py>(&self, query: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        super::jmespath(vec![self.content_of(&self.hit)], query)
    }

    /// The element's markup, or the string that was found.
    fn get<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        PyString::new(py, &self.text_of(&self.hit))
    }

    fn extract<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        self.get(py)
    }

    fn getall<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyString>> {
        vec![self.get(py)]
    }

    /// Every match of a regular expression in `get()`, or its groups if it has any.
    #[pyo3(signature = (regex, replace_entities = true))]
    fn re<'py>(
        &self,
        regex: &Bound<'py, PyAny>,
        replace_entities: bool,
    ) -> PyResult<Bound<'py, PyList>> {
        Extractor::new(regex, replace_entities)?.all(&[self.get(regex.py())])
    }

    /// The first result of `re()`, or `default`.
    #[pyo3(signature = (regex, default = None, replace_entities = true))]
    fn re_first<'py>(
        &self,
        regex: &Bound<'py, PyAny>,
        default: Option<Bound<'py, PyAny>>,
        replace_entities: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let first = Extractor::new(regex, replace_entities)?.first(&[self.get(regex.py())])?;
        Ok(first.or(default))
    }

    /// The element's attributes.
    #[getter]
    pub(super) fn attrib<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let attrib = PyDict::new(py);
        if let Some(node) = self.context() {
            for (name, value) in self.view(node).attributes(node) {
                attrib.set_item(name, value)?;
            }
        }
        Ok(attrib)
    }

    /// Binds a prefix for this selector's later queries, and for those of their results.
    fn register_namespace(&self, prefix: String, uri: String) {
        let mut own = self
            .namespaces
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let mut all = own.as_deref().unwrap_or(&[]).to_vec();
        all.retain(|(known, _)| *known != prefix);
        all.push((prefix, uri));
        *own = Some(all.into());
    }

    /// Makes the whole document's elements and attributes go by their local names.
    fn remove_namespaces(&self) {
        self.doc.remove_namespaces();
    }

    /// Takes this element out of the document. The text after it stays.
    #[pyo3(name = "drop")]
    pub(super) fn drop_node(&self) -> PyResult<()> {
        let Some(node) = self.context() else {
            return Err(value_error(
                "only an element can be dropped; select `li` rather than `li::text`",
            ));
        };
        match self.doc.drop_node(node) {
            true => Ok(()),
            false => Err(value_error(
                "an element with no parent cannot be dropped; it is the root, or is already dropped",
            )),
        }
    }

    fn __bool__(&self) -> bool {
        matches!(self.hit, Hit::Node(node) if self.doc.is_element(node))
            || !self.text_of(&self.hit).is_empty()
    }

    fn __str__<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        self.get(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        const WIDTH: usize = 40;
        let mut data = self.text_of(&self.hit);
        if data.chars().nth(WIDTH).is_some() {
            data = data.chars().take(WIDTH - 3).chain("...".chars()).collect();
        }
        let query = self.query.as_ref().map(|query| query.source());
        let (query, data) = (query.into_pyobject(py)?, PyString::new(py, &data));
        Ok(format!(
            "<Selector query={} data={}>",
            query.repr()?,
            data.repr()?
        ))
    }
}
