//! HTTP: formats, refusals, and clients that misbehave.

use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use socket2::{Domain, Socket, Type};

use super::support::*;

fn serving(pods: u32, args: &[&str]) -> (Tree, Agent) {
    let tree = Tree::new();
    (1..=pods).for_each(|pod| tree.add(&container_dir(pod, 1)));
    let agent = Agent::start(&tree, args);
    (tree, agent)
}

#[test]
fn format_and_encoding_follow_the_request() {
    let (_tree, agent) = serving(1, &[]);
    let plain = agent.get("/metrics");
    assert!(
        plain
            .head
            .contains("content-type: text/plain; version=0.0.4")
            && !plain.text().contains("# EOF")
    );
    let packed = agent.get_with(
        "/metrics",
        "Accept: application/openmetrics-text;version=1.0.0\r\nAccept-Encoding: gzip\r\n",
    );
    assert!(
        packed.head.contains("application/openmetrics-text")
            && packed.head.contains("content-encoding: gzip")
    );
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed.body[..])
        .read_to_string(&mut text)
        .unwrap();
    assert!(text.ends_with("# EOF\n"));
    assert_eq!(
        Scrape::parse(&text).value("cgsight_pod_cpu_usage_seconds_total", &[]),
        Ok(1.0)
    );
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let (_tree, agent) = serving(100, &[]);
    wait_until("a second of history", minutes(1), || {
        agent.get("/api/v1/samples?step=1ms").status == 400
    });
    for (path, status, words) in [
        ("/nothing", 404, "/metrics"),
        ("/api/v1/nothing", 404, "/api/v1/incidents"),
        ("/api/v1/incidents?pods=web", 400, "unknown parameter"),
        ("/api/v1/incidents?kind=fire", 400, "memory-high"),
        ("/api/v1/samples?window=5", 400, "such as 100ms"),
        ("/api/v1/samples?step=1ms", 400, "the limit is 100000"),
        ("/api/v1/causes?end=yesterday", 400, "2026-01-31"),
    ] {
        let answer = agent.get(path);
        assert!(
            answer.status == status && answer.text().contains(words),
            "{path}: {}",
            answer.text()
        );
    }
    assert_eq!(agent.send("DELETE /metrics HTTP/1.0\r\n\r\n").status, 405);
    assert_eq!(
        agent
            .get_with("/metrics", &format!("Cookie: {}\r\n", "x".repeat(20_000)))
            .status,
        431
    );
    assert_eq!(agent.json("/api/v1/causes").as_array().unwrap().len(), 100);
}

#[test]
fn the_agents_own_page_refuses_a_workload_that_it_has_no_room_for() {
    let tree = Tree::new();
    let replica = |pod: u32| {
        tree.add(&container_dir(pod, pod));
        let owner = if pod <= 128 { "fits" } else { "crowd" };
        let mut object = pod_object(pod, &format!("{owner}-{pod}"), pod);
        object["metadata"]["ownerReferences"] =
            serde_json::json!([{"kind": "StatefulSet", "name": owner, "controller": true}]);
        object
    };
    let names = tree.write_pods(&Vec::from_iter((1..=257).map(replica)));
    let agent = Agent::start(&tree, &[&names]);
    let view = |name| format!("/ui/workload?namespace=shop&kind=StatefulSet&name={name}");
    let replicas = &agent.json(&view("fits"))["replicas"];
    assert_eq!(replicas.as_array().unwrap().len(), 128);
    let refusal = agent.get(&view("crowd"));
    assert_eq!(refusal.status, 400);
    assert!(refusal.text().contains("129 pods") && refusal.text().contains("cgsight ui"));

    let series = wait_for("a tick after the first", minutes(1), || {
        let series = agent.json("/ui/samples?node=node-1&pod=crowd-200&container=app");
        series[0]
            .is_object()
            .then_some(series)
            .ok_or_else(|| "no series".to_owned())
    });
    assert_eq!(series.as_array().unwrap().len(), 1);
    assert_eq!(series[0]["uid"], uid(200));
}

#[test]
fn idle_and_slow_clients_and_a_burst_keep_no_scrape_out() {
    // Long, so that only a blocked sampler loses a tick, and not a busy machine. benches/run has 100 ms.
    let (_tree, agent) = serving(20, &["--interval=2s"]);
    let own = |suffix: &str| {
        agent
            .scrape()
            .value(&format!("cgsight_agent_{suffix}"), &[])
            .unwrap()
    };
    let before = own("open_fds");
    let beginnings = ["", "GET /metr", "GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"];
    let open = |beginning: &&str| {
        let mut stream = TcpStream::connect(&agent.address).unwrap();
        stream.write_all(beginning.as_bytes()).unwrap();
        stream
    };
    let silent = beginnings[..2].iter().cycle().take(556);
    let held = Vec::from_iter([&beginnings[2]; 20].into_iter().chain(silent).map(open));
    std::thread::scope(|scope| {
        for _ in 0..20 {
            scope.spawn(|| (0..10).for_each(|_| assert_eq!(agent.get("/metrics").status, 200)));
        }
    });
    wait_until("connections to be shed", minutes(1), || {
        agent
            .scrape()
            .value("cgsight_agent_shed_total", &[("what", "connections")])
            .unwrap()
            >= 44.0
    });
    let ticks = own("tick_duration_seconds_count");
    wait_until("two more ticks", minutes(1), || {
        own("tick_duration_seconds_count") >= ticks + 2.0
    });
    assert_eq!(
        (agent.get("/healthz").status, own("missed_ticks_total")),
        (200, 0.0)
    );
    drop(held);
    wait_until("descriptors to return", minutes(1), || {
        own("open_fds") <= before
    });
}

