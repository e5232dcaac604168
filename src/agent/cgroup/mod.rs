//! The cgroup v2 filesystem: finding the mount and its cgroups, and reading their files.

pub mod block_devices;
pub mod discovery;
pub mod files;
pub mod layout;
pub mod mount;
pub mod parse;
pub mod reader;
pub mod watch;
