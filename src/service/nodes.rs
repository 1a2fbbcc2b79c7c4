//! What the nodes know of each other: how each stands, and which spiders it has.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::listing::{Listing, Runnable};
use super::{Error, Result, Served, Service};
use crate::model::{Object, SpiderInfo};
use crate::store::{self, Job, Node, NodeId, NodeState, Offer, State, Stock};

const JOINING: Duration = Duration::from_secs(5);

impl Service {
    /// It waits for the node to join, but not through an outage.
    async fn own_id(&self) -> Result<NodeId> {
        for served in self.projects() {
            served.listing().await;
        }
        let member = timeout(JOINING, self.member()).await.ok().flatten();
        let absent = || Error::Unavailable("this node has not joined the others yet".into());
        Ok(member.ok_or_else(absent)?.id)
    }

    /// The nodes, if no live one joined before this.
    pub(super) async fn nodes_if_oldest(&self) -> Result<Option<Vec<Node>>> {
        let (own, nodes) = (self.own_id().await?, self.nodes().await?);
        let live = nodes.iter().filter(|node| node.is_live());
        Ok((live.map(|node| node.id).min() == Some(own)).then_some(nodes))
    }

    pub async fn nodes(&self) -> Result<Vec<Node>> {
        let own = self.own_id().await?;
        let mut nodes = self.store.nodes().await?;
        // Its row may lag, and on SQLite is written only once.
        if let Some(node) = nodes.iter_mut().find(|one| one.id == own && one.is_live()) {
            node.state = match self.queue.is_draining() {
                true => NodeState::Draining,
                false => NodeState::Alive,
            };
            node.last_seen = format!("{:.3}", store::clock());
            node.projects = self.project_names();
        }
        Ok(nodes)
    }

    fn project_names(&self) -> Vec<String> {
        let projects = self.projects().into_iter();
        let sound = projects.filter(|served| !served.has_broken_egg());
        sound.map(|served| served.name.clone()).collect()
    }

    /// Eggs are left out, since every node has those.
    async fn folder_listings(&self) -> Vec<(String, Arc<Listing>)> {
        let mut listings = Vec::new();
        for served in self.projects() {
            if self.store.is_shared() && served.editable().is_ok() {
                listings.push((served.name.clone(), served.listing().await));
            }
        }
        listings
    }

    pub(super) async fn stock(&self) -> Stock {
        let mut offers = Vec::new();
        for (project, listing) in self.folder_listings().await {
            for spider in &listing.spiders {
                let info = serde_json::to_string(&spider.for_other_nodes());
                let info = info.expect("it is plain data");
                offers.push((project.clone(), spider.name.clone(), info));
            }
        }
        Stock {
            draining: self.queue.is_draining(),
            projects: self.project_names(),
            offers,
        }
    }

    /// Keeps the node's row and its offers up to date, until the service stops.
    pub(super) async fn keep_stock(&self, node: NodeId, mut stored: Stock) -> Option<()> {
        loop {
            let stock = self.stock().await;
            if stock != stored {
                self.persist(|| self.store.restock(node, &stock)).await?;
                stored = stock;
                // Another node may have left a project's jobs to this one.
                self.look_for_work();
            }
            self.bells.restock.notified().await;
        }
    }

    /// For after a change to what a project serves, which may also raise a spider's `max_jobs`.
    pub(super) fn spiders_changed(&self) {
        self.crews.reconsider();
        self.bells.restock.notify_one();
        self.bells.checks.notify_one();
        self.look_for_work();
    }

    /// Whether a job that was claimed before its egg failed to load here should go back.
    pub(super) async fn leaves_to_others(&self, order: &store::Order) -> Option<bool> {
        if !self.store.is_shared() {
            return Some(false);
        }
        let taker = self.taker(&*self.member().await?).await;
        self.persist(|| self.store.leaves(&taker, order)).await
    }

    /// The spiders that other nodes have in folders, or had when they left, and those of an egg that
    /// load only there: of one name, or all.
    async fn offers(&self, project: Option<&str>, name: Option<&str>) -> Result<Vec<Offer>> {
        if !self.store.is_shared() {
            return Ok(Vec::new());
        }
        let mut offers = self.store.offers(&self.cluster.identity, name).await?;
        // An egg comes before a folder on every node.
        let mut deployed = self.projects();
        deployed.retain(|served| served.editable().is_err());
        offers.retain(|offer| {
            project.is_none_or(|project| project == offer.project)
                && !deployed.iter().any(|served| served.name == offer.project)
        });
        for served in deployed {
            if !served.has_broken_egg() || project.is_some_and(|name| name != served.name) {
                continue;
            }
            let (own, listing) = (self.own_id().await?, served.listing().await);
            for spider in self.store.spiders_of_egg(&served.name, own).await? {
                if name.is_none_or(|name| name == spider.name)
                    && listing.find(&spider.name).is_err()
                {
                    offers.push(Offer {
                        project: served.name.clone(),
                        spider,
                        is_live: true,
                    });
                }
            }
        }
        Ok(offers)
    }

