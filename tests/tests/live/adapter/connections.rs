//! Sockets, proxies and credentials.

use std::{fs, net::SocketAddr, time::Duration};

use futures::{StreamExt, future::join_all};
use k8s_openapi::api::core::v1::ServiceAccount;
use kelson::{
    object::Identity,
    port::{Query, Reason, WatchEvent},
};
use kelson_tests::{
    bundles::map,
    live::{ControlPlane, Process, http_get, wait},
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
};

use super::{connect, core};

const HOUR: Duration = Duration::from_secs(3600);

/// An HTTP proxy that tunnels to one port of loopback alone, and the head of each request that it gets.
async fn tunnel(port: u16) -> (SocketAddr, UnboundedReceiver<String>) {
    let (socket, (heads, asked)) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), unbounded_channel());
    let addr = socket.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = socket.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > "\r\n".len() {}
            heads.send(head).unwrap();
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (addr, asked)
}

#[tokio::test]
async fn watches_share_connections_also_through_a_proxy_and_all_of_them_work() {
    let plane = ControlPlane::shared();
    let (home, mut config) = (plane.namespace("streams").await, plane.admin().config());
    let (proxy, mut asked) = tunnel(config.cluster_url.port_u16().unwrap()).await;
    config.proxy_url = Some(format!("http://me:p%40ss@{proxy}").parse().unwrap());
    let api = kelson_kube::Runner::new(config).connector().connect(&Identity::Operator).await.unwrap();

    let query = Query::new(&core("ConfigMap")).within(Some(home.name())).field("metadata.name", "one");
    let version = api.list(&query, 1, None).await.unwrap().version;
    let watches = join_all((0..250).map(|_| api.watch(&query, &version, HOUR))).await;
    home.apply(map("one")).await;
    for watch in watches {
        assert!(matches!(watch.unwrap().next().await, Some(Ok(WatchEvent::Added(_)))));
    }
    assert_eq!(asked.len(), 3, "the server allows 100 streams on a connection");
    let head = asked.recv().await.unwrap();
    assert!(head.starts_with("CONNECT 127.0.0.1:") && head.contains("Basic bWU6cEBzcw=="), "{head}");
}

#[tokio::test]
async fn a_list_and_a_watch_of_metadata_bring_no_content() {
    let plane = ControlPlane::shared();
    let (home, api) = (plane.namespace("metadata").await, connect(&plane.admin()).await);
    home.apply(map("listed")).await;
    let query = Query::new(&core("ConfigMap")).within(Some(home.name())).metadata_only();
    let page = api.list(&query, 10, None).await.unwrap();
    let mut events = api.watch(&query, &page.version, HOUR).await.unwrap();
    home.apply(map("watched")).await;
    let Some(Ok(WatchEvent::Added(watched))) = events.next().await else { panic!("no event") };
    for (object, name) in [(&page.items[0], "listed"), (&watched, "watched")] {
        assert_eq!((object.name(), &object.decode::<Value>().unwrap()["data"]), (name, &Value::Null));
    }
}

#[tokio::test]
async fn a_silent_connection_ends_its_watches_and_is_replaced() {
    let plane = ControlPlane::shared();
    let (home, proxy) = (plane.namespace("silent").await, plane.proxy().await);
    let api = connect(&plane.admin().through(&proxy)).await;
    let query = Query::new(&core("ConfigMap")).within(Some(home.name()));
    let version = api.list(&query, 1, None).await.unwrap().version;
    let mut events = api.watch(&query, &version, HOUR).await.unwrap();

    proxy.black_hole();
    proxy.restore();
    let ended = tokio::time::timeout(wait::DEADLINE, events.next()).await.unwrap();
    assert_eq!(ended.unwrap().unwrap_err().reason(), Reason::Unavailable);
    api.list(&query, 1, None).await.unwrap();
}

#[tokio::test]
async fn a_rejected_token_without_an_expiry_runs_the_plugin_again() {
    let admin = ControlPlane::shared().admin();
    let file = admin.file();
    fs::write(&file, "revoked").unwrap();
    let api = connect(&admin.clone().with_plugin(&file)).await;
    fs::write(&file, admin.token()).unwrap();
    api.list(&Query::new(&core("Namespace")), 1, None).await.unwrap();
}

#[tokio::test]
async fn credentials_that_stay_rejected_fail_both_probes_until_they_work_again() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let home = plane.namespace("revoked").await;
    let (account, file) = (home.examples_account("operator").await, plane.admin().file());
    fs::write(&file, account.token()).unwrap();
    let flags = ["run", "--only", "site", "--leader-elect", "--metrics-addr", "127.0.0.1:0"];
    let operator =
        Process::examples(&account.with_plugin(&file), &[&flags[..], &["--namespace", home.name()]].concat());
    let addr = operator.metrics_addr().await;
    let probes_answer = async |code| {
        for path in ["/healthz", "/readyz"] {
            wait::polling(path, || async { http_get(addr, path).await.filter(|reply| reply.0 == code) })
                .await;
        }
    };
    probes_answer(200).await;

    home.api::<ServiceAccount>().delete("operator", &Default::default()).await.unwrap();
    probes_answer(503).await;
    assert!(http_get(addr, "/healthz").await.unwrap().1.contains("credentials"));
    fs::write(&file, home.service_account("operator").await.token()).unwrap();
    probes_answer(200).await;
}

#[tokio::test]
async fn a_server_that_no_proxy_exempts_is_reached_directly() {
    let plane = ControlPlane::shared();
    plane.install_example_crds().await;
    let home = plane.namespace("exempt").await;
    let (proxy, asked) = tunnel(plane.admin().config().cluster_url.port_u16().unwrap()).await;
    let setup = format!("export HTTPS_PROXY=http://{proxy} NO_PROXY=.example,127.0.0.0/8,");
    let flags = ["run", "--only", "site", "--namespace", home.name()];
    let operator = Process::examples_after(&setup, &plane.operator(), &flags);
    operator.wait_for_log("the caches have synced").await;
    assert!(asked.is_empty());
}
