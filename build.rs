//! Sets `has_agent` where the agent is wanted and can run. The commands build without it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(has_agent)");
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if is_linux && cfg!(feature = "agent") {
        println!("cargo::rustc-cfg=has_agent");
    }
}
