//! Where and as whom a spider logs in.

use serde::{Deserialize, Serialize};
use url::Url;

/// A `netweir.Login`.
#[derive(Serialize, Deserialize)]
pub struct Login {
    pub url: Url,
    pub username: String,
    pub password: String,
    /// A CSS query that only a logged-in page matches.
    pub success: Option<String>,
    /// The form needs JavaScript.
    pub browser: bool,
}

impl Login {
    /// Whether `url` is at the login's own host and port, or their secure twin.
    pub fn is_at_home(&self, url: &Url) -> bool {
        let is_upgrade = url.scheme() == "https" && url.port().is_none();
        url.origin() == self.url.origin() || (is_upgrade && url.host() == self.url.host())
    }
}
