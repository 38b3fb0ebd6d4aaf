//! Which proxy, if any, leads to a server. The rules are kubectl's.

use std::{env, net::IpAddr};

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use kube::Config;

/// The proxy for the server of `config`.
pub(super) fn choose(config: &Config) -> Result<Option<Intercept>, String> {
    let Some(proxy) = &config.proxy_url else { return Ok(None) };
    // kube copies HTTPS_PROXY to where a kubeconfig's proxy-url goes, and only the former has exemptions.
    let is_from_environment = variable("HTTPS_PROXY").parse::<Uri>().is_ok_and(|url| url == *proxy);
    let exemptions = is_from_environment.then(|| variable("NO_PROXY"));
    route(&config.cluster_url, proxy, exemptions.as_deref())
}

fn variable(name: &str) -> String {
    let values =
        [name.into(), name.to_lowercase()].into_iter().filter_map(|name: String| env::var(name).ok());
    values.into_iter().find(|value| !value.is_empty()).unwrap_or_default()
}

/// `no_proxy` is given if the proxy came from the environment.
fn route(server: &Uri, proxy: &Uri, no_proxy: Option<&str>) -> Result<Option<Intercept>, String> {
    let host = server.host().unwrap_or_default();
    let is_local = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    // The matcher knows neither ports nor `*.example.com`, and its `*` leaves IP addresses out.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let exempt: Vec<_> = no_proxy
        .into_iter()
        .flat_map(|list| list.split(','))
        .map(|entry| match entry.trim() {
            "*" => host,
            entry => entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*'),
        })
        .map(|entry| entry.trim_matches(['[', ']']))
        .collect();
    let matcher = |proxy: &str| Matcher::builder().all(proxy.to_owned()).no(exempt.join(",")).build_lossy();
    if no_proxy.is_some() && is_local || matcher("http://proxy").intercept(server).is_none() {
        return Ok(None);
    }
    let found = matcher(&proxy.to_string()).intercept(server);
    let is_supported =
        |found: &Intercept| matches!(found.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h"));
    // The URL is left out, since it may hold a password.
    let refusal = "the proxy (proxy-url or HTTPS_PROXY) must be an http, https or socks5 URL";
    found.filter(is_supported).map(Some).ok_or_else(|| refusal.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn via(server: &str, proxy: &str, no_proxy: Option<&str>) -> Result<Option<String>, String> {
        let found = route(&server.parse().unwrap(), &proxy.parse().unwrap(), no_proxy)?;
        Ok(found.map(|found| found.uri().to_string()))
    }

    #[test]
    fn no_proxy_exempts_a_server_as_it_does_for_kubectl() {
        for (server, no_proxy, is_exempt) in [
            ("https://10.0.0.1:6443", "10.0.0.1", true),
            ("https://10.0.0.1:6443", "a.example, 10.0.0.0/8,", true),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", true),
            ("https://10.0.0.1:6443", "10.0.0.1:443", false),
            ("https://10.0.0.1:6443", "*", true),
            ("https://10.0.0.1:6443", "", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", true),
            ("https://api.corp.example", "corp.example", true),
            ("https://api.corp.example", "*.corp.example", true),
            ("https://api.corp.example", ".corp.example:443", true),
            ("https://api.corp.example", "orp.example", false),
            ("https://127.0.0.1:6443", "", true),
            ("https://localhost:6443", "", true),
        ] {
            let found = via(server, "proxy.example:3128", Some(no_proxy)).unwrap();
            let expected = (!is_exempt).then_some("http://proxy.example:3128/");
            assert_eq!(found.as_deref(), expected, "{server} with {no_proxy:?}");
        }
    }

    #[test]
    fn the_proxy_of_a_kubeconfig_has_no_exemptions() {
        let found = via("https://127.0.0.1:6443", "socks5://me:secret@proxy.example:1080", None);
        assert_eq!(found.unwrap().unwrap(), "socks5://proxy.example:1080/");
    }

    #[test]
    fn an_unknown_protocol_is_refused_unless_the_server_is_exempt() {
        let error = via("https://a.example", "ftp://me:secret@proxy.example", Some("")).unwrap_err();
        assert!(error.contains("http, https or socks5") && !error.contains("secret"), "{error}");
        assert_eq!(via("https://a.example", "ftp://proxy.example", Some("a.example")), Ok(None));
    }
}
