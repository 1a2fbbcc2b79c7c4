//! A set of domains and hosts that URLs are matched against.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use ipnet::IpNet;
use url::{Host, Url};

/// A copy is cheap: each crawl makes several, and a spider may list a great many domains.
#[derive(Clone, Debug, Default)]
pub struct Hosts {
    entries: Arc<Entries>,
    is_sealed: bool,
}

#[derive(Clone, Debug, Default)]
struct Entries {
    /// Each covers its subdomains, on the given port or on all of them.
    domains: HashSet<(Box<str>, Option<u16>)>,
    /// Each covers one host and port.
    origins: HashSet<(Box<str>, u16)>,
    /// The names in both, so that a miss allocates nothing.
    names: HashSet<Box<str>>,
}

impl Hosts {
    /// A set that stays empty, whatever origins are added.
    pub fn sealed() -> Hosts {
        Hosts {
            is_sealed: true,
            ..Hosts::default()
        }
    }

    /// Reads entries as people write them: `shop.example`, `*.shop.example`, `localhost:8000`
    /// or a whole URL.
    pub fn from_domains(
        entries: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Hosts, String> {
        let mut hosts = Hosts::default();
        let own = Arc::make_mut(&mut hosts.entries);
        for entry in entries {
            let entry = entry.as_ref();
            let (name, port) = read_domain(entry).ok_or_else(|| {
                format!("{entry:?} is not a domain; write it as shop.example or localhost:8000")
            })?;
            own.names.insert(name.clone());
            own.domains.insert((name, port));
        }
        Ok(hosts)
    }

    /// Adds the URL's own host and port, and no other.
    pub fn add_origin(&mut self, url: &Url) {
        if !self.is_sealed && !self.contains(url) {
            let (name, port) = host_and_port(url);
            let own = Arc::make_mut(&mut self.entries);
            own.names.insert(name.into());
            own.origins.insert((name.into(), port));
        }
    }

    pub fn extend(&mut self, other: Hosts) {
        if !other.is_empty() {
            let own = Arc::make_mut(&mut self.entries);
            let other = Arc::unwrap_or_clone(other.entries);
            own.domains.extend(other.domains);
            own.origins.extend(other.origins);
            own.names.extend(other.names);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.names.is_empty()
    }

    pub fn contains(&self, url: &Url) -> bool {
        let (own, (host, port)) = (&*self.entries, host_and_port(url));
        let covers = |name: &str| {
            own.names.contains(name)
                && [None, Some(port)]
                    .iter()
                    .any(|port| own.domains.contains(&(name.into(), *port)))
        };
        let is_domain = matches!(url.host(), Some(Host::Domain(_)));
        let mut parents = host.match_indices('.').map(|(dot, _)| &host[dot + 1..]);
        covers(host)
            || (own.names.contains(host) && own.origins.contains(&(host.into(), port)))
            || (is_domain && parents.any(covers))
    }
}

/// An `--allow-address` value: a range, or one address.
pub fn parse_range(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let range = text
        .parse()
        .or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    range.map_err(|_| "write a range such as 10.0.0.0/8, or one address".to_owned())
}

fn host_and_port(url: &Url) -> (&str, u16) {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    (host, url.port_or_known_default().unwrap_or_default())
}

fn read_domain(entry: &str) -> Option<(Box<str>, Option<u16>)> {
    let entry = entry.trim();
    let rest = entry.split_once("://").map_or(entry, |parts| parts.1);
    let rest = rest.trim_start_matches("*.").trim_start_matches('.');
    let bracketed = rest
        .parse::<std::net::Ipv6Addr>()
        .map(|ip| format!("[{ip}]"));
    let rest = bracketed.as_deref().unwrap_or(rest);
    // A scheme with no default port, so that a written `:80` is kept.
    let url = Url::parse(&format!("any://{rest}")).ok()?;
    let name = Host::parse(url.host_str()?).ok()?.to_string();
    let plain = !name.contains([',', ';', '*']);
    plain.then(|| (name.trim_end_matches('.').into(), url.port()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(entry: &str, url: &str) -> bool {
        Hosts::from_domains([entry])
            .unwrap()
            .contains(&url.parse().unwrap())
    }

    #[test]
    fn a_domain_covers_its_subdomains_and_every_port() {
        assert!(covers("shop.example", "https://www.shop.example:8443/"));
        assert!(covers("Shop.Example.", "http://shop.example./"));
        assert!(covers(
            "*.bücher.example",
            "http://a.xn--bcher-kva.example/"
        ));
        assert!(covers("::1", "http://[::1]:8000/"));
        assert!(!covers("shop.example", "http://myshop.example/"));
        assert!(!covers("shop.example", "http://shop.example.evil.test/"));
    }

    #[test]
    fn an_entry_with_a_port_or_a_whole_url_matches() {
        assert!(covers("localhost:8000", "http://localhost:8000/a"));
        assert!(!covers("localhost:8000", "http://localhost:8001/a"));
        assert!(!covers("localhost:80", "http://localhost:8001/a"));
        assert!(covers(
            "https://shop.example/books/",
            "https://shop.example/toys"
        ));
    }

    #[test]
    fn an_entry_that_could_match_nothing_is_refused() {
        for entry in ["", "a.example,b.example", "a b", "*", "host:port"] {
            assert!(Hosts::from_domains([entry]).is_err(), "{entry:?}");
        }
    }

    #[test]
    fn an_origin_covers_one_host_and_port() {
        let mut hosts = Hosts::default();
        hosts.add_origin(&"http://localhost:8000/".parse().unwrap());
        assert!(hosts.contains(&"http://localhost:8000/a".parse().unwrap()));
        assert!(!hosts.contains(&"http://localhost:8001/".parse().unwrap()));
        assert!(!hosts.contains(&"http://a.localhost:8000/".parse().unwrap()));
    }
}
