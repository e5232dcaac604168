//! The server of `cgsight ui`, which acts with the user's credentials.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use super::{Running, assert_refused};

#[test]
#[cfg(not(has_agent))]
fn what_reads_cgroups_says_that_it_needs_linux() {
    for args in ["agent", "dump", "doctor", "node --cgroup-root ."] {
        assert_refused(args, "on Linux");
    }
}

#[test]
fn it_listens_only_on_loopback() {
    assert_refused("ui --demo --listen 0.0.0.0:0", "must be a loopback address");
}

#[test]
fn it_answers_only_its_own_page() {
    let mut ui = Running::start("ui --demo --listen 127.0.0.1:0");
    let mut lines = BufReader::new(ui.0.stdout.take().unwrap()).lines();
    let said = lines.next().unwrap().unwrap();
    let own = said.split('/').nth(2).unwrap();
    let token = said.split_once("?token=").unwrap().1;
    let send = |head: String| {
        let (mut stream, mut answer) = (TcpStream::connect(own).unwrap(), String::new());
        stream.write_all(head.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer
    };
    let enter = |token: &str| {
        send(format!(
            "GET /?token={token} HTTP/1.0\r\nHost: {own}\r\n\r\n"
        ))
    };
    assert!(!enter("guess").contains("set-cookie"));
    let entered = enter(token);
    assert!(entered.contains("location: /\r\n"), "{entered}");
    let cookie = entered.split_once("set-cookie: ").unwrap().1;
    let cookie = cookie.split(';').next().unwrap();
    for offered in ["", &cookie[..cookie.len() - 1]] {
        let answer = send(format!(
            "GET /ui/node HTTP/1.0\r\nHost: {own}\r\nCookie: {offered}\r\n\r\n"
        ));
        assert!(
            answer[9..].starts_with("401") && !answer.contains(token),
            "{answer}"
        );
    }
    let ask = |request: &str, host: &str, header: &str| {
        send(format!(
            "{request} HTTP/1.0\r\nHost: {host}\r\nCookie: a=b; {cookie}\r\n{header}\r\n\r\n"
        ))
    };
    let own_origin = format!("Origin: http://{own}");
    for (request, host, header, status, text) in [
        ("GET /ui/node", own, &*own_origin, 200, "eviction_order"),
        (
            "GET /ui/node",
            "localhost:8000",
            "Sec-Fetch-Site: same-origin",
            200,
            "eviction_order",
        ),
        (
            "GET /",
            own,
            "Sec-Fetch-Site: cross-site",
            200,
            "default-src 'none'",
        ),
        (
            "GET /ui/node",
            "other.example",
            "Accept: */*",
            403,
            "as localhost",
        ),
        (
            "GET /ui/node",
            own,
            "Origin: http://127.0.0.1:1",
            403,
            "own page",
        ),
        (
            "GET /ui/node",
            own,
            "Sec-Fetch-Site: same-site",
            403,
            "own page",
        ),
        ("POST /ui/node", own, &*own_origin, 405, "read-only"),
        (
            "GET /api/v1/snapshot",
            own,
            &*own_origin,
            404,
            "the page is at /",
        ),
        (
            "GET /ui/workload?kind=Pod",
            own,
            &*own_origin,
            502,
            "lacks its name",
        ),
    ] {
        let answer = ask(request, host, header);
        assert!(
            answer[9..12] == status.to_string() && answer.contains(text),
            "{request} {host} {header}: {answer}"
        );
    }
}
