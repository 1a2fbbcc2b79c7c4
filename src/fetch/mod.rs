//! One HTTP exchange, and reading what it brought back.
//!
//! Nothing here follows a redirect or waits its turn: the engine does, so that every hop and
//! every retry passes through [`Fetcher::fetch`] and its address and credential rules.

mod address;
mod archive;
mod body;
pub mod browser;
mod cache;
mod clients;
mod coding;
mod cookies;
mod dns;
mod encoding;
mod failures;
mod fetcher;
mod headers;
mod media;
mod prescan;
mod private;
mod profiles;
mod proxies;
mod redirect;
mod refresh;
mod shelf;
pub mod webhook;

pub use address::{check_shown, evident, permitted};
pub use archive::{Archives, Target};
pub use body::gunzip;
pub use cache::Cache;
pub use clients::{CONNECTS, Clients};
pub use cookies::same_site;
pub use encoding::decode;
pub use fetcher::{Fetcher, Keeping};
pub use headers::retry_after;
pub use media::{Kind, kind};
pub use profiles::headers as profile_headers;
pub use redirect::{redirect, refreshed};
pub use refresh::Refresh;

#[cfg(test)]
mod tests;
