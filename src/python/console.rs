//! The interpreter as the commands' console.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::{PyKeyboardInterrupt, PyOSError, PyValueError};
use pyo3::prelude::*;
use url::Url;

use super::errors::{locate, value_error};
use super::host::PythonHost;
use super::page::Page;
use super::request::Live;
use super::{imported, json};
use crate::cli::{self, Console, Exit, Fetched, Visit};
use crate::crawl::{self, Mode, Plan};
use crate::model::{Request, Response};

pyo3::create_exception!(netweir, UsageError, PyValueError, "The command was wrong.");
pyo3::create_exception!(
    netweir,
    SpiderError,
    PyValueError,
    "The spider could not run."
);

/// The plan that `fetch` and `shell` run for each page, with the cookies of the pages so far.
#[pyclass(frozen, module = "netweir._native")]
pub struct Session(Mutex<Plan>);

#[pymethods]
impl Session {
    /// Runs a trial of this class or instance.
    fn run(&self, spider: Bound<'_, PyAny>) -> PyResult<()> {
        let py = spider.py();
        let plan = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let trial = plan().clone();
        let host = PythonHost::leak(Vec::new(), Some(spider.unbind()));
        let ended = py.detach(|| cli::run_trial(host, trial));
        host.release(py)?;
        match (ended, &mut plan().mode) {
            (Ok(Some(snapshot)), Mode::Trial(trial)) => trial.snapshot = Some(snapshot),
            (Err(Exit::Usage(why)), _) => return Err(UsageError::new_err(why)),
            (Err(Exit::Failed(why)), _) => return Err(SpiderError::new_err(why)),
            (Err(_), _) => return Err(PyKeyboardInterrupt::new_err(())),
            (Ok(_), _) => {}
        }
        Ok(())
    }

    /// A URL from what was typed, which may lack its scheme.
    #[staticmethod]
    fn url(text: &str) -> PyResult<String> {
        cli::typed_url(text).map(String::from).map_err(value_error)
    }
}

/// The page in a file, or None if what was typed does not mean a file.
#[pyfunction]
pub fn local_page(text: &str) -> PyResult<Option<Page>> {
    let Some(file) = cli::typed_file(text) else {
        return Ok(None);
    };
    let unread = |cause| PyOSError::new_err(format!("cannot read {}: {cause}", file.display()));
    let file = file.canonicalize().map_err(unread)?;
    let mut response = Response {
        status: 200,
        body: std::fs::read(&file).map_err(unread)?.into(),
        ..Response::default()
    };
    let media = match file.extension().and_then(|extension| extension.to_str()) {
        Some("html" | "htm") => Some("text/html"),
        Some("xml" | "rss" | "atom") => Some("application/xml"),
        _ => None,
    };
    let media = media.map(|media| {
        (
            http::header::CONTENT_TYPE,
            http::HeaderValue::from_static(media),
        )
    });
    response.headers.extend(media);
    let url = Url::from_file_path(&file).expect("the path is absolute");
    let page = crawl::Page::new(Request::get(url), response);
    Ok(Some(Page::of(Arc::new(page), Live::default(), None)))
}

#[pyfunction]
pub fn printable(text: &str) -> String {
    crate::model::printable(text).into_owned()
}

fn ask<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, Exit> {
    Python::attach(|py| {
        work(py).map_err(|error| {
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                Exit::Interrupted
            } else if error.is_instance_of::<UsageError>(py) {
                Exit::Usage(error.value(py).to_string())
            } else if error.is_instance_of::<SpiderError>(py) {
                Exit::Failed(error.value(py).to_string())
            } else {
                Exit::Failed(locate(py, &error))
            }
        })
    })
}

fn visitor(py: Python<'_>, plan: Plan) -> PyResult<Bound<'_, PyAny>> {
    let (file, name) = (plan.file.clone(), plan.spider.clone());
    let parts = (Session(plan.into()), file.as_os_str(), name);
    imported!(py, "netweir._console", "Visitor")?.call1(parts)
}

impl Console for PythonHost {
    fn versions(&self) -> Result<(String, String), Exit> {
        ask(|py| {
            imported!(py, "netweir._console", "versions")?
                .call0()?
                .extract()
        })
    }

    fn module_clash(&self, name: &str) -> Result<Option<String>, Exit> {
        ask(|py| {
            imported!(py, "netweir._console", "module_clash")?
                .call1((name,))?
                .extract()
        })
    }

    fn pretty(&self, text: &str) -> Result<String, Exit> {
        ask(|py| {
            let values = json::loads(py, text)?;
            imported!(py, "netweir._console", "pretty")?
                .call1((values,))?
                .extract()
        })
    }

    fn import_portia(
        &self,
        path: &Path,
        folder: &Path,
        taken: Vec<String>,
    ) -> Result<String, Exit> {
        let (told, failed): (String, bool) = ask(|py| {
            imported!(py, "netweir._portia", "run")?
                .call1((path.as_os_str(), folder.as_os_str(), taken))?
                .extract()
        })?;
        if failed {
            Err(Exit::Failed(told))
        } else {
            Ok(told)
        }
    }

    fn fetch(&self, visit: Visit, url: &str) -> Result<(Option<Fetched>, Option<String>), Exit> {
        ask(|py| {
            let parts = (visitor(py, visit.plan)?, url, visit.redirect);
            let (page, failure): (Option<Bound<Page>>, _) =
                imported!(py, "netweir._console", "fetch")?
                    .call1(parts)?
                    .extract()?;
            let fetched = |page: &crawl::Page| Fetched {
                url: Url::clone(&page.url),
                status: page.response.status,
                headers: page.response.headers.clone(),
                body: page.response.body.clone(),
                text: page.text().to_owned(),
            };
            Ok((page.map(|page| fetched(page.get().inner())), failure))
        })
    }

    fn shell(&self, visit: Visit, target: Option<&str>, code: Option<&str>) -> Result<(), Exit> {
        let failure: Option<String> = ask(|py| {
            let parts = (visitor(py, visit.plan)?, target, code, visit.redirect);
            imported!(py, "netweir._console", "shell")?
                .call1(parts)?
                .extract()
        })?;
        failure.map(Exit::Failed).map_or(Ok(()), Err)
    }
}