    /// The spiders that live nodes have and this one lacks, in one project or all.
    pub async fn spiders_elsewhere(&self, project: Option<&str>) -> Result<Vec<Offer>> {
        let mut offers = self.offers(project, None).await?;
        offers.retain(|offer| offer.is_live);
        for (project, listing) in self.folder_listings().await {
            let is_here = |name| listing.spiders.iter().any(|one| one.name == name);
            offers.retain(|offer| offer.project != project || !is_here(offer.spider.name.clone()));
        }
        Ok(offers)
    }

    /// The spider for a realtime call, which only the node that is asked can answer.
    pub(super) async fn spider_here(
        &self,
        project: Option<&str>,
        name: &str,
    ) -> Result<(&Served, Arc<Runnable>)> {
        let found = self.spider_named(project, name).await;
        if matches!(found, Err(Error::NotFound(_)))
            && (self.offers(project, Some(name)).await).is_ok_and(|offers| !offers.is_empty())
        {
            return Err(Error::NotFound(format!(
                "the spider {name:?} is only on other nodes; call one of those, or start a job"
            )));
        }
        found
    }

    /// The one spider of that name on any node, and its project, for a job that has `own` among
    /// its arguments.
    pub async fn spider_anywhere(
        &self,
        project: Option<&str>,
        name: &str,
        own: &Object,
    ) -> Result<(String, SpiderInfo)> {
        let here = self.spider_to_queue(project, name, own).await;
        let here = here.map(|(served, spider)| (served.name.clone(), SpiderInfo::clone(&spider)));
        let is_open = match &here {
            Ok(_) => project.is_none(),
            Err(cause) => matches!(cause, Error::NotFound(_)),
        };
        if !is_open || own.contains_key(super::VERSION_ARGUMENT) {
            return here;
        }
        let mut offers = self.offers(project, Some(name)).await?;
        // One whose node is away counts only if there is no other.
        if here.is_ok() || offers.iter().any(|offer| offer.is_live) {
            offers.retain(|offer| offer.is_live);
        }
        let mut projects: Vec<_> = offers.iter().map(|one| one.project.as_str()).collect();
        projects.extend(here.iter().map(|(project, _)| project.as_str()));
        projects.sort_unstable();
        projects.dedup();
        if projects.len() > 1 {
            return Err(super::projects::ambiguous(name, &projects));
        }
        here.or_else(|cause| {
            offers
                .pop()
                .map(|one| (one.project, one.spider))
                .ok_or(cause)
        })
    }

    pub(super) async fn is_scrapy(&self, project: &str, spider: &str) -> bool {
        let found = (self.spider_anywhere(Some(project), spider, &Object::new())).await;
        found.is_ok_and(|(_, spider)| spider.is_scrapy())
    }

    /// Refuses a project that no node has, or had when it left.
    pub async fn project_anywhere(&self, name: &str) -> Result<()> {
        match self.among(Some(name)) {
            Err(cause) if self.offers(Some(name), None).await?.is_empty() => Err(cause),
            _ => Ok(()),
        }
    }

    /// Says of each pending job that no node can run why it waits.
    pub(super) async fn explain(&self, jobs: &mut [Job]) -> Result<()> {
        let mut known = foldhash::HashMap::default();
        for job in jobs {
            if job.state != State::Pending || !self.store.is_shared() {
                continue;
            }
            let (project, spider) = (job.project.as_str(), job.spider.as_str());
            let key = (project.to_owned(), spider.to_owned());
            let can_run = match known.get(&key) {
                Some(can_run) => *can_run,
                None => {
                    let queued = job.created_at.parse().unwrap_or(jiff::Timestamp::MAX);
                    (self.store.can_run(project, spider, queued.as_millisecond())).await?
                }
            };
            known.insert(key, can_run);
            job.waiting = (!can_run)
                .then(|| format!("no live node has the spider {spider:?} of project {project:?}"));
        }
        Ok(())
    }
}
