//! Headless Chromium, driven through chromedriver.

use std::{env, fs, os::unix::fs::MetadataExt, path::Path};

use k8s_openapi::ByteString;
use kelson_tests::live::{Kubeconfig, Process, wait};
use kube::{Client, Config};
use serde_json::{Value, json};

const STARTED: &str = "started successfully on port ";

/// The browser talks to its driver over a pipe, so it ends when that does.
pub(super) struct Browser {
    client: Client,
    session: String,
    _driver: Process,
}

impl Browser {
    /// `home` only says where to keep the profile and the log.
    pub(super) async fn start(home: &Kubeconfig) -> Self {
        let driver = Process::start("chromedriver", home, &["--port=0"]);
        let line = driver.wait_for_log(STARTED).await;
        let port = line.split_once(STARTED).unwrap().1.trim().trim_end_matches('.');
        let client =
            Client::try_from(Config::new(format!("http://127.0.0.1:{port}").parse().unwrap())).unwrap();
        let mut browser = Self { client, session: "/session".into(), _driver: driver };

        let file = home.file();
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --remote-debugging-pipe \
                     --hide-scrollbars --window-size=1280,1200";
        let mut args: Vec<_> = flags.split_whitespace().map(String::from).collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        args.push(format!("--user-data-dir={}", file.with_extension("profile").display()));
        // Chromium's sandbox does not start as root.
        args.extend((fs::metadata(file).unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let wanted =
            json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    async fn call(&self, method: &str, path: &str, body: Vec<u8>) -> Value {
        let request = http::Request::builder().method(method).uri(format!("{}{path}", self.session));
        self.client.request::<Value>(request.body(body).unwrap()).await.unwrap()["value"].take()
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.call("POST", path, body.to_string().into()).await
    }

    pub(super) async fn open(&self, url: &str) {
        self.post("/url", json!({"url": url})).await;
    }

    /// The text of each element that the CSS selector finds.
    pub(super) async fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent)";
        serde_json::from_value(
            self.post("/execute/sync", json!({"script": script, "args": [selector]})).await,
        )
        .unwrap()
    }

    /// Waits until the selector finds as many elements as there are `parts`, each with its part in its text.
    pub(super) async fn shows(&self, selector: &str, parts: &[&str]) {
        wait::polling(&format!("{selector} to show {parts:?}"), || async {
            let texts = self.texts(selector).await;
            (texts.len() == parts.len() && texts.iter().zip(parts).all(|(text, part)| text.contains(part)))
                .then_some(())
        })
        .await;
    }

    async fn element(&self, selector: &str) -> String {
        let found = self.post("/element", json!({"using": "css selector", "value": selector})).await;
        format!("/element/{}", found.as_object().unwrap().values().next().unwrap().as_str().unwrap())
    }

    pub(super) async fn click(&self, selector: &str) {
        self.post(&format!("{}/click", self.element(selector).await), json!({})).await;
    }

    pub(super) async fn type_in(&self, selector: &str, text: &str) {
        self.post(&format!("{}/value", self.element(selector).await), json!({"text": text})).await;
    }

    /// Script errors, refused resources and failed requests since the last call.
    pub(super) async fn errors(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"})).await
    }

    /// Saves a picture in the directory that `KELSON_SCREENSHOTS` names, or else in cargo's for tests.
    pub(super) async fn screenshot(&self, name: &str) {
        let ByteString(png) =
            serde_json::from_value(self.call("GET", "/screenshot", Vec::new()).await).unwrap();
        let directory = env::var("KELSON_SCREENSHOTS").unwrap_or_else(|_| env!("CARGO_TARGET_TMPDIR").into());
        fs::write(Path::new(&directory).join(format!("{name}.png")), png).unwrap();
    }

    pub(super) async fn quit(self) {
        self.call("DELETE", "", Vec::new()).await;
    }
}
