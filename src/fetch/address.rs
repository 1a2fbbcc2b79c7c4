//! Which addresses a crawl may reach without naming them. No I/O.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use url::{Host, Url};

use crate::model::{Failure, FailureKind};

const LOOPBACK: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::LOCALHOST),
    IpAddr::V6(Ipv6Addr::LOCALHOST),
];

/// What kind of address this is, unless it is an ordinary public one.
fn special(address: IpAddr) -> Option<&'static str> {
    Some(match unwrapped(address) {
        IpAddr::V4(address) => match address.octets() {
            // Linux takes 0.0.0.0 to mean this machine.
            [127, ..] | [0, 0, 0, 0] => "loopback",
            [10, ..] | [172, 16..=31, ..] | [192, 168, ..] | [100, 64..=127, ..] => "private",
            [169, 254, ..] => "link-local",
            [224..=239, ..] => "multicast",
            [0 | 240..=255, ..] | [198, 18 | 19, ..] | [192, 0, 0, _] | [192, 88, 99, _] => {
                "reserved"
            }
            _ if address.is_documentation() => "reserved",
            _ => return None,
        },
        IpAddr::V6(address) => match address.segments() {
            [0, 0, 0, 0, 0, 0, 0, 0 | 1] => "loopback",
            [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => "private",
            [0xfe80..=0xfebf, ..] => "link-local",
            [0xff00..=0xffff, ..] => "multicast",
            // Protocol assignments (Teredo among them) and documentation.
            [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => "reserved",
            [0x2000..=0x3fff, ..] => return None,
            _ => "reserved",
        },
    })
}

/// The IPv4 address that a mapped, NAT64 or 6to4 address stands for, else the address itself.
fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(wrapper) = address else {
        return address;
    };
    match wrapper.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into(),
        _ => address,
    }
}

/// Those of a host's addresses that are public or `allowed`. It is an error if that leaves none.
pub fn permitted(
    host: &str,
    addresses: &[IpAddr],
    allowed: &[IpNet],
) -> Result<Vec<IpAddr>, Failure> {
    let mut kept = Vec::new();
    let mut refused = None;
    for &address in addresses {
        let covers = |net: &IpNet| net.contains(&address) || net.contains(&address.to_canonical());
        match special(address).filter(|_| !allowed.iter().any(covers)) {
            Some(class) => refused = refused.or(Some((address, class))),
            None => kept.push(address),
        }
    }
    let Some((address, class)) = refused.filter(|_| kept.is_empty()) else {
        return Ok(kept);
    };
    let subject = match literal(host) {
        Some(_) => host.to_owned(),
        None => format!("{host} ({address})"),
    };
    let message = format!(
        "{subject} is a {class} address, and the spider does not name this host and port; \
         add it to allowed_domains, or start the service with --allow-address {}",
        IpNet::from(address)
    );
    Err(Failure::new(FailureKind::Address, message))
}

/// Applies the rules to what the URL itself shows. Other names are checked as they are resolved.
pub fn check_shown(url: &Url, allowed: &[IpNet]) -> Result<(), Failure> {
    let mut host = url.host_str().unwrap_or_default();
    // Only the host of a special scheme has been brought to its usual spelling.
    let respelt = (!url.is_special()).then(|| Host::parse(host).map(|host| host.to_string()));
    if let Some(Ok(respelt)) = &respelt {
        host = respelt;
    }
    match evident(host) {
        Some(addresses) => permitted(host, &addresses, allowed).map(drop),
        None => Ok(()),
    }
}

/// The addresses of a host that needs no lookup: an IP literal, or `localhost` and the names
/// under it (RFC 6761).
pub fn evident(host: &str) -> Option<Vec<IpAddr>> {
    if host.trim_end_matches('.').rsplit('.').next() == Some("localhost") {
        return Some(LOOPBACK.into());
    }
    literal(host).map(|address| vec![address])
}

fn literal(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}
