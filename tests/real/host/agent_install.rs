//! `cargo install` gives a binary that needs nothing from the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Scrape, repo, run};

fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // Cargo sets these for a test. ring's build script watches them, and all above it would be rebuilt.
    let for_tests = ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"];
    for (name, _) in
        std::env::vars().filter(|(name, _)| for_tests.iter().any(|start| name.starts_with(start)))
    {
        cargo.env_remove(name);
    }
    cargo.current_dir(repo(""));
    cargo
}

/// Built as this test was, in the same folder, so that the dependencies are not compiled again.
fn installs_and_runs(source: &[&str]) {
    let built = Path::new(env!("CARGO_BIN_EXE_cgsight")).parent().unwrap();
    let profile = match built.file_name().unwrap().to_str().unwrap() {
        "debug" => "dev",
        other => other,
    };
    let dir = tempfile::tempdir().unwrap();
    run(cargo()
        .args(["install", "--locked", "--profile", profile, "--config"])
        .arg(format!("profile.{profile}.package.cgsight.opt-level=0"))
        .args(source)
        .arg("--target-dir")
        .arg(built.parent().unwrap())
        .arg("--root")
        .arg(dir.path()));

    let service = dir.path().join("cgroup/system.slice/db.service");
    fs::create_dir_all(&service).unwrap();
    fs::write(dir.path().join("cgroup/cgroup.controllers"), "cpu memory\n").unwrap();
    fs::write(service.join("cgroup.events"), "populated 1\nfrozen 0\n").unwrap();
    fs::write(service.join("cpu.stat"), "usage_usec 2500000\n").unwrap();
    let mut installed = Command::new(dir.path().join("bin/cgsight"));
    let text =
        run(installed
            .env_clear()
            .current_dir(&dir)
            .args(["dump", "--cgroup-root", "cgroup"]));
    let labels = [("cgroup", "/system.slice/db.service")];
    assert_eq!(
        Scrape::parse(&text).value("cgsight_cgroup_cpu_usage_seconds_total", &labels),
        Ok(2.5)
    );
}

#[test]
#[ignore = "needs git, and compiles the crate again"]
fn from_a_git_url() {
    let commit = run(Command::new("git")
        .current_dir(repo(""))
        .args(["rev-parse", "HEAD"]));
    let url = format!("file://{}", env!("CARGO_MANIFEST_DIR"));
    installs_and_runs(&["--git", &url, "--rev", commit.trim(), "cgsight"]);
}

#[test]
#[ignore = "needs tar, and compiles the crate again"]
fn from_the_package() {
    let dir = tempfile::tempdir().unwrap();
    let package = concat!("cgsight-", env!("CARGO_PKG_VERSION"));
    run(cargo()
        .args([
            "package",
            "--locked",
            "--allow-dirty",
            "--no-verify",
            "--target-dir",
        ])
        .arg(dir.path()));
    run(Command::new("tar")
        .current_dir(&dir)
        .args(["-xf", &format!("package/{package}.crate")]));
    installs_and_runs(&["--path", dir.path().join(package).to_str().unwrap()]);
}
