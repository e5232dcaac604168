//! Waiting on conditions, since the emulated node's speed depends on what else the machine does.

use std::time::{Duration, Instant};

/// Tests that run side by side start their pods at once, and the node takes half a minute for each.
const CROWDING: u64 = 2;

/// How long to wait for what would take at most `count` minutes on a node with nothing else to do.
pub fn minutes(count: u64) -> Duration {
    Duration::from_secs(60 * count * CROWDING)
}

/// Retries until `attempt` gives a value. A timeout panics with the last reason why it gave none.
#[track_caller]
pub fn wait_for<T>(
    what: &str,
    timeout: Duration,
    mut attempt: impl FnMut() -> Result<T, String>,
) -> T {
    let start = Instant::now();
    loop {
        let asked = Instant::now();
        match attempt() {
            Ok(value) => {
                // Shown by --nocapture, and with a failure.
                if start.elapsed() > NOTABLE_WAIT {
                    println!("waited {:.0?} for {what}", start.elapsed());
                }
                return value;
            }
            Err(reason) if start.elapsed() > timeout => {
                panic!("waited {timeout:?} for {what}: {reason}")
            }
            // Long waits and costly questions poll seldom, to leave the CPU to what they wait for.
            Err(_) => {
                let pause = (start.elapsed() / 10).max(asked.elapsed());
                std::thread::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
            }
        }
    }
}

const NOTABLE_WAIT: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[track_caller]
pub fn wait_until(what: &str, timeout: Duration, mut condition: impl FnMut() -> bool) {
    wait_for(what, timeout, || {
        condition()
            .then_some(())
            .ok_or_else(|| "it never held".to_owned())
    });
}
