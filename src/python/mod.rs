//! The Python bindings.

pub mod select;
