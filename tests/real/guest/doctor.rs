//! `cgsight doctor` on a kernel that refuses what it tries.

use std::fs;

use crate::support::{binary, repo, run, tool};

const SCRIPT: &str = "for error in EACCES ENOSPC; do
    strace -fo /dev/null -e inject=inotify_add_watch:error=$error cgsight doctor | tr -d '\\n'
    echo
done";

#[test]
#[ignore = "needs QEMU and strace"]
fn a_watch_that_selinux_denies_is_named_with_its_fix() {
    let dir = tempfile::tempdir().unwrap();
    let [script, cgsight] = ["script", "cgsight"].map(|name| dir.path().join(name));
    fs::write(&script, SCRIPT).unwrap();
    run(tool("strip").arg(binary()).arg("-o").arg(&cgsight));
    let mut guest = std::process::Command::new(repo("tests/guest/guest"));
    let said = run(guest
        .args(["6.12", "2"])
        .args([script, cgsight])
        .arg("/usr/bin/strace"));
    let fixes = |line: &str| ["spc_t", "max_user_watches"].map(|fix| line.contains(fix));
    let fixes = Vec::from_iter(said.lines().map(fixes));
    assert_eq!(fixes, [[true, false], [false, true]], "{said}");
}
