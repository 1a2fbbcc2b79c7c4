//! Looks up host names, and applies the address rules to the very answer that is connected to.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::address;
use super::clients::Route;

/// The system's resolver does not say how long an answer holds.
const LIFETIME: Duration = Duration::from_secs(60);
const MOST_NAMES: usize = 10_000;

/// Connections opened together wait for one lookup. A failed lookup leaves it empty.
type Answer = Arc<OnceCell<Vec<IpAddr>>>;

#[derive(Default)]
pub struct Cache(Mutex<HashMap<Box<str>, (Instant, Answer)>>);

impl Cache {
    async fn look_up(&self, host: &str) -> io::Result<Vec<IpAddr>> {
        if let Some(addresses) = address::evident(host) {
            return Ok(addresses);
        }
        let ask = async || {
            let found = tokio::net::lookup_host((host, 0)).await?;
            Ok(found.map(|socket| socket.ip()).collect())
        };
        self.answer(host).get_or_try_init(ask).await.cloned()
    }

    /// Gives a name an address without asking the network.
    #[cfg(test)]
    pub fn teach(&self, host: &str, address: IpAddr) {
        self.answer(host).set(vec![address]).unwrap();
    }

    fn answer(&self, host: &str) -> Answer {
        let mut answers = self.0.lock().expect("no holder panics");
        if let Some((asked, answer)) = answers.get(host)
            && asked.elapsed() < LIFETIME
        {
            return answer.clone();
        }
        if answers.len() >= MOST_NAMES {
            answers.clear();
        }
        let answer = Answer::default();
        answers.insert(host.into(), (Instant::now(), answer.clone()));
        answer
    }
}

/// The resolver of one client.
#[derive(Clone)]
pub struct Resolver {
    pub cache: Arc<Cache>,
    pub route: Arc<Route>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let Resolver { cache, route } = self.clone();
        Box::pin(async move {
            let host = name.as_str();
            let mut addresses = cache.look_up(host).await?;
            if !route.names(host) {
                addresses = address::permitted(host, &addresses, &route.allowed)?;
            }
            let sockets = addresses.into_iter().map(|ip| SocketAddr::new(ip, 0));
            Ok(Box::new(sockets) as Addrs)
        })
    }
}
