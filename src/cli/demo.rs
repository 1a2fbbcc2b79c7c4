//! `serve --demo`: the example project and its shop, both embedded in the program.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::{fs, io};

use axum::Router;
use axum::response::Html;
use http::{StatusCode, Uri};
use include_dir::{Dir, include_dir};

use super::{Exit, serve};
use crate::crawl::Project;
use crate::service::TOKEN_VARIABLE;

static SPIDERS: Dir = include_dir!("$CARGO_MANIFEST_DIR/spiders-example/spiders");
static SITE: Dir = include_dir!("$CARGO_MANIFEST_DIR/spiders-example/site");

/// Where the example spiders look for the shop's URL.
pub const SHOP_VARIABLE: &str = "SHOP_URL";

/// Adds the example project, written out under `data`, and starts its shop. Gives the shop's URL.
pub fn open(data: &Path, projects: &mut Vec<(String, Project)>) -> Result<String, Exit> {
    let root = data.join("example");
    let unwritten = |cause| Exit::Failed(format!("cannot write {}: {cause}", root.display()));
    write_spiders(&root.join("spiders")).map_err(unwritten)?;
    let project = Project::locate(Some(&root)).map_err(Exit::Failed)?;
    projects.push((project.name(), project));

    let (listener, address) = serve::listen((Ipv4Addr::LOCALHOST, 0).into())?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(page)).into_future());
    Ok(format!("http://{address}/"))
}

fn write_spiders(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    (SPIDERS.files()).try_for_each(|file| fs::write(folder.join(file.path()), file.contents()))
}

async fn page(uri: Uri) -> Result<Html<&'static [u8]>, StatusCode> {
    let path = uri.path().trim_start_matches('/');
    let file = SITE.get_file(if path.is_empty() { "index.html" } else { path });
    Ok(Html(file.ok_or(StatusCode::NOT_FOUND)?.contents()))
}

/// Commands to paste into another terminal.
pub fn invitation(service: SocketAddr, shop: &str, has_token: bool) -> String {
    let curl = match has_token {
        true => format!("curl -u \":${TOKEN_VARIABLE}\""),
        false => "curl".to_owned(),
    };
    // The data folder outlives the demo, and a job's id can be used only once.
    let id = format!("demo-{}", fastrand::u32(100_000..1_000_000));
    format!(
        r#"
The shop is at {shop}
The dashboard is at http://{service}/
Its editor can open the shop if you start with --allow-address 127.0.0.1

Crawl it, then read the items and the log:
  {curl} 'http://{service}/crawl?wait=30' -d '{{"spider": "books", "id": "{id}"}}'
  {curl} 'http://{service}/jobs/{id}/items'
  {curl} 'http://{service}/jobs/{id}/log'

Run one page through a spider:
  {curl} 'http://{service}/parse?spider=books&callback=parse_book&url={shop}books/emma.html'

List the spiders:
  {curl} 'http://{service}/spiders'
"#
    )
}