#[test]
fn the_token_guards_the_data_and_rotates() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("token");
    fs::write(&file, "\u{feff}first\r\n").unwrap();
    let (tree, agent) = serving(1, &[&format!("--bearer-token-file={}", file.display())]);
    let status = |path, token| {
        agent
            .get_with(path, &format!("Authorization: Bearer {token}\r\n"))
            .status
    };
    assert_eq!(
        [
            agent.get("/metrics").status,
            status("/api/v1/snapshot", "firs"),
            status("/metrics", "first")
        ],
        [401, 401, 200]
    );
    assert_eq!(
        [agent.get("/healthz").status, agent.get("/readyz").status],
        [200, 200]
    );
    fs::write(dir.path().join("next"), "second").unwrap();
    fs::rename(dir.path().join("next"), &file).unwrap();
    assert_eq!(
        [status("/metrics", "first"), status("/metrics", "second")],
        [401, 200]
    );
    fs::write(&file, "").unwrap();
    assert_eq!(
        [status("/metrics", ""), status("/metrics", "second")],
        [401, 200]
    );
    assert_refused(
        &tree.run(
            "agent",
            &[&format!("--bearer-token-file={}", file.display())],
        ),
        &["one token"],
    );
}

#[test]
fn a_stranger_gets_only_the_probes_and_a_scraper_only_the_metrics() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("token");
    fs::write(&file, "secret").unwrap();
    let (_tree, agent) = serving(1, &[&format!("--metrics-token-file={}", file.display())]);
    // From the address that Istio's sidecar uses.
    let status = |path: &str, token: &str| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        let address = |text: &str| text.parse::<SocketAddr>().unwrap().into();
        socket.bind(&address("127.0.0.6:0")).unwrap();
        socket.connect(&address(&agent.address)).unwrap();
        let (mut stream, mut answer) = (TcpStream::from(socket), String::new());
        write!(
            stream,
            "GET {path} HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n"
        )
        .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    let paths = [
        "/healthz",
        "/readyz",
        "/metrics",
        "/api/v1/snapshot",
        "/ui/overview",
        "/",
    ];
    let is_refusing = |expected| {
        wait_until("the agent's own account", minutes(1), || {
            agent.scrape().value("cgsight_agent_refusing_scrapes", &[]) == Ok(expected)
        });
    };
    assert_eq!(
        paths.map(|path| status(path, "guess")),
        ["200", "200", "401", "403", "403", "403"]
    );
    is_refusing(1.0);
    assert_eq!(
        paths.map(|path| status(path, "secret")),
        ["200", "200", "200", "403", "403", "403"]
    );
    is_refusing(0.0);
    assert_eq!(paths.map(|path| agent.get(path).status), [200; 6]);
}

#[test]
fn clients_that_never_read_lock_nobody_out() {
    let (_tree, agent) = serving(300, &[]);
    let stall = |_| {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(1024).unwrap();
        socket
            .connect(&agent.address.parse::<SocketAddr>().unwrap().into())
            .unwrap();
        let mut stream = TcpStream::from(socket);
        write!(stream, "GET /api/v1/snapshot HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
        stream
    };
    let _stalled = Vec::from_iter((0..12).map(stall));
    assert_eq!(agent.get("/metrics").status, 200);
    wait_until("an answer", minutes(1), || {
        agent.get("/api/v1/snapshot").status == 200
    });
}

#[test]
fn preparing_the_state_directory_shuts_others_out_and_keeps_its_files() {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
    fs::write(dir.path().join("kept"), "x").unwrap();
    let flag = format!("--state-dir={}", dir.path().display());
    let outcome = Tree::new().run("agent", &["--prepare-state", &flag]);
    assert!(outcome.status.success());
    assert_eq!(
        fs::metadata(&dir).unwrap().permissions().mode() & 0o777,
        0o770
    );
    assert!(dir.path().join("kept").exists());
}

#[test]
fn a_busy_port_is_one_line() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_refused(
        &Tree::new().run("agent", &["--listen", &address]),
        &[&address, "in use", "--listen"],
    );
}
