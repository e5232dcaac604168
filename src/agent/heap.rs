//! Keeping the allocator from holding on to freed memory.

/// glibc gives each thread a heap of its own, and keeps what was freed there. Each answer is made by a
/// new thread, so the agent would hold on to its largest answer several times over.
#[allow(unsafe_code, reason = "mallopt has no safe wrapper")]
pub fn share_between_threads() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes two numbers, under the allocator's own lock.
    unsafe {
        use nix::libc::{M_ARENA_MAX, M_MMAP_THRESHOLD, mallopt};
        mallopt(M_ARENA_MAX, 1);
        // Unless it is set, the threshold rises to the largest block that was freed.
        mallopt(M_MMAP_THRESHOLD, 256 << 10);
    }
}
