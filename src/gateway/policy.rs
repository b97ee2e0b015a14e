//! Which hosts a sandbox may reach. Pure: nothing here resolves or dials.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use url::Host;

/// A host, in one spelling: `0x7f.1` is `127.0.0.1`, and `Example.COM.` is `example.com`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    pub fn new(host: &str, port: u16) -> Option<Self> {
        Some(Self { host: parse_host(host)?, port })
    }

    pub fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

fn parse_host(text: &str) -> Option<Host> {
    // A refused name is shown in a flag for the user to paste, so it holds nothing that a shell would act on.
    let is_plain = |name: &str| name.len() < 254 && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    match Host::parse(text.strip_suffix('.').unwrap_or(text)).ok()? {
        Host::Domain(name) => is_plain(&name).then_some(Host::Domain(name)),
        Host::Ipv6(address) => Some(address.to_ipv4_mapped().map_or(Host::Ipv6(address), Host::Ipv4)),
        host => Some(host),
    }
}

/// `host`, `host:port`, `*.domain` or `*.domain:port`.
#[derive(Debug)]
struct Pattern {
    host: Host,
    subdomains: bool,
    port: Option<u16>,
}

impl Pattern {
    fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Self::parse(&format!("[{address}]"));
        }
        let (host, port): (&str, Option<u16>) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(port.parse().ok()?)),
            _ => (text, None),
        };
        let domain: Option<&str> = host.strip_prefix("*.");
        Some(Self { host: parse_host(domain.unwrap_or(host))?, subdomains: domain.is_some(), port })
    }

    fn matches(&self, target: &Target) -> bool {
        let host: bool = match (&self.host, &target.host) {
            (Host::Domain(domain), Host::Domain(name)) if self.subdomains => name.ends_with(&format!(".{domain}")),
            (ours, theirs) => ours == theirs,
        };
        host && self.port.is_none_or(|port| port == target.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it is not in `allow_hosts`")]
    NotListed,
    #[error("it is this machine or a private address")]
    Private,
}

#[derive(Debug)]
pub struct Policy {
    /// From the pipeline: the only public hosts.
    listed: Option<Vec<Pattern>>,
    /// From the user: reachable wherever they are.
    allowed: Vec<Pattern>,
}

impl Policy {
    pub fn new(allow_hosts: Option<&[String]>, flags: &[String]) -> Result<Self> {
        let parse = |texts: &[String], source: &str| -> Result<Vec<Pattern>> {
            let advice = "write a name or address, such as example.com, example.com:8080 or *.example.com";
            let one = |text: &String| Pattern::parse(text).with_context(|| format!("{source} has `{text}`; {advice}"));
            texts.iter().map(one).collect()
        };
        let listed = allow_hosts.map(|hosts| parse(hosts, "`allow_hosts`")).transpose()?;
        Ok(Self { listed, allowed: parse(flags, "--allow-host")? })
    }

    /// Whether the name may even be looked up: a look-up carries data out too.
    pub fn name(&self, target: &Target) -> Result<(), Refusal> {
        let listed: bool = self.listed.as_ref().is_none_or(|listed| listed.iter().any(|host| host.matches(target)));
        if listed || self.allows(target) { Ok(()) } else { Err(Refusal::NotListed) }
    }

    /// Whether `address`, which `target` resolved to, may be dialled. `own` says that it is one of this machine's.
    pub fn address(&self, target: &Target, address: IpAddr, own: bool) -> Result<(), Refusal> {
        self.name(target)?;
        let host: Host = match address.to_canonical() {
            IpAddr::V4(address) => Host::Ipv4(address),
            IpAddr::V6(address) => Host::Ipv6(address),
        };
        let allowed: bool = self.allows(target) || self.allows(&Target { host, port: target.port });
        if allowed || (is_public(address) && !own) { Ok(()) } else { Err(Refusal::Private) }
    }

    pub fn allows(&self, target: &Target) -> bool {
        self.allowed.iter().any(|host| host.matches(target))
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0 | 2, _]
                | [198, 18..=19, ..]
                | [198, 51, 100, _]
                | [203, 0, 113, _]
                // Azure's host agent answers at a public-looking address.
                | [168, 63, 129, 16]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 lead to the IPv4 address that they hold.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, 0..0x200 | 0xdb8, ..] => false,
            [first, ..] => (0x2000..0x3fff).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUBLIC: &str = "93.184.216.34";

    fn judge(listed: Option<&[&str]>, flags: &[&str], target: &str, address: &str) -> Result<(), Refusal> {
        let owned = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect::<Vec<_>>();
        let policy = Policy::new(listed.map(owned).as_deref(), &owned(flags)).unwrap();
        let (host, port) = target.rsplit_once(':').unwrap();
        policy.address(&Target::new(host, port.parse().unwrap()).unwrap(), address.parse().unwrap(), false)
    }

    #[test]
    fn a_name_is_judged_by_the_address_that_it_leads_to() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001::1";
        for address in private.split(' ') {
            assert_eq!(judge(None, &[], "example.com:443", address), Err(Refusal::Private), "{address}");
        }
        for address in [PUBLIC, "172.32.0.1", "2606:4700::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"] {
            assert_eq!(judge(None, &[], "example.com:443", address), Ok(()), "{address}");
        }
    }

    #[test]
    fn this_machine_is_refused_at_its_public_address_too() {
        let (policy, target) = (Policy::new(None, &[]).unwrap(), Target::new("example.com", 22).unwrap());
        assert_eq!(policy.address(&target, PUBLIC.parse().unwrap(), true), Err(Refusal::Private));
    }

    #[test]
    fn a_pipeline_can_only_narrow() {
        let listed: Option<&[&str]> = Some(&["*.example.com", "db.test:5432", "127.0.0.1"]);
        assert_eq!(judge(listed, &[], "A.Example.com.:443", PUBLIC), Ok(()));
        for target in ["example.com:443", "badexample.com:443", "db.test:80"] {
            assert_eq!(judge(listed, &[], target, PUBLIC), Err(Refusal::NotListed), "{target}");
        }
        assert_eq!(judge(listed, &[], "127.0.0.1:80", "127.0.0.1"), Err(Refusal::Private));
    }

    #[test]
    fn the_flag_widens() {
        assert_eq!(judge(Some(&[]), &["*.corp.test"], "npm.corp.test:443", "10.0.0.1"), Ok(()));
        assert_eq!(judge(None, &["10.0.0.1:80"], "wiki.test:80", "::ffff:10.0.0.1"), Ok(()));
        assert_eq!(judge(None, &["10.0.0.1:80"], "wiki.test:22", "10.0.0.1"), Err(Refusal::Private));
        assert_eq!(judge(None, &["::1"], "[::1]:80", "::1"), Ok(()));
    }

    #[test]
    fn an_address_has_one_spelling() {
        for host in ["2130706433", "0x7f.1", "[::ffff:7f00:1]", "127.0.0.1."] {
            assert_eq!(Target::new(host, 80).unwrap().to_string(), "127.0.0.1:80");
        }
    }

    #[test]
    fn a_bad_pattern_says_how_to_write_one() {
        for text in ["https://example.com", "", "*", "a:b", "10.0.0.0/8", "a;b"] {
            let error = Policy::new(None, &[text.into()]).unwrap_err().to_string();
            assert!(error.contains("--allow-host has") && error.contains("*.example.com"), "{error}");
        }
    }
}
