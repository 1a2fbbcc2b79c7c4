//! `Spider.run`: one crawl, inside the caller's own program.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::errors::value_error;
use super::host::PythonHost;
use super::{imported, json};
use crate::cli::Checkpoint;
use crate::crawl::{Mode, Plan};
use crate::export::{Destination, Writer};
use crate::model::Object;

/// Gives the stats, the reason for the end, and the error of a failed crawl.
#[pyfunction]
pub fn run<'py>(
    spider: Bound<'py, PyAny>,
    name: String,
    file: PathBuf,
    output: Option<PathBuf>,
    overwrite: bool,
    checkpoint: Option<(PathBuf, String)>,
) -> PyResult<(Bound<'py, PyDict>, String, Option<String>)> {
    let py = spider.py();
    let is_unnamed = output.is_none();
    let destination = output.map_or(Ok(Destination::default()), |path| {
        Destination::parse(path, overwrite)
    });
    let mut destination = destination.map_err(value_error)?;
    let claim = |(folder, args): (PathBuf, String)| {
        let args = Object::from_iter([(String::new(), args.into())]);
        Checkpoint::claim(&folder, &file, &name, &args)
    };
    let mut checkpoint = checkpoint.map(claim).transpose().map_err(value_error)?;
    if let Some(checkpoint) = &mut checkpoint {
        checkpoint.adopt(&mut destination)?;
    }
    destination.check("overwrite=True").map_err(value_error)?;
    let writer = Writer::open(&destination)?;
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
    let mut own = Object::new();
    if let Ok(feeds) = spider
        .getattr("settings")
        .and_then(|all| all.getattr("feeds"))
    {
        own.insert("feeds".into(), json::from_python(&feeds)?);
    }
    let feeds = crate::cli::Feeds::open(&plan, &own).map_err(value_error)?;
    let writers = Vec::from_iter((!is_unnamed || feeds.is_none()).then_some(writer));
    let host = PythonHost::leak(Vec::new(), Some(spider.unbind()));
    // Python lets only its main thread handle signals.
    let caught = imported!(py, "netweir._process", "catch_break_ins")?.call0();
    if caught.is_ok() {
        host.take_break_ins();
    }
    let ended = py.detach(|| crate::cli::run_to_files(host, plan, writers, feeds, checkpoint));
    host.release(py)?;
    let (stats, outcome) = ended?;
    Ok((
        json::to_python(py, &stats)?.cast_into()?,
        outcome.reason.name().to_owned(),
        outcome.fault.map(|fault| fault.message),
    ))
}
