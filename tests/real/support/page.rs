//! Serving the web page, and moving about in it.

use std::process::Command;

use super::{Browser, Daemon, free_port, minutes, try_get, wait_for};

pub const LEFT_KEY: &str = "\u{e012}";
pub const END_KEY: &str = "\u{e010}";

/// Starts a command that takes `--listen`, and returns it with its URL. That of `ui` ends in its token.
pub fn serve(command: &mut Command) -> (Daemon, String) {
    serve_on(free_port(), command)
}

pub fn serve_on(port: u16, command: &mut Command) -> (Daemon, String) {
    let daemon = Daemon::spawn(command.arg(format!("--listen=127.0.0.1:{port}")));
    let url = format!("http://127.0.0.1:{port}/");
    wait_for("the server", minutes(1), || try_get(&url));
    if command.get_args().next().is_none_or(|first| first != "ui") {
        return (daemon, url);
    }
    let printed = wait_for("the address", minutes(1), || {
        let log = daemon.log();
        let address = log
            .split([' ', '\n', '#'])
            .find(|word| word.starts_with(&url));
        address.map(str::to_owned).ok_or(log)
    });
    (daemon, printed)
}

/// Follows the link to a workload, and waits for its samples.
pub fn open_workload(browser: &Browser, name: &str) {
    browser.click(&format!("a[data-key$='/{name}']"));
    browser.find(".replica path.working-set");
}

/// Has the page ask again at once, as it does when its tab comes to the front.
pub fn refresh(browser: &Browser) {
    browser.evaluate(
        "new Promise((done) => {
            addEventListener('redraw', () => done(), {once: true});
            document.dispatchEvent(new Event('visibilitychange'));
        })",
    );
    browser.settle();
}
