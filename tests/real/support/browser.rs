//! Headless Chromium, through ChromeDriver.

use serde_json::{Value, json};

use super::{Daemon, free_port, minutes, run, tool, try_get, wait_for};

pub struct Browser {
    session: String,
    _driver: Daemon,
}

fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .build()
        .new_agent()
}

#[track_caller]
fn post(url: &str, body: Value) -> Value {
    let mut response = client()
        .post(url)
        .content_type("application/json")
        .send(body.to_string())
        .unwrap();
    let text = response.body_mut().read_to_string().unwrap();
    assert!(response.status().is_success(), "POST {url}: {text}");
    serde_json::from_str::<Value>(&text).unwrap()["value"].take()
}

impl Browser {
    pub fn start() -> Self {
        let port = free_port();
        let driver = Daemon::spawn(tool("chromedriver").arg(format!("--port={port}")));
        let url = format!("http://127.0.0.1:{port}");
        wait_for("ChromeDriver", minutes(1), || {
            try_get(&format!("{url}/status"))
        });
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
        ];
        args.extend([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
        ]);
        args.extend([
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]);
        // Chromium's sandbox refuses to start as root.
        args.extend((run(tool("id").arg("-u")).trim() == "0").then_some("--no-sandbox"));
        let options = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "WARNING"}});
        let session = post(
            &format!("{url}/session"),
            json!({"capabilities": {"alwaysMatch": options}}),
        );
        Self {
            session: format!("{url}/session/{}", session["sessionId"].as_str().unwrap()),
            _driver: driver,
        }
    }

    #[track_caller]
    fn call(&self, command: &str, body: Value) -> Value {
        post(&format!("{}/{command}", self.session), body)
    }

    pub fn open(&self, url: &str) {
        self.call("url", json!({"url": url}));
    }

    pub fn evaluate(&self, expression: &str) -> Value {
        self.call(
            "execute/sync",
            json!({"script": format!("return {expression}"), "args": []}),
        )
    }

    pub fn count(&self, selector: &str) -> u64 {
        self.evaluate(&format!(
            "document.querySelectorAll({}).length",
            json!(selector)
        ))
        .as_u64()
        .unwrap()
    }

    /// A newline presses Enter.
    pub fn type_into(&self, selector: &str, text: &str) {
        let found = self.call(
            "element",
            json!({"using": "css selector", "value": selector}),
        );
        let id = found
            .as_object()
            .and_then(|found| found.values().next()?.as_str())
            .unwrap();
        self.call(&format!("element/{id}/clear"), json!({}));
        self.call(&format!("element/{id}/value"), json!({"text": text}));
    }

    /// Returns the visible text once it holds `text`.
    #[track_caller]
    pub fn wait_for_text(&self, text: &str) -> String {
        wait_for(text, minutes(1), || {
            let shown = self
                .evaluate("document.body.innerText")
                .as_str()
                .unwrap()
                .to_owned();
            if shown.contains(text) {
                Ok(shown)
            } else {
                Err(shown)
            }
        })
    }

    /// The console's errors and warnings since the last call, among them whatever the page's policy blocked.
    pub fn complaints(&self) -> Value {
        self.call("se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = client().delete(&self.session).call();
    }
}
