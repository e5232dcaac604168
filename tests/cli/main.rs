//! Tests of the built binary that need nothing but Rust.

#[cfg(has_agent)]
mod agent;
mod allocatable;
mod check;
mod commands;
#[cfg(has_agent)]
mod compatibility;
mod deploy;
mod layers;
mod recommend;

/// The block that follows `opening` in a page of the manual is of this output, but for where it says "…".
#[track_caller]
fn assert_shown_in(page: &str, opening: &str, output: &str) {
    let (_, block) = page.split_once(opening).unwrap();
    let (block, _) = block.split_once("```").unwrap();
    assert!(block.lines().count() > 3, "{block}");
    for excerpt in block.split("…\n") {
        assert!(output.contains(excerpt), "{excerpt}\nis not in\n{output}");
    }
}
