//! `Spider.run`: one crawl, inside the caller's own program.

use std::io::ErrorKind;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::value_error;
use super::host::PythonHost;
use super::{imported, json};
use crate::cli::{Outputs, run_to_files};
use crate::crawl::{Mode, Plan};
use crate::export::Destination;
use crate::model::Object;

/// Gives the stats, the reason for the end, and the error of a failed crawl. `arguments` stands
/// for what the spider's constructor was given.
#[pyfunction]
pub fn run<'py>(
    spider: Bound<'py, PyAny>,
    name: String,
    file: PathBuf,
    output: Option<PathBuf>,
    overwrite: bool,
    arguments: String,
) -> PyResult<(Bound<'py, PyDict>, String, Option<String>)> {
    let py = spider.py();
    let destination = output.map(|path| Destination::parse(path, overwrite));
    let destination = destination.transpose().map_err(value_error)?;
    let mut outputs = Outputs::new(Vec::from_iter(destination))?;
    let plan = Plan {
        spider: name,
        file,
        kind: Default::default(),
        args: Object::new(),
        settings: Object::new(),
        trusted: true,
        allowed_addresses: Vec::new(),
        start_urls: None,
        mode: Mode::Plain,
    };
    let own = imported!(py, "netweir._loading", "settings_of_spider")?.call1((&spider,))?;
    let args = Object::from_iter([(String::new(), arguments.into())]);
    match outputs.open(&plan, &json::from_python(&own)?, &args, "overwrite=True") {
        Err(cause) if cause.kind() == ErrorKind::InvalidInput => return Err(value_error(cause)),
        opened => opened?,
    }
    let host = PythonHost::leak(Vec::new(), Some(spider.unbind()));
    // Python lets only its main thread handle signals.
    let caught = imported!(py, "netweir._process", "catch_break_ins")?.call0();
    if caught.is_ok() {
        host.take_break_ins();
    }
    let ended = py.detach(|| run_to_files(host, plan, outputs));
    host.release(py)?;
    let (stats, outcome) = ended?;
    Ok((
        json::to_python(py, &stats)?.cast_into()?,
        outcome.reason.name().to_owned(),
        outcome.fault.map(|fault| fault.message),
    ))
}
