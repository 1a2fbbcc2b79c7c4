//! JSON as Python writes it by default, which scripts that search a reply's text count on: one
//! line of ASCII, with a space after each comma and colon.

use bytes::Bytes;
use serde::Serialize;

use crate::worker::as_python_writes;

pub fn line(value: &impl Serialize) -> Bytes {
    as_python_writes(&serde_json::to_vec(value).expect("it is plain data"))
}
