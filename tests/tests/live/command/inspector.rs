//! The inspector's page, in a browser.

use std::net::SocketAddr;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kelson_tests::live::{ControlPlane, http_get, wait};
use serde_json::json;

use super::{browser::Browser, status::shop};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[tokio::test]
async fn the_page_finds_an_owner_says_what_it_waits_for_and_follows_it_live() {
    let plane = ControlPlane::shared();
    let namespace = plane.namespace_named("market").await;
    let mut operator =
        plane.run_examples(&namespace, &["-n", "market", "--inspect-addr", "127.0.0.1:0"]).await;
    let line = operator.wait_for_log("serving the inspector").await;
    let addr: SocketAddr = line.rsplit_once("addr=").unwrap().1.trim().parse().unwrap();
    let mut books = shop("books");
    books["spec"]["sessions"] = json!({"external": {"host": "redis.example", "port": 6379}});
    namespace.apply(books).await;
    let site = |name: &str, spec| json!({"apiVersion": "demo.kelson.example/v1", "kind": "Site", "metadata": {"name": name}, "spec": spec});
    namespace.apply(site("broken", json!({"image": "nginx:1", "pages": {MARKUP: "a"}}))).await;
    for number in 0..100 {
        let mut paused = site(&format!("paused-{number:03}"), json!({"image": "nginx:1"}));
        paused["metadata"]["annotations"] = json!({"kelson.dev/paused": "true"});
        namespace.apply(paused).await;
    }
    wait::exists(&namespace.api::<Deployment>(), "books-cache-server").await;

    let browser = Browser::start(&plane.admin()).await;
    browser.open(&format!("http://{addr}/")).await;
    browser.shows("#filters a", &["102 in all", "1 failed", "1 waiting", "100 paused"]).await;
    browser.shows("#owners tbody tr:nth-child(-n+2)", &[MARKUP, "cache/server: Deployment"]).await;
    browser.screenshot("owners").await;
    browser.click("a[rel=next]").await;
    browser.shows("#owners tbody tr", &["paused-098", "paused-099"]).await;
    browser.click("#filters .failed").await;
    browser.shows("#owners tbody tr", &["market/broken"]).await;
    browser.click("#owners a").await;
    browser.shows("#nodes [data-path=content]", &[MARKUP]).await;
    browser
        .shows("#passes tbody tr:first-child td:nth-child(n+4)", &["create ConfigMap market/broken", MARKUP])
        .await;
    assert_eq!(browser.texts("img").await, [""; 0]);
    browser.screenshot("failed").await;

    browser.click("#to-owners").await;
    browser.shows("#filters .current", &["in all"]).await;
    browser.type_in("#search", "SHOP boo").await;
    browser.shows("#owners tbody tr", &["market/books"]).await;
    browser.click("#owners a").await;
    browser
        .shows("#nodes [data-path=web]", &["waiting for cache/server: Deployment market/books-cache-server"])
        .await;
    browser.shows("#graph [data-path=web] .why", &["waits for cache/server"]).await;
    browser.screenshot("inspector").await;
    let _ready = namespace.keep_workloads_ready();
    browser.shows("h1 .badge, #graph .ready[data-path=web]", &["ready", "web"]).await;

    let password = wait::exists(&namespace.api::<Secret>(), "books-cache-password")
        .await
        .data
        .unwrap()
        .remove("password")
        .unwrap();
    let (_, told) = http_get(addr, "/api/owner?controller=shop&namespace=market&name=books").await.unwrap();
    assert!(told.contains("create") && told.contains("Secret market/books-cache-password"), "{told}");
    assert!(
        !told.contains(json!(password).as_str().unwrap())
            && !told.contains(str::from_utf8(&password.0).unwrap())
    );

    browser.click("#to-watches").await;
    browser.shows("#to-watches.current", &["Watches"]).await;
    browser.type_in("#search", "v1/shop").await;
    browser.shows("#watches tbody tr", &["synced"]).await;
    browser.screenshot("watches").await;
    assert_eq!(browser.errors().await, json!([]));

    for (path, code) in
        [("/api/owner?controller=shop&name=none", 404), ("/api/owner", 400), ("/api/owners?state=x", 400)]
    {
        assert_eq!(http_get(addr, path).await.unwrap().0, code, "{path}");
    }
    assert!(operator.terminate().await.success());
    browser.shows("#notice:not([hidden])", &["does not answer"]).await;
    browser.quit().await;
}
