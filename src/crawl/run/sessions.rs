//! The logins that a process has made, so that its crawls neither repeat nor race them.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::crawl::journal::encode;
use crate::model::{Fingerprint, Login, Settings};

/// Sites lock an account after a few wrong passwords in about this time.
const REFUSED_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Sessions(std::sync::Mutex<HashMap<Fingerprint, Arc<Mutex<Session>>>>);

/// Whoever logs in holds its lock meanwhile.
#[derive(Default)]
pub struct Session {
    /// What the last login left in its own jar.
    pub cookies: Option<Bytes>,
    refusal: Option<(String, Instant)>,
}

impl Sessions {
    pub fn of(&self, login: &Login, settings: &Settings) -> Arc<Mutex<Session>> {
        let mut key = Vec::new();
        encode(&mut key, &(login, &settings.proxy, &settings.proxies));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MOST_REMEMBERED {
            all.retain(|_, session| Arc::strong_count(session) > 1);
        }
        all.entry(Fingerprint::of(&key)).or_default().clone()
    }
}

impl Session {
    pub fn refuse(&mut self, why: String) {
        self.cookies = None;
        self.refusal = Some((why, Instant::now() + REFUSED_FOR));
    }

    /// Why this password is not to be tried now.
    pub fn refusal(&self, now: Instant) -> Option<String> {
        let (why, until) = self.refusal.as_ref().filter(|refusal| refusal.1 > now)?;
        let minutes = (*until - now).as_secs().div_ceil(60);
        Some(format!(
            "{why}; the same password is not tried again for {minutes} minutes"
        ))
    }
}
