//! Just enough of an API server to list and watch pods, and to fail on request.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Fine,
    /// Hangs up without an answer.
    Down,
    /// Answers only once the mood changes.
    Slow,
    Forbidding,
}

#[derive(Default)]
pub struct State {
    pub mood: Mood,
    pub token: String,
    pub pods: Vec<Value>,
    /// For the open watch to send.
    pub events: Vec<Value>,
    pub lists: Vec<(Instant, String)>,
}

pub struct ApiServer {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl ApiServer {
    pub fn start(state: State) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::new(state.into()),
        };
        let state = Arc::downgrade(&server.state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn status(code: u16, message: &str) -> Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message, "reason": "x"})
}

pub fn expired() -> Value {
    json!({"type": "ERROR", "object": status(410, "too old resource version")})
}

fn answer(mut stream: TcpStream, state: &Weak<Mutex<State>>) -> Option<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.clone();
    let is_list = target.contains("/pods?") && !target.contains("watch=true");
    let with = |action: &mut dyn FnMut(&mut State) -> Option<(u16, Value)>| {
        Some(action(&mut *state.upgrade()?.lock().ok()?))
    };
    with(&mut |state| {
        state
            .lists
            .extend(is_list.then(|| (Instant::now(), target.clone())));
        None
    })?;
    let pause = || std::thread::sleep(Duration::from_millis(20));
    let mood = || Some(state.upgrade()?.lock().ok()?.mood);
    while mood()? == Mood::Slow {
        pause();
    }
    (mood()? != Mood::Down).then_some(())?;
    let whole = with(&mut |state| match state.mood {
        _ if !head
            .iter()
            .any(|line| line.ends_with(&format!("Bearer {}", state.token))) =>
        {
            Some((401, status(401, "Unauthorized")))
        }
        Mood::Forbidding => Some((403, status(403, "pods is forbidden"))),
        _ if target.contains("/nodes/") => Some((403, status(403, "nodes is forbidden"))),
        _ => is_list.then(|| {
            (
                200,
                json!({"metadata": {"resourceVersion": "1"}, "items": state.pods}),
            )
        }),
    })?;
    let code = whole.as_ref().map_or(200, |(code, _)| *code);
    write!(
        stream,
        "HTTP/1.1 {code} x\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
    )
    .ok()?;
    if let Some((_, body)) = whole {
        return write!(stream, "{body}").ok();
    }
    while mood()? == Mood::Fine {
        let events = std::mem::take(&mut state.upgrade()?.lock().ok()?.events);
        events
            .iter()
            .try_for_each(|event| writeln!(stream, "{event}"))
            .ok()?;
        (!events.contains(&expired())).then(pause)?;
    }
    Some(())
}
