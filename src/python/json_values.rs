//! JSON text into the values that `json.loads` gives, and sooner.
//!
//! This reads the JSON that everyone agrees on. It gives up at the rest, such as `NaN`, a lone
//! surrogate or a very long integer, and at any mistake, so that Python's reader has the last word.

use std::borrow::Cow;
use std::fmt;

use foldhash::HashMap;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

type Value<'py> = Bound<'py, PyAny>;

pub fn read<'py>(py: Python<'py>, json: &str) -> Option<Value<'py>> {
    let mut source = serde_json::Deserializer::from_str(json);
    let keys = HashMap::default();
    let value = Reader { py, keys }.deserialize(&mut source).ok()?;
    source.end().ok().map(|()| value)
}

struct Reader<'de, 'py> {
    py: Python<'py>,
    /// Records repeat their keys, so each is made, and hashed by Python, once.
    keys: HashMap<Cow<'de, str>, Bound<'py, PyString>>,
}

impl<'py> Reader<'_, 'py> {
    fn scalar<E: Error>(&self, value: impl IntoPyObject<'py>) -> Result<Value<'py>, E> {
        value.into_bound_py_any(self.py).map_err(E::custom)
    }
}

impl<'de, 'py> DeserializeSeed<'de> for &mut Reader<'de, 'py> {
    type Value = Value<'py>;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<Value<'py>, D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de, 'py> Visitor<'de> for &mut Reader<'de, 'py> {
    type Value = Value<'py>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<Value<'py>, E> {
        self.scalar(self.py.None())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value<'py>, E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value<'py>, E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value<'py>, E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value<'py>, E> {
        // serde_json makes floats of `-0` and of integers past 64 bits.
        if value.abs() >= i64::MAX as f64 || value == 0.0 && value.is_sign_negative() {
            return Err(E::custom("it may be an integer"));
        }
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value<'py>, E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value<'py>, A::Error> {
        let list = PyList::empty(self.py);
        while let Some(element) = source.next_element_seed(&mut *self)? {
            list.append(element).map_err(Error::custom)?;
        }
        Ok(list.into_any())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value<'py>, A::Error> {
        let dict = PyDict::new(self.py);
        while let Some(Key(key)) = source.next_key()? {
            let value = source.next_value_seed(&mut *self)?;
            let new = |key: &Cow<str>| PyString::new(self.py, key);
            let key = self.keys.entry(key).or_insert_with_key(new);
            dict.set_item(&*key, value).map_err(Error::custom)?;
        }
        Ok(dict.into_any())
    }
}

/// A bare `Cow` would always be copied.
#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
