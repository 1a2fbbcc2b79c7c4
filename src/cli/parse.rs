//! `netweir parse`: one page through a spider, and what came out at each level.

use std::time::Duration;

use serde_json::Value;
use url::Url;

use super::console::{Console, Output, remark};
use super::{Exit, target};
use crate::crawl::{Cause, Engine, Harvest, Mode, Outcome, Plan, Probe, Reason, drive};
use crate::model::{Callback, Object, Request, Stored};

/// Where Python's printer breaks a list into lines.
const WIDTH: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = target::typed_url)]
    url: Url,
    /// The spider, by name or file [default: the one whose allowed_domains cover the URL]
    #[arg(long, value_name = "NAME")]
    spider: Option<String>,
    /// The method to call [default: the spider's rules, or parse]
    #[arg(short, long)]
    callback: Option<String>,
    /// Handle the URL as the rule that would lead to it does
    #[arg(short, long)]
    rules: bool,
    /// Follow the requests that come out, this many levels deep
    #[arg(short, long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    depth: u32,
    /// The request's meta
    #[arg(short, long, value_name = "JSON", value_parser = object)]
    meta: Option<Object>,
    /// Keyword arguments for the callback
    #[arg(long, value_name = "JSON", value_parser = object)]
    cbkwargs: Option<Object>,
    /// Send the items through the spider's pipelines
    #[arg(long)]
    pipelines: bool,
    /// Leave the items out
    #[arg(long)]
    noitems: bool,
    /// Leave the requests out
    #[arg(long)]
    nolinks: bool,
    /// Print every level
    #[arg(short, long)]
    verbose: bool,
    #[command(flatten)]
    options: target::Options,
}

fn object(text: &str) -> Result<Object, String> {
    serde_json::from_str(text).map_err(|why| format!("it must be a JSON object: {why}"))
}

struct Parsed {
    levels: Vec<Harvest>,
    raised: bool,
    outcome: Outcome,
}

pub fn run(args: Args, host: &'static dyn Console) -> Result<(), Exit> {
    let mut output = Output::reserve()?;
    let plan = args.plan(host)?;
    host.catch_signals();
    let parsed = drive(host, |engine| gather(engine, plan));
    let Parsed {
        levels,
        raised,
        outcome,
    } = parsed.map_err(|cause| Exit::Failed(cause.to_string()))?;
    if (outcome.fault.as_ref()).is_none_or(|fault| fault.cause == Cause::Spider) {
        output.write(args.show(&levels, host)?)?;
    }
    match outcome.fault {
        _ if outcome.reason == Reason::Interrupted => Err(Exit::Interrupted),
        Some(fault) if fault.cause == Cause::Plan => Err(Exit::Usage(fault.message)),
        Some(fault) => Err(Exit::Failed(fault.message)),
        None if raised => Err(Exit::Failed("a callback raised; the log says where".into())),
        None => Ok(()),
    }
}

async fn gather(engine: Engine, plan: Plan) -> Parsed {
    let mut crawl = engine.crawl(plan);
    let (mut levels, mut raised) = (Vec::<Harvest>::new(), false);
    loop {
        let batch = crawl.next_or_interrupted().await;
        remark(&batch.log);
        raised |= batch.errors.iter().any(|error| error.traceback.is_some());
        levels.resize_with(levels.len().max(batch.levels.len()), Harvest::default);
        for (level, more) in levels.iter_mut().zip(batch.levels) {
            level.items.extend(more.items);
            level.requests.extend(more.requests);
        }
        if let Some(outcome) = batch.outcome {
            return Parsed {
                levels,
                raised,
                outcome,
            };
        }
    }
}

impl Args {
    fn plan(&self, host: &dyn Console) -> Result<Plan, Exit> {
        let spider = match &self.spider {
            Some(name) => self.options.find(name, host)?,
            None => (self.options.covering(&self.url, host)?).map_err(Exit::Usage)?,
        };
        let mut request = Request::get(self.url.clone());
        if let Some(name) = &self.callback {
            spider.check_callback(name).map_err(Exit::Usage)?;
            request.callback = Callback::Method(name.as_str().into());
        }
        let json = |object: &Option<Object>| Value::from(object.clone().unwrap_or_default());
        request.details_mut().carried.stored = Stored::Json {
            meta: json(&self.meta).to_string(),
            cb_kwargs: json(&self.cbkwargs).to_string(),
        };
        let probe = Probe {
            request: Some(request),
            rules: self.rules,
            pipelines: self.pipelines,
            depth: self.depth,
            by_level: true,
            timeout: Duration::MAX,
            ..Probe::default()
        };
        Ok(Plan {
            mode: Mode::Probe(probe.into()),
            ..self.options.plan_for(Some(&spider), host)?
        })
    }

    fn show(&self, levels: &[Harvest], host: &dyn Console) -> Result<String, Exit> {
        let section = |heading: String, levels: &[Harvest]| {
            let mut text = format!("\n>>> {heading} <<<\n");
            if !self.noitems {
                let items = levels.iter().flat_map(|level| &level.items);
                let items = items.map(String::as_str).collect::<Vec<_>>().join(",");
                let items = host.pretty(&format!("[{items}]"))?;
                text += &format!("# Scraped Items  {}\n{items}\n", "-".repeat(60));
            }
            if !self.nolinks {
                let requests = list(levels.last().map_or(&[], |level| &level.requests));
                text += &format!("# Requests  {}\n{requests}\n", "-".repeat(65));
            }
            Ok(text)
        };
        match levels.len() {
            0 => Ok(String::new()),
            _ if self.verbose => (levels.chunks(1).zip(1..))
                .map(|(level, number)| section(format!("DEPTH LEVEL: {number}"), level))
                .collect(),
            last => section(format!("STATUS DEPTH LEVEL {last}"), levels),
        }
    }
}

fn list(requests: &[String]) -> String {
    let shown: Vec<_> = requests.iter().map(|one| format!("<{one}>")).collect();
    let fits = shown.iter().map(|one| one.len() + 2).sum::<usize>() <= WIDTH;
    format!("[{}]", shown.join(if fits { ", " } else { ",\n " }))
}
