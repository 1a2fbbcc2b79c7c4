//! The folders above a job's files, as pages of links.

use axum::extract::{Path, State};
use axum::http::Uri;
use axum::response::Html;
use minijinja::HtmlEscape;

use super::App;
use super::files::{ending, quoted};
use crate::api::Problem;
use crate::store::{Feed, Filter};

/// The newest of a spider's jobs.
const MOST_FILES: usize = 1000;

/// Lists the projects, a project's spiders or a spider's files, as the path has no, one or two names.
pub async fn list(
    State(app): State<App>,
    Path(names): Path<Vec<String>>,
    uri: Uri,
) -> Result<Html<String>, Problem> {
    let folder = |name: &String| (name.clone(), "/");
    let entries: Vec<_> = match &names[..] {
        [] => app.projects().iter().map(|it| folder(&it.name)).collect(),
        [project] => {
            let listing = app.among(Some(project.as_str()))?[0].listing().await;
            listing.spiders.iter().map(|it| folder(&it.name)).collect()
        }
        [project, spider, ..] => {
            let filter = Filter {
                project: Some(project.clone()),
                spider: Some(spider.clone()),
                ..Filter::default()
            };
            let is_log = uri.path().starts_with("/logs");
            let ending = ending(if is_log { Feed::Log } else { Feed::Items });
            let jobs = app.jobs(&filter, MOST_FILES).await?.jobs.into_iter();
            let started = jobs.filter(|job| job.started_at.is_some());
            started.map(|job| (job.id, ending)).collect()
        }
    };
    let here = HtmlEscape(uri.path().trim_end_matches('/')).to_string();
    let link = |(name, ending): (String, &str)| {
        let (href, name) = (quoted(&name), HtmlEscape(&name));
        format!("<li><a href=\"{here}/{href}{ending}\">{name}{ending}</a>\n")
    };
    let links: String = entries.into_iter().map(link).collect();
    Ok(Html(format!(
        "<!doctype html>\n<title>{here}</title>\n<ul>\n{links}</ul>\n"
    )))
}
