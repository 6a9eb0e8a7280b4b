//! Reads a Postgres URL as psql does. It may name several hosts, or none beside a user, and an
//! ordinary URL parser accepts neither.

use url::Url;

use super::ConfigError;

const FORMS: &str = "must look like postgres://user:password@host:5432/name, \
    postgres://user:password@one:5432,two:5432/name or \
    postgres://user:password@/name?host=/socket/directory";

pub struct PostgresUrl {
    /// A URL for each host, in order, with the login and the host in its query. Never empty.
    pub hosts: Vec<Url>,
    pub target_session_attrs: Option<String>,
}

impl PostgresUrl {
    /// The error never quotes the URL, which may hold a password.
    pub fn parse(setting: &str, url: &str) -> Result<Self, ConfigError> {
        let mut url = with_all_in_query(url).ok_or_else(|| Self::malformed(setting))?;
        let mut parameters: Vec<(String, String)> = url.query_pairs().into_owned().collect();
        let mut take = |name: &str| {
            let given = parameters.extract_if(.., |(key, _)| key == name);
            given.last().map(|(_, value)| value).unwrap_or_default()
        };
        let target_session_attrs = Some(take("target_session_attrs")).filter(|v| !v.is_empty());
        let lists = ["host", "hostaddr", "port"].map(|name| {
            let values: Vec<String> = take(name).split(',').map(Into::into).collect();
            (name, values)
        });
        let count = lists[0].1.len().max(lists[1].1.len());
        if (lists.iter()).any(|(_, values)| values.len() != 1 && values.len() != count) {
            let problem = "must have one port for all its hosts, or one for each";
            return Err(ConfigError::new(setting, problem));
        }
        url.query_pairs_mut().clear().extend_pairs(parameters);
        let of_host = |place: usize| {
            let mut url = url.clone();
            for (name, values) in &lists {
                let value = values.get(place).unwrap_or(&values[0]);
                if !value.is_empty() {
                    url.query_pairs_mut().append_pair(name, value);
                }
            }
            url
        };
        Ok(Self {
            hosts: (0..count).map(of_host).collect(),
            target_session_attrs,
        })
    }

    pub fn malformed(setting: &str) -> ConfigError {
        ConfigError::new(setting, FORMS)
    }
}

/// Moves the login, the hosts and the ports to the start of the query, so that the query's own
/// parameters override them.
fn with_all_in_query(url: &str) -> Option<Url> {
    let url = url.trim();
    let rest = (url.strip_prefix("postgres://")).or(url.strip_prefix("postgresql://"))?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (login, addresses) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<&str>, Vec<&str>) = addresses.split(',').map(host_and_port).unzip();
    let ports = match ports.iter().all(|port| port.is_empty()) {
        true => String::new(),
        false => ports.join(","),
    };
    let mut moved = String::new();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts.join(",")),
        ("port", &ports),
    ] {
        if !value.is_empty() {
            // These mean something in a query, and nothing where the value came from.
            let value = value.replace('+', "%2B").replace('&', "%26");
            moved += &format!("{name}={}&", value.replace('#', "%23"));
        }
    }
    Url::parse(&format!("postgres:///{database}?{moved}{query}")).ok()
}

fn host_and_port(address: &str) -> (&str, &str) {
    match address.rsplit_once(':') {
        // Otherwise the colon is part of an IPv6 address.
        Some((host, port)) if !port.ends_with(']') => (host, port),
        _ => (address, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(url: &str) -> Vec<String> {
        let hosts = PostgresUrl::parse("url", url).unwrap().hosts;
        let decoded = |url: &Url| {
            let pairs = url
                .query_pairs()
                .map(|(key, value)| format!(" {key}={value}"));
            url.path().to_owned() + &pairs.collect::<String>()
        };
        hosts.iter().map(decoded).collect()
    }

    #[test]
    fn each_host_gets_its_own_port_and_the_shared_login() {
        assert_eq!(
            hosts("postgres://ann:a+b&c%40d@one:1,[::1]/db?sslmode=require"),
            [
                "/db user=ann password=a+b&c@d sslmode=require host=one port=1",
                "/db user=ann password=a+b&c@d sslmode=require host=[::1]",
            ]
        );
        assert_eq!(
            hosts("postgresql:///db?host=one,two&port=7&target_session_attrs=primary"),
            ["/db host=one port=7", "/db host=two port=7"]
        );
    }

    #[test]
    fn a_socket_is_given_in_the_query_or_as_an_encoded_host() {
        for url in [
            "postgres://ann@/db?host=/run/pg",
            "postgres://ann@%2Frun%2Fpg/db",
            "postgres://ann@ignored/db?host=/run/pg",
        ] {
            assert_eq!(hosts(url), ["/db user=ann host=/run/pg"]);
        }
    }

    #[test]
    fn another_scheme_or_ports_that_do_not_match_the_hosts_are_refused() {
        for url in ["mysql://one/db", "postgres:///db?host=a,b,c&port=1,2"] {
            assert!(PostgresUrl::parse("url", url).is_err(), "{url}");
        }
    }
}
