//! `netweir learn`: from values on a page to a spider.

use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;
use url::Url;

use super::console::{Console, Output, remark};
use super::generate::{self, NewFile};
use super::visit::How;
use super::{Exit, target};
use crate::crawl::{Page, SamplePage, Samples};
use crate::learn::{Given, Item, Mark, Sample, script};
use crate::model::{Request, Response, printable};

/// How many items of a page are shown, and how much of each value.
const SHOWN_ITEMS: usize = 3;
const SHOWN_LENGTH: usize = 70;

#[derive(clap::Args)]
pub struct Args {
    /// A page that has the values
    #[arg(value_parser = target::typed_url)]
    url: Url,
    /// A value as the page shows it. A field given twice, or as FIELD[]=VALUE, is a list
    #[arg(required = true, value_name = "FIELD=VALUE")]
    values: Vec<String>,
    /// The page lists many items, and the values are those of one or two. A field given again
    /// begins the next
    #[arg(long)]
    records: bool,
    /// Show what this page gives too; repeatable
    #[arg(long = "try", value_name = "URL", value_parser = target::typed_url)]
    tries: Vec<Url>,
    /// The spider's name [default: from the site's domain]
    #[arg(long, value_parser = generate::name)]
    name: Option<String>,
    /// Where the spider starts; repeatable [default: URL]
    #[arg(long, value_name = "URL", value_parser = target::typed_url)]
    start: Vec<Url>,
    /// Write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    how: How,
}

pub fn run(args: Args, host: &dyn Console) -> Result<(), Exit> {
    let mut output = Output::reserve()?;
    let sample = Sample {
        url: args.url.to_string(),
        name: None,
        html: None,
        given: given(&args.values, args.records).map_err(Exit::Usage)?,
    };
    let name = args.name.clone().unwrap_or_else(|| name_for(&args.url));
    let project = args.how.options.project_path();
    let file = (!args.dry_run).then(|| NewFile::claim(&name, project, None, host));
    let file = file.transpose()?;
    let kept = file.as_ref().map(|it| Samples::file_for(&it.path, &name));
    if let Some(kept) = kept.as_ref().filter(|it| it.symlink_metadata().is_ok()) {
        let kept = generate::shown(kept);
        return Err(Exit::Usage(format!("{kept} exists; choose another --name")));
    }
    let samples = Samples::new(vec![sample], kept.unwrap_or_default()).map_err(Exit::Failed)?;
    host.catch_signals();
    let page = fetch(&args.url, &args.how, host)?;
    (samples.learn(std::slice::from_ref(&page))).map_err(Exit::Failed)?;

    let mut told = String::from("Learned:\n");
    let layouts = samples.layouts().unwrap_or_default();
    let queries = layouts.iter().flat_map(|layout| layout.queries());
    let rows = queries.map(|(field, query)| match field.is_empty() {
        true => ("(each item)".into(), query),
        false => (field, query),
    });
    table(&mut told, rows.collect());
    let items = show(&mut told, &samples, &args.url, page);
    output.write(&*printable(&told))?;
    for url in &args.tries {
        told.clear();
        show(&mut told, &samples, url, fetch(url, &args.how, host)?);
        output.write(&*printable(&told))?;
    }
    let Some(mut file) = file else {
        return Ok(());
    };
    let plan = args.how.visit(Some(&args.url), host)?.plan;
    file.renders = (plan.settings.get("browser")).is_some_and(|it| *it != false && !it.is_null());
    if !plan.file.as_os_str().is_empty() {
        let model = &plan.spider;
        remark(&format!(
            "netweir: pages were fetched as spider {model} does; copy its login and settings if they need them\n"
        ));
    }
    let written = file.write(&source(&args, &file, &samples.all, &items))?;
    if let Err(why) = samples.keep() {
        remark(&format!("netweir: {why}; each run learns anew\n"));
    }
    output.write(format!("\n{}", printable(&written)))
}

fn given(typed: &[String], records: bool) -> Result<Given, String> {
    let mut groups: Vec<Vec<(String, Given)>> = vec![Vec::new()];
    for pair in typed {
        let (name, value) = (pair.split_once('='))
            .map(|(name, value)| (name.trim(), value.trim()))
            .filter(|(name, value)| !name.trim_end_matches("[]").is_empty() && !value.is_empty())
            .ok_or_else(|| format!("give FIELD=VALUE, in quotes if it has spaces, not {pair:?}"))?;
        let (field, is_list) = (name.trim_end_matches("[]"), name.ends_with("[]"));
        let mark = Mark {
            value: Some(value.into()),
            ..Mark::default()
        };
        let has = |group: &Vec<(String, Given)>| group.iter().any(|it| it.0 == field);
        if records && !is_list && groups.last().is_some_and(has) {
            groups.push(Vec::new());
        }
        let group = groups.last_mut().expect("there is a first");
        match group
            .iter_mut()
            .find(|it| it.0 == field)
            .map(|it| &mut it.1)
        {
            Some(Given::Many(marks)) => marks.push(mark),
            Some(given) => {
                if let Given::One(first) = given {
                    *given = Given::Many(vec![Mark::clone(first), mark]);
                }
            }
            None if is_list => group.push((field.into(), Given::Many(vec![mark]))),
            None => group.push((field.into(), Given::One(mark.into()))),
        }
    }
    let mut groups: Vec<_> = groups.into_iter().map(Given::Group).collect();
    Ok(if records {
        Given::Records(groups)
    } else {
        groups.remove(0)
    })
}

