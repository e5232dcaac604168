//! A real Alertmanager, and the webhook that it notifies.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Daemon, free_port, minutes, tool, try_get, wait_for};

pub struct Alertmanager {
    pub address: String,
    delivered: Arc<Mutex<Vec<(Timestamp, Value)>>>,
    _daemon: Daemon,
    _dir: TempDir,
}

impl Alertmanager {
    pub fn start() -> Self {
        let webhook = TcpListener::bind("127.0.0.1:0").unwrap();
        let config = json!({
            "route": {"receiver": "webhook", "group_by": ["..."], "group_wait": "1s"},
            "receivers": [{"name": "webhook", "webhook_configs": [
                {"url": format!("http://{}/", webhook.local_addr().unwrap()), "send_resolved": false},
            ]}],
        });
        let delivered = Arc::new(Mutex::new(Vec::new()));
        let inbox = Arc::clone(&delivered);
        std::thread::spawn(move || {
            for notification in webhook.incoming().flatten().filter_map(receive) {
                let alerts = notification["alerts"].as_array().unwrap().iter();
                inbox
                    .lock()
                    .unwrap()
                    .extend(alerts.map(|alert| (Timestamp::now(), alert.clone())));
            }
        });

        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("alertmanager.yml"), config.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port());
        let daemon = Daemon::spawn(tool("prometheus-alertmanager").current_dir(&dir).args([
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            // Otherwise it listens for peers on every interface.
            "--cluster.listen-address=",
            &format!("--web.listen-address={address}"),
        ]));
        wait_for("Alertmanager", minutes(1), || {
            try_get(&format!("http://{address}/-/ready"))
        });
        Self {
            address,
            delivered,
            _daemon: daemon,
            _dir: dir,
        }
    }

    /// Each alert that has reached the webhook, and when.
    pub fn delivered(&self) -> Vec<(Timestamp, Value)> {
        self.delivered.lock().unwrap().clone()
    }
}

fn receive(mut stream: TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(&stream);
    let headers: Vec<_> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = headers
        .iter()
        .find_map(|header| header.strip_prefix("Content-Length: "))?
        .parse()
        .ok()?;
    let body = serde_json::from_reader(reader.take(length)).ok()?;
    stream
        .write_all(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
        .ok()?;
    Some(body)
}
