//! A compiled CSS or XPath query, and the ways to run it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::error::QueryError;
use super::tags;
use super::tree::{Document, Id};
use super::view::{Node, View};
use super::xml::Namespaces;
use super::xpath::plan::{Plan, Type};
use super::xpath::{Context, Evaluator, Value, number};
use super::{css, xpath};

/// The prefixes that need no declaration.
const BUILT_IN: [(&str, &str); 3] = [
    ("re", "http://exslt.org/regular-expressions"),
    ("set", "http://exslt.org/sets"),
    ("xml", Namespaces::XML_URI),
];

pub struct Query {
    language: &'static str,
    source: Box<str>,
    plan: Plan,
    /// No other query has it.
    serial: u64,
}

/// The value of a `$variable`.
#[derive(Clone)]
pub enum Variable {
    Text(String),
    Number(f64),
    Boolean(bool),
}

/// What a query's prefixes and variables stand for. Of two with one name, the later holds.
#[derive(Clone, Copy, Default)]
pub struct Bindings<'a> {
    pub namespaces: &'a [(String, String)],
    pub variables: &'a [(String, Variable)],
}

/// One result of a query.
#[derive(Clone)]
pub enum Hit {
    Node(Node),
    /// A string, number or boolean, as parsel writes it.
    Value(Box<str>),
}

impl Hit {
    /// What parsel's `get()` gives.
    pub fn get<'d>(self, view: &View<'d>) -> Cow<'d, str> {
        match self {
            Self::Node(node) => view.get(node),
            Self::Value(text) => Cow::Owned(text.into()),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct Link<'d> {
    pub href: Cow<'d, str>,
    /// Whether the element's `rel` has the token `nofollow`.
    pub nofollow: bool,
}

impl Query {
    pub fn css(source: &str) -> Result<Self, QueryError> {
        Self::new("CSS selector", source, css::parse(source))
    }

    pub fn xpath(source: &str) -> Result<Self, QueryError> {
        Self::new("XPath", source, xpath::parse(source))
    }

