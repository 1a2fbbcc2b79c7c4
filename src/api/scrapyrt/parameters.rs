//! ScrapyRT's parameters, read as it reads them and checked in its order.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::request::{self, KEYWORDS};
use crate::api::Problem;
use crate::api::extract::seconds;
use crate::crawl::{Form, Probe};
use crate::model::Object;
use crate::service::Call;

const DEFAULT_TIMEOUT: f64 = 1000.0;

pub struct Parameters {
    own: Object,
    /// The keywords of `scrapy.Request`. In a query they stand among the others.
    request: Option<Object>,
}

/// As Python has it, so the text `false` is true.
pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(yes) => *yes,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(list) => !list.is_empty(),
        Value::Object(object) => !object.is_empty(),
    }
}

/// Takes a value out, unless it is as good as absent.
pub fn given(object: &mut Object, name: &str) -> Option<Value> {
    object.get_mut(name).map(Value::take).filter(is_truthy)
}

pub fn text(object: &mut Object, name: &str) -> Result<Option<String>, String> {
    match given(object, name) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(format!("{name} must be text")),
    }
}

pub fn object(value: Option<Value>, name: &str) -> Result<Option<Object>, String> {
    match value {
        None => Ok(None),
        Some(Value::Object(object)) => Ok(Some(object)),
        Some(_) => Err(format!("{name} must be a JSON object")),
    }
}

fn missing(name: &str) -> String {
    format!("Missing required parameter: '{name}'")
}

impl Parameters {
    pub fn of_query(query: Option<&str>) -> Parameters {
        let mut own = Object::new();
        for (name, value) in url::form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
            own.entry(name).or_insert(value.into());
        }
        Parameters { own, request: None }
    }

    pub fn of_body(body: &[u8], query: Option<&str>) -> Result<Parameters, Problem> {
        let read = || -> Result<Parameters, String> {
            let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
            let own = serde_json::from_slice(json);
            let own = own.map_err(|why| format!("Invalid JSON in POST body. {why}"))?;
            let mut own = object(Some(own), "the POST body")?.unwrap_or_default();
            if let Some(project) = given(&mut Self::of_query(query).own, "project") {
                own.entry("project").or_insert(project);
            }
            let request = object(given(&mut own, "request"), "request")?;
            if request.is_none() && !start_flags(&own).any(is_truthy) {
                return Err(missing("request"));
            }
            let request = request.unwrap_or_default();
            if let Some(name) = request
                .keys()
                .find(|name| !KEYWORDS.contains(&name.as_str()))
            {
                let wrong = "is not a valid argument for scrapy.Request.__init__";
                return Err(format!("'{name}' {wrong}"));
            }
            let request = Some(request);
            Ok(Parameters { own, request })
        };
        read().map_err(Problem::invalid)
    }

    pub fn call(mut self) -> Result<Call, Problem> {
        let timeout = number(&mut self.own, "timeout").map_err(Problem::invalid)?;
        let timeout = timeout.filter(|timeout| *timeout != 0.0);
        let timeout = seconds("timeout", timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        let mut call = self.read().map_err(Problem::invalid)?;
        call.probe.timeout = timeout;
        Ok(call)
    }

    fn read(self) -> Result<Call, String> {
        let Parameters {
            mut own,
            mut request,
        } = self;
        let url = request.as_ref().unwrap_or(&own).get("url");
        let has_url = url.is_some_and(is_truthy);
        if !has_url && !start_flags(&own).any(is_truthy) {
            return Err("'url' is required if spider_start is not enabled".into());
        }
        let spider = text(&mut own, "spider_name")?.ok_or_else(|| missing("spider_name"))?;
        let args = arguments(&mut own)?;
        let limit = number(&mut own, "max_requests")?.unwrap_or_default() as i64;
        let made = has_url.then(|| request::read(request.as_mut().unwrap_or(&mut own)));
        let made = made.transpose();
        let made = made.map_err(|why| format!("Error while creating Scrapy Request, {why}"))?;
        let (request, flags) = made.unzip();
        let probe = Probe {
            request,
            start: start_flags(&own).next().is_some_and(is_truthy),
            flags: flags.unwrap_or_default(),
            pipelines: true,
            depth: u32::MAX,
            max_requests: (limit != 0).then(|| limit.max(0) as u64),
            form: Form::Scrapyrt {
                limit,
                warns: own.contains_key("start_requests"),
            },
            ..Probe::default()
        };
        Ok(Call {
            project: text(&mut own, "project")?,
            spider: Some(spider),
            args,
            settings: Object::new(),
            probe: probe.into(),
        })
    }
}

/// Under its name and its old one, of which the first that was sent wins.
fn start_flags(own: &Object) -> impl Iterator<Item = &Value> {
    let flags = ["spider_start", "start_requests"].into_iter();
    flags.filter_map(|name| own.get(name).filter(|flag| !flag.is_null()))
}

fn number(own: &mut Object, name: &str) -> Result<Option<f64>, String> {
    let read = |value: Value| {
        let number = value.as_f64();
        let number = number.or_else(|| value.as_str()?.trim().parse().ok());
        (number.filter(|number: &f64| number.is_finite()))
            .ok_or_else(|| format!("{name} must be a number, not {value}"))
    };
    given(own, name).map(read).transpose()
}

fn arguments(own: &mut Object) -> Result<Object, String> {
    let args = match given(own, "crawl_args") {
        // ScrapyRT decodes it a second time, so some of its clients encode it twice.
        Some(Value::String(text)) => {
            let read = serde_json::from_str(&percent_decode_str(&text).decode_utf8_lossy());
            Some(read.map_err(|why| {
                format!(
                    "crawl_args must be valid url encoded JSON \
                     this string cannot be decoded with JSON {why}"
                )
            })?)
        }
        other => other,
    };
    Ok(object(args.filter(is_truthy), "crawl_args")?.unwrap_or_default())
}
