//! The template and its workers.