    fn new(
        language: &'static str,
        source: &str,
        parsed: Result<Plan, (usize, String)>,
    ) -> Result<Self, QueryError> {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let plan = parsed.map_err(|(at, why)| QueryError::invalid(language, source, at, &why))?;
        Ok(Self {
            language,
            source: source.into(),
            plan,
            serial: MADE.fetch_add(1, Relaxed),
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Whether the query needs no bindings and cannot fail, so that running it can be put off.
    pub fn is_self_contained(&self) -> bool {
        let needs = &self.plan.needs;
        needs.prefixes.is_empty() && needs.variables.is_empty() && !needs.uses_patterns
    }

    /// parsel's `get()`. Stops at the first match.
    pub fn first<'d>(&self, doc: &'d Document) -> Result<Option<Cow<'d, str>>, QueryError> {
        let (view, root) = start(doc);
        let hit = self.first_hit(&view, root, Bindings::default())?;
        Ok(hit.map(|hit| hit.get(&view)))
    }

    /// parsel's `getall()`.
    pub fn all<'d>(&self, doc: &'d Document) -> Result<Vec<Cow<'d, str>>, QueryError> {
        let (view, root) = start(doc);
        let hits = self.hits(&view, root, Bindings::default())?;
        Ok(hits.into_iter().map(|hit| hit.get(&view)).collect())
    }

    /// The links that the query points at. An element gives its `href` or, if it has none, those
    /// of the `a` and `area` elements inside it. Text or an attribute gives its string.
    pub fn links<'d>(&self, doc: &'d Document) -> Result<Vec<Link<'d>>, QueryError> {
        let (view, root) = start(doc);
        let hits = self.hits(&view, root, Bindings::default())?;
        let mut links = Vec::with_capacity(hits.len());
        let is_anchor = |id: Id| matches!(doc.names.name(doc.tag(id)), "a" | "area");
        // The anchors before this id have been taken, as part of an element around them.
        let mut searched = 0;
        for hit in hits {
            match hit {
                Hit::Node(node) if doc.is_element(node) => {
                    let id = node.id();
                    if id < searched && is_anchor(id) {
                        continue;
                    }
                    if let Some(link) = link(&view, id) {
                        links.push(link);
                    } else if id >= searched {
                        searched = doc.end(id);
                        let inside = (id + 1..searched).filter(|&id| {
                            tags::is_element(doc.tag(id)) && is_anchor(id) && view.sees(id)
                        });
                        links.extend(inside.filter_map(|id| link(&view, id)));
                    }
                }
                Hit::Node(node) if !doc.is_string(node) => {}
                Hit::Node(node) => links.push(Link {
                    href: view.get(node),
                    nofollow: !node.is_whole() && is_nofollow(&view, node.id()),
                }),
                Hit::Value(text) if text.is_empty() => {}
                Hit::Value(_) => links.push(Link {
                    href: hit.get(&view),
                    nofollow: false,
                }),
            }
        }
        Ok(links)
    }

    /// Every result, with `context` as the context node.
    pub fn hits(&self, view: &View, context: Node, with: Bindings) -> Result<Vec<Hit>, QueryError> {
        let hits = self.run(view, context, with, |run, plan| {
            let value = |text: String| Hit::Value(text.into());
            match run.value(&plan.expr, Context::at(context)) {
                // lxml has no object for the document node, so parsel leaves it out.
                Value::Nodes(nodes) => {
                    let nodes = nodes.strip_prefix(&[Node::new(0)]).unwrap_or(&nodes);
                    nodes.iter().copied().map(Hit::Node).collect()
                }
                Value::Text(text) => vec![value(text.into_owned())],
                Value::Number(number) => vec![value(number::to_python(number))],
                Value::Boolean(truth) => vec![value(u8::from(truth).to_string())],
                Value::Matches(all) => all.into_iter().map(value).collect(),
            }
        })?;
        Ok(hits.unwrap_or_default())
    }

    /// The first of [`Self::hits`], found with less work.
    pub fn first_hit(
        &self,
        view: &View,
        context: Node,
        with: Bindings,
    ) -> Result<Option<Hit>, QueryError> {
        if self.plan.expr.kind() == Type::Nodes {
            let first = self.run(view, context, with, |run, plan| {
                run.first(&plan.expr, Context::at(context))
            })?;
            if first != Some(Some(Node::new(0))) {
                return Ok(first.flatten().map(Hit::Node));
            }
        }
        Ok(self.hits(view, context, with)?.into_iter().next())
    }

    /// Gives `None` for an empty document.
    fn run<T>(
        &self,
        view: &View,
        context: Node,
        with: Bindings,
        job: impl for<'a> FnOnce(&Evaluator<'a>, &'a Plan) -> T,
    ) -> Result<Option<T>, QueryError> {
        let needs = &self.plan.needs;
        let failed = |cause: String| QueryError::failed(self.language, &self.source, &cause);
        let mut uris = Vec::new();
        for prefix in &needs.prefixes {
            let declared = with.namespaces.iter().map(|(name, uri)| (&**name, &**uri));
            let mut known = BUILT_IN.into_iter().chain(declared);
            let bound = known
                .rfind(|(name, _)| name == &&**prefix)
                .map(|(_, uri)| uri);
            let lent = || view.doc.namespaces.as_ref()?.lends(prefix);
            let uri = bound.or_else(lent).ok_or_else(|| {
                failed(format!(
                    "the prefix `{prefix}` is not defined; pass it in namespaces=, or match by local-name()"
                ))
            })?;
            uris.push(uri);
        }
        let mut variables = Vec::new();
        for name in &needs.variables {
            let given = with.variables.iter().rfind(|(given, _)| **given == **name);
            let missing = || failed(format!("${name} has no value; pass it as {name}="));
            variables.push(&given.ok_or_else(missing)?.1);
        }
        if context == Node::new(0) {
            return Ok(None);
        }
        let cells = vec![OnceCell::new(); needs.cells];
        let indexes = view.recall(self.serial);
        let run = Evaluator::new(*view, context, &uris, &variables, &cells, indexes);
        let result = job(&run, &self.plan);
        if let Some(error) = run.error.get() {
            return Err(error.clone());
        }
        if uris.is_empty() && variables.is_empty() && !run.has_read_origin.get() {
            view.remember(self.serial, context, run.indexes);
        }
        Ok(Some(result))
    }
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {:?}", self.language, self.source)
    }
}

fn start(doc: &Document) -> (View<'_>, Node) {
    let root = doc.root();
    (doc.view(root, doc.revision()), root)
}

fn link<'d>(view: &View<'d>, element: Id) -> Option<Link<'d>> {
    let (href, may_have_rel) = match view.doc.is_xml() {
        true => (view.attr(element, "href"), true),
        // Few links have a `rel`, so one pass over the attributes does for both.
        false => (view.doc.attrs(element)).fold((None, false), |(href, has_rel), attr| {
            let is = |name| attr.name.eq_ignore_ascii_case(name);
            (href.or(is("href").then_some(attr)), has_rel || is("rel"))
        }),
    };
    Some(Link {
        href: view.value(&href?),
        nofollow: may_have_rel && is_nofollow(view, element),
    })
}

fn is_nofollow(view: &View, element: Id) -> bool {
    view.attr(element, "rel").is_some_and(|rel| {
        let rel = view.value(&rel);
        let mut tokens = rel.split(|c: char| c.is_ascii_whitespace() || c == ',');
        tokens.any(|token| token.eq_ignore_ascii_case("nofollow"))
    })
}
