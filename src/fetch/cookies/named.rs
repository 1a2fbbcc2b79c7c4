//! The sessions that a spider keeps apart.
//!
//! A spider may name one for each request, and may come back to any, so none with a cookie is
//! dropped. Only a few are open, and looked at for each batch. The rest lie packed on a shelf,
//! and go into the journal once, as they are put there.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::{Jar, News, Sites};

const MOST_OPEN: usize = 128;

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct Shelf {
    /// Each as JSON. An open jar of the same name is newer.
    jars: HashMap<Arc<str>, Box<str>>,
    #[serde(skip)]
    bytes: usize,
    /// Those that the journal has not had.
    #[serde(skip)]
    unsaved: HashSet<Arc<str>>,
    /// The changes that they had not passed on when they were packed.
    #[serde(skip)]
    pub news: News,
}

impl Shelf {
    fn put(&mut self, name: Arc<str>, packed: Box<str>) {
        self.bytes += packed.len();
        let old = self.jars.insert(name, packed);
        self.bytes = self.bytes.saturating_sub(old.map_or(0, |old| old.len()));
    }
}

impl Sites {
    fn shelve_idle_jars(&mut self) {
        let shelf = &mut self.shelf;
        for (name, jar) in self.named.extract_if(|_, jar| Arc::strong_count(jar) == 1) {
            let mut own = jar.sites();
            let news = own.news.take().filter(|news| !news.is_empty());
            shelf.news.extend(news.map(|it| (Some(name.clone()), it)));
            let is_empty = own.by_name.values().all(|site| site.entries.is_empty());
            if !own.is_as_shelved && (!is_empty || shelf.jars.contains_key(&name)) {
                let packed = serde_json::to_string(&*own).expect("cookies are plain data");
                shelf.put(name.clone(), packed.into());
                shelf.unsaved.insert(name);
            }
        }
    }
}

impl Jar {
    pub fn named(&self, name: &Arc<str>) -> Arc<Jar> {
        let sites = &mut *self.sites();
        if !sites.named.contains_key(name) {
            if sites.named.len() >= MOST_OPEN {
                sites.shelve_idle_jars();
                self.changed.store(true, Ordering::Relaxed);
            }
            let jar = Jar::default();
            if let Some(packed) = sites.shelf.jars.get(name) {
                jar.restore(packed.as_bytes());
                jar.sites().is_as_shelved = true;
            }
            sites.named.insert(name.clone(), jar.into());
        }
        let jar = sites.named[name].clone();
        if sites.news.is_some() {
            jar.share();
        }
        jar
    }

    /// With the shelf.
    pub fn save(&self) -> bytes::Bytes {
        #[derive(Serialize)]
        struct Whole<'a> {
            #[serde(flatten)]
            sites: &'a Sites,
            shelf: &'a HashMap<Arc<str>, Box<str>>,
        }
        let sites = &*self.sites();
        let shelf = &sites.shelf.jars;
        let saved = serde_json::to_vec(&Whole { sites, shelf });
        saved.expect("cookies are plain data").into()
    }

    /// Gives the name and contents of each jar that has been shelved since the last call.
    pub fn newly_shelved(&self, mut take: impl FnMut(&str, &str)) {
        let shelf = &mut self.sites().shelf;
        for name in std::mem::take(&mut shelf.unsaved) {
            take(&name, &shelf.jars[&name]);
        }
    }

    pub fn all_shelved(&self, mut take: impl FnMut(&str, &str)) {
        let sites = self.sites();
        (sites.shelf.jars.iter()).for_each(|(name, packed)| take(name, packed));
    }

    pub fn shelved_bytes(&self) -> usize {
        self.sites().shelf.bytes
    }

    /// Takes back what `newly_shelved` gave.
    pub fn reshelve(&self, name: &str, packed: &str) {
        self.sites().shelf.put(name.into(), packed.into());
    }
}
