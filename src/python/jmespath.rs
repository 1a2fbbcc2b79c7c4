//! JMESPath over the values that `json.loads` gives.
//!
//! The `jmespath` crate only parses here: its own values sort the keys of every object and round
//! integers past 64 bits.

use jmespath::ast::{Ast, Comparator};
use pyo3::IntoPyObjectExt;
use pyo3::basic::CompareOp;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use super::errors::value_error;
use super::{imported, json};

type Value<'py> = Bound<'py, PyAny>;

/// The parser and `run` recurse on the query's length.
const LONGEST_QUERY: usize = 2048;

/// A compiled query, or an `&expression` inside one. Calling it runs it.
#[pyclass(frozen, module = "netweir._native")]
pub struct JmesPath(Ast);

#[pymethods]
impl JmesPath {
    #[new]
    fn new(query: &str) -> PyResult<JmesPath> {
        if query.len() > LONGEST_QUERY {
            return Err(value_error(format!(
                "a JMESPath query has at most {LONGEST_QUERY} bytes"
            )));
        }
        jmespath::parse(query).map(JmesPath).map_err(|error| {
            value_error(format!(
                "bad JMESPath {query:?} at character {}: {}",
                error.offset + 1,
                error.reason
            ))
        })
    }

    fn __call__<'py>(&self, data: &Value<'py>) -> PyResult<Value<'py>> {
        run(&self.0, data)
    }
}

fn run<'py>(query: &Ast, data: &Value<'py>) -> PyResult<Value<'py>> {
    let py = data.py();
    let list = |values: Vec<Value<'py>>| values.into_bound_py_any(py);
    let each = |queries: &[Ast]| {
        queries
            .iter()
            .map(|query| run(query, data))
            .collect::<PyResult<Vec<_>>>()
    };
    let found = match query {
        Ast::Identity { .. } => Some(data.clone()),
        Ast::Literal { value, .. } => Some(json::to_python(py, &**value)?),
        Ast::Expref { ast, .. } => Some(JmesPath((**ast).clone()).into_bound_py_any(py)?),
        Ast::Subexpr { lhs, rhs, .. } => Some(run(rhs, &run(lhs, data)?)?),
        Ast::Field { name, .. } => data
            .cast::<PyDict>()
            .map_or(Ok(None), |object| object.get_item(name))?,
        Ast::Index { idx, .. } => data
            .is_instance_of::<PyList>()
            .then(|| data.get_item(idx).ok())
            .flatten(),
        Ast::Slice {
            start, stop, step, ..
        } if data.is_instance_of::<PyList>() => {
            Some(data.get_item(imported!(py, "builtins", "slice")?.call1((start, stop, step))?)?)
        }
        Ast::Slice { .. } => None,
        Ast::Not { node, .. } => Some((!is_true(&run(node, data)?)?).into_bound_py_any(py)?),
        Ast::Or { lhs, rhs, .. } | Ast::And { lhs, rhs, .. } => {
            let left = run(lhs, data)?;
            let decides = is_true(&left)? == matches!(query, Ast::Or { .. });
            Some(if decides { left } else { run(rhs, data)? })
        }
        Ast::Condition {
            predicate, then, ..
        } => is_true(&run(predicate, data)?)?
            .then(|| run(then, data))
            .transpose()?,
        Ast::Comparison {
            comparator,
            lhs,
            rhs,
            ..
        } => {
            let answer = compare(comparator, &run(lhs, data)?, &run(rhs, data)?)?;
            Some(answer.into_bound_py_any(py)?)
        }
        Ast::ObjectValues { node, .. } => run(node, data)?
            .cast::<PyDict>()
            .ok()
            .map(|object| object.values().into_any()),
        Ast::Projection { lhs, rhs, .. } => match run(lhs, data)?.cast::<PyList>() {
            Ok(elements) => {
                let results = elements.iter().map(|element| run(rhs, &element));
                let kept =
                    results.filter(|result| !result.as_ref().is_ok_and(|value| value.is_none()));
                Some(list(kept.collect::<PyResult<_>>()?)?)
            }
            Err(_) => None,
        },
        Ast::Flatten { node, .. } => match run(node, data)?.cast::<PyList>() {
            Ok(elements) => {
                let opened = |one: Value<'py>| {
                    one.cast::<PyList>()
                        .map_or_else(|_| vec![one.clone()], |inner| inner.iter().collect())
                };
                Some(list(elements.iter().flat_map(opened).collect())?)
            }
            Err(_) => None,
        },
        Ast::MultiList { .. } | Ast::MultiHash { .. } if data.is_none() => None,
        Ast::MultiList { elements, .. } => Some(list(each(elements)?)?),
        Ast::MultiHash { elements, .. } => {
            let object = PyDict::new(py);
            for pair in elements {
                object.set_item(&pair.key, run(&pair.value, data)?)?;
            }
            Some(object.into_any())
        }
        Ast::Function { name, args, .. } => {
            Some(imported!(py, "netweir._jmespath_functions", "call")?.call1((name, each(args)?))?)
        }
    };
    Ok(found.unwrap_or_else(|| py.None().into_bound(py)))
}

fn is_number(value: &Value<'_>) -> bool {
    value.is_exact_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>()
}

/// As in Python, but zero is true.
fn is_true(value: &Value<'_>) -> PyResult<bool> {
    Ok(is_number(value) || value.is_truthy()?)
}

/// Numbers have an order, and so has text, as in parsel. Other values give null.
fn compare(how: &Comparator, left: &Value<'_>, right: &Value<'_>) -> PyResult<Option<bool>> {
    let order = match how {
        Comparator::Equal | Comparator::NotEqual => {
            let equal = left.is_instance_of::<PyBool>() == right.is_instance_of::<PyBool>()
                && left.eq(right)?;
            return Ok(Some(equal == (*how == Comparator::Equal)));
        }
        Comparator::LessThan => CompareOp::Lt,
        Comparator::LessThanEqual => CompareOp::Le,
        Comparator::GreaterThan => CompareOp::Gt,
        Comparator::GreaterThanEqual => CompareOp::Ge,
    };
    let texts = left.is_instance_of::<PyString>() && right.is_instance_of::<PyString>();
    let ordered = texts || (is_number(left) && is_number(right));
    ordered
        .then(|| left.rich_compare(right, order)?.is_truthy())
        .transpose()
}
