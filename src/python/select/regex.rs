//! `re()` and `re_first()`, which run Python's own `re` so that compiled patterns work.

use std::borrow::Cow;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyString, PyTuple};

use crate::dom::replace_entities;

pub struct Extractor<'py> {
    pattern: Bound<'py, PyAny>,
    has_extract_group: bool,
    replace_entities: bool,
}

impl<'py> Extractor<'py> {
    pub fn new(regex: &Bound<'py, PyAny>, replace_entities: bool) -> PyResult<Self> {
        static COMPILE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = regex.py();
        let pattern = match regex.is_instance_of::<PyString>() {
            true => COMPILE.import(py, "re", "compile")?.call1((regex,))?,
            false => regex.clone(),
        };
        let groups = pattern.getattr(intern!(py, "groupindex"))?;
        Ok(Self {
            has_extract_group: groups.contains(intern!(py, "extract"))?,
            pattern,
            replace_entities,
        })
    }

    pub fn all(&self, texts: &[Bound<'py, PyString>]) -> PyResult<Bound<'py, PyList>> {
        let found = PyList::empty(self.pattern.py());
        for text in texts {
            self.add_matches(text, &found)?;
        }
        Ok(found)
    }

    pub fn first(&self, texts: &[Bound<'py, PyString>]) -> PyResult<Option<Bound<'py, PyAny>>> {
        let found = PyList::empty(self.pattern.py());
        for text in texts {
            self.add_matches(text, &found)?;
            if !found.is_empty() {
                break;
            }
        }
        Ok(found.iter().next())
    }

    fn add_matches(&self, text: &Bound<'py, PyString>, found: &Bound<'py, PyList>) -> PyResult<()> {
        let py = text.py();
        let add = |piece: Bound<'py, PyAny>| {
            if self.replace_entities
                && let Cow::Owned(replaced) = replace_entities(piece.cast::<PyString>()?.to_str()?)
            {
                return found.append(replaced);
            }
            found.append(piece)
        };
        if self.has_extract_group {
            let mut group = self.pattern.call_method1(intern!(py, "search"), (text,))?;
            if !group.is_none() {
                group = group.get_item(intern!(py, "extract"))?;
            }
            return if group.is_none() { Ok(()) } else { add(group) };
        }
        let matches = self.pattern.call_method1(intern!(py, "findall"), (text,))?;
        matches.try_iter()?.try_for_each(|one| {
            let one = one?;
            match one.cast::<PyTuple>() {
                Ok(groups) => groups.iter().try_for_each(add),
                Err(_) => add(one),
            }
        })
    }
}
