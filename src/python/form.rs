//! `netweir.Form`.

use http::header::CONTENT_TYPE;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict};

use super::errors::value_error;
use super::request::{Request, Target};
use super::{imported, options};
use crate::crawl::form::{self, Click, Filling, Value};

#[pyclass(frozen, module = "netweir")]
pub struct Form(pub form::Form);

impl Form {
    /// One of the values that `netweir._forms.changes` gives.
    fn value(&self, name: &str, value: &Bound<'_, PyAny>) -> PyResult<Option<Value>> {
        if let Ok(on) = value.cast::<PyBool>() {
            let text = match self.0.value_when_checked(name) {
                Some(own) => on.is_true().then(|| own.to_owned()),
                None => Some(value.to_string()),
            };
            return Ok(text.map(Value::Text));
        }
        if let Ok(text) = value.cast::<pyo3::types::PyString>() {
            return Ok(Some(Value::Text(text.to_string_lossy().into())));
        }
        let (name, content, content_type): (_, Bound<'_, PyAny>, _) = value.extract()?;
        Ok(Some(Value::File {
            name,
            content_type,
            content: options::bytes(&content)?,
        }))
    }
}

#[pymethods]
impl Form {
    #[getter]
    fn action(&self) -> String {
        self.0.action()
    }

    #[getter]
    fn method(&self) -> String {
        self.0.method().to_string()
    }

    /// What the form sends untouched, apart from its button. A repeated name has a list.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let fields = self.0.fields();
        let pairs: Vec<_> = (fields.iter().map(|(name, value)| (name, value.text()))).collect();
        imported!(py, "netweir._forms", "grouped")?.call1((pairs,))
    }

    /// The request that submits the form. Other keywords are `Request`'s.
    #[pyo3(signature = (data=None, callback=None, *, click=None, files=None, url=None, method=None, **keywords))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn request<'py>(
        &self,
        py: Python<'py>,
        data: Option<&Bound<'py, PyAny>>,
        callback: Option<&Bound<'py, PyAny>>,
        click: Option<&Bound<'py, PyAny>>,
        files: Option<&Bound<'py, PyAny>>,
        url: Option<String>,
        method: Option<&str>,
        keywords: Option<Bound<'py, PyDict>>,
    ) -> PyResult<Request> {
        let keywords = keywords.unwrap_or_else(|| PyDict::new(py));
        if keywords.contains("body")? || keywords.contains("json")? {
            let message = "a form makes its own body; give its values as data=";
            return Err(PyTypeError::new_err(message));
        }
        let mut filling = Filling {
            action: url,
            method: method.map(options::read_method).transpose()?,
            click: match click.map(|click| (click, click.extract::<bool>())) {
                None | Some((_, Ok(true))) => Click::Default,
                Some((_, Ok(false))) => Click::Nothing,
                Some((name, _)) => Click::Button(name.extract().map_err(|_| {
                    PyTypeError::new_err(
                        "click must be False, or a button's name, id, value or text",
                    )
                })?),
            },
            changes: Vec::new(),
        };
        let changes = imported!(py, "netweir._forms", "changes")?.call1((data, files))?;
        for (name, values) in changes.extract::<Vec<(String, Vec<Bound<'py, PyAny>>)>>()? {
            let values = (values.iter()).filter_map(|value| self.value(&name, value).transpose());
            let values = values.collect::<PyResult<_>>()?;
            filling.changes.push((name, values));
        }
        let submission = self.0.submit(filling).map_err(value_error)?;
        keywords.set_item("method", submission.method.as_str())?;
        if let Some((body, content_type)) = submission.body {
            let given = keywords.get_item("headers")?.filter(|it| !it.is_none());
            let given = given.map(|given| options::read_headers(&given));
            let mut headers = given.transpose()?.unwrap_or_default();
            let content_type = content_type.try_into().map_err(value_error)?;
            headers.entry(CONTENT_TYPE).or_insert(content_type);
            keywords.set_item("headers", options::headers_object(py, &headers)?)?;
            keywords.set_item("body", PyBytes::new(py, &body))?;
        }
        let mut request = Request::build(Target::Url(submission.url), callback, Some(&keywords))?;
        if submission.has_password {
            request.mark_password();
        }
        Ok(request)
    }

    fn __repr__(&self) -> String {
        format!("<Form {} {}>", self.method(), self.action())
    }
}