/// `books_example` for `www.books.example`, which hides no Python module as `books` might.
fn name_for(url: &Url) -> String {
    let domain = url.domain().unwrap_or("samples");
    let name = domain.trim_start_matches("www.").replace(['.', '-'], "_");
    generate::name(&name).unwrap_or("samples".into())
}

fn fetch(url: &Url, how: &How, host: &dyn Console) -> Result<SamplePage, Exit> {
    let (page, failure) = host.fetch(how.visit(Some(url), host)?, url.as_str())?;
    let page = page.filter(|_| failure.is_none()).map(|page| {
        let response = Response {
            status: page.status,
            headers: page.headers,
            body: page.body,
            ..Response::default()
        };
        Arc::new(Page::new(Request::get(page.url), response))
    });
    Ok(page.ok_or_else(|| failure.unwrap_or_default()))
}

fn table(told: &mut String, rows: Vec<(String, String)>) {
    let width = rows.iter().map(|row| row.0.chars().count()).max();
    for (name, text) in rows {
        _ = writeln!(told, "  {name:0$}  {text}", width.unwrap_or(0));
    }
}

/// Tells what a page gives, and returns that.
fn show<'s>(told: &mut String, samples: &'s Samples, url: &Url, page: SamplePage) -> Vec<Item<'s>> {
    let items = page.and_then(|page| match page.response.status {
        status @ 400.. => Err(format!("the status is {status}")),
        _ => samples.extract(&page),
    });
    let summary = match items.as_ref().map(Vec::len) {
        Ok(0) => "no item; it is not like the sample".into(),
        Ok(1) => "1 item".into(),
        Ok(count) => format!("{count} items"),
        Err(why) => why.clone(),
    };
    _ = writeln!(told, "\n{url}: {summary}");
    let items = items.unwrap_or_default();
    for (at, item) in items.iter().take(SHOWN_ITEMS).enumerate() {
        let row = |(name, value): (&String, &Value)| {
            let mut text = value.to_string();
            if let Some((end, _)) = text.char_indices().nth(SHOWN_LENGTH) {
                text.replace_range(end.., "…");
            }
            (name.clone(), text)
        };
        let fields = item
            .values
            .iter()
            .filter(|it| it.0 != "url" || it.1 != url.as_str());
        told.extend((at > 0).then_some('\n'));
        table(told, fields.map(row).collect());
    }
    for doubt in items.iter().flat_map(|item| &item.doubts).take(1) {
        _ = writeln!(told, "  left out: {doubt}");
    }
    items
}

fn source(args: &Args, file: &NewFile, samples: &[Sample], items: &[Item]) -> String {
    let starts = match &args.start[..] {
        [] => std::slice::from_ref(&args.url),
        starts => starts,
    };
    let hosts = starts.iter().chain([&args.url]).filter_map(Url::host_str);
    let mut hosts: Vec<_> = hosts.collect();
    hosts.sort_unstable();
    hosts.dedup();
    let starts: Vec<_> = starts.iter().map(Url::as_str).collect();
    // A contract's line is in a docstring, and is split at spaces.
    let is_plain = |name: &&String| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-_".contains(c))
    };
    let is_filled = |name: &&String| items.iter().all(|item| !item.values[*name].is_null());
    let fields = items.iter().take(1).flat_map(|item| item.values.keys());
    let fields = fields
        .filter(|name| *name != "url")
        .filter(is_plain)
        .filter(is_filled);
    let scrapes = match fields.map(String::as_str).collect::<Vec<_>>().join(" ") {
        fields if fields.is_empty() => fields,
        fields => format!("\n        @scrapes {fields}"),
    };
    let values = [
        ("samples", &*script::samples(samples)),
        ("page", &args.url.as_str().replace('\\', "%5C")),
        ("count", if args.records { "1" } else { "1 1" }),
        ("scrapes", &scrapes),
    ];
    let lists = [("allowed_domains", &hosts[..]), ("start_urls", &starts)];
    file.fill(include_str!("templates/samples.py.tmpl"), &lists, &values)
}
