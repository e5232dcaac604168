//! Whose turn it is on the lab's one node. A test keeps its turn until its thread ends.
//!
//! Tests that share the node go first, and side by side. The others follow one at a time.

use std::cell::RefCell;
use std::io::Write;
use std::sync::{Condvar, Mutex};
use std::time::Instant;

struct Users {
    /// Those that wait count too, so that they go first.
    sharers: usize,
    is_taken: bool,
}

static USERS: Mutex<Users> = Mutex::new(Users {
    sharers: 0,
    is_taken: false,
});
static FREED: Condvar = Condvar::new();

thread_local! {
    static TURN: RefCell<Option<Turn>> = const { RefCell::new(None) };
}

struct Turn {
    is_alone: bool,
    test: String,
    since: Instant,
}

impl Turn {
    fn begin(is_alone: bool) {
        TURN.set(Some(Self {
            is_alone,
            test: std::thread::current().name().unwrap_or_default().into(),
            since: Instant::now(),
        }));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Past the capture of output, since this is where the lab's time goes.
        let seconds = self.since.elapsed().as_secs();
        let _ = writeln!(std::io::stderr(), "{seconds} s on the node: {}", self.test);
        let mut users = USERS.lock().unwrap();
        if self.is_alone {
            users.is_taken = false;
        } else {
            users.sharers -= 1;
        }
        FREED.notify_all();
    }
}

pub fn share() {
    if TURN.with_borrow(Option::is_none) {
        let mut users = USERS.lock().unwrap();
        users.sharers += 1;
        drop(FREED.wait_while(users, |users| users.is_taken));
        Turn::begin(false);
    }
}

pub fn take() {
    if TURN.with_borrow(|turn| turn.as_ref().is_some_and(|turn| turn.is_alone)) {
        return;
    }
    TURN.take();
    let is_busy = |users: &mut Users| users.is_taken || users.sharers > 0;
    FREED
        .wait_while(USERS.lock().unwrap(), is_busy)
        .unwrap()
        .is_taken = true;
    Turn::begin(true);
}
