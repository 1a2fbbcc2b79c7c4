//! The items that a sample spider has given, so that it can drop their repeats.
//!
//! An item is noted when its page is read, which is before the pipelines. The journal hears of it
//! only with that page's finish: a page that runs again must not find its own items there.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use url::Url;

use super::Page;

pub type Identity = [u8; 16];

#[derive(Default)]
pub struct Repeats(Mutex<Given>);

#[derive(Default)]
struct Given {
    all: HashSet<Identity>,
    /// By the address of their page's URL, which is held to keep it unique.
    unfinished: HashMap<usize, (Arc<Url>, Vec<Identity>)>,
}

impl Repeats {
    fn given(&self) -> MutexGuard<'_, Given> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_new(&self, item: Identity, page: &Page) -> bool {
        let mut given = self.given();
        let is_new = given.all.insert(item);
        if is_new {
            let own = given.unfinished.entry(Arc::as_ptr(&page.url).addr());
            own.or_insert_with(|| (page.url.clone(), Vec::new()))
                .1
                .push(item);
        }
        is_new
    }

    /// What was new on the page that has this very `url`.
    pub fn take(&self, url: &Arc<Url>) -> Vec<Identity> {
        let own = self.given().unfinished.remove(&Arc::as_ptr(url).addr());
        own.map(|own| own.1).unwrap_or_default()
    }

    pub fn restore(&self, items: &[Identity]) {
        self.given().all.extend(items);
    }
}
