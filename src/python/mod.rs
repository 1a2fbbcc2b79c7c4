//! The Python bindings: conversions, and calls into spiders. No crawl logic.

mod console;
mod crawl;
mod declared;
mod errors;
mod feeds;
mod form;
mod host;
mod item;
mod jmespath;
mod json;
mod json_values;
mod notice;
mod options;
mod page;
mod request;
mod route;
mod rule;
mod run;
mod samples;
mod scrapy;
pub mod select;
mod settings;
mod sink;
mod spider;
mod steer;
mod timing;

use std::ffi::OsString;

use pyo3::prelude::*;

use host::PythonHost;

/// A name from a Python module, imported on first use and kept.
macro_rules! imported {
    ($py:expr, $module:literal, $name:literal) => {{
        static KEPT: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        KEPT.import($py, $module, $name)
    }};
}
use imported;

/// Runs the command line, and ends the process.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<OsString>, relaunch: Vec<OsString>) {
    let host = PythonHost::leak(relaunch, None);
    py.detach(|| crate::cli::main(args, host))
}

#[pyfunction]
fn suggestion(wrong: &str, names: Vec<String>) -> String {
    crate::model::suggestion(wrong, names.iter().map(String::as_str))
}

#[pymodule(name = "_native")]
pub fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("UsageError", module.py().get_type::<console::UsageError>())?;
    module.add_class::<console::Session>()?;
    module.add_class::<crawl::Crawl>()?;
    module.add_class::<form::Form>()?;
    module.add_class::<item::Field>()?;
    module.add_class::<item::Shape>()?;
    module.add_class::<jmespath::JmesPath>()?;
    module.add_class::<notice::Notice>()?;
    module.add_class::<page::Page>()?;
    module.add_class::<request::Request>()?;
    module.add_class::<rule::Rule>()?;
    module.add_class::<samples::Samples>()?;
    module.add_class::<samples::Sampling>()?;
    module.add_class::<scrapy::Addresses>()?;
    module.add_class::<scrapy::Intake>()?;
    module.add_class::<sink::Sink>()?;
    module.add_function(wrap_pyfunction!(console::local_page, module)?)?;
    module.add_function(wrap_pyfunction!(console::printable, module)?)?;
    module.add_function(wrap_pyfunction!(crawl::log, module)?)?;
    module.add_function(wrap_pyfunction!(run::run, module)?)?;
    module.add_function(wrap_pyfunction!(item::amount, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(settings::check_settings, module)?)?;
    module.add_function(wrap_pyfunction!(settings::declared_settings, module)?)?;
    module.add_function(wrap_pyfunction!(settings::setting_for, module)?)?;
    module.add_function(wrap_pyfunction!(sink::check_item, module)?)?;
    module.add_function(wrap_pyfunction!(steer::run_steps, module)?)?;
    module.add_function(wrap_pyfunction!(suggestion, module)?)?;
    feeds::register(module)?;
    select::register(module)
}
