//! Confining the agent with Landlock: read a few paths, write only its state, run nothing, open no new port.

use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};

const ABOUT_ITSELF: [&str; 2] = ["/proc/self", "/proc/partitions"];

/// For resolving and trusting the API server's name.
const FOR_THE_API: [&str; 11] = [
    "/etc/hosts",
    "/etc/host.conf",
    "/etc/resolv.conf",
    "/etc/nsswitch.conf",
    "/etc/gai.conf",
    "/etc/ssl/certs",
    "/etc/pki",
    "/usr/share/ca-certificates",
    "/usr/lib",
    "/usr/lib64",
    "/var/run/secrets/kubernetes.io/serviceaccount",
];

#[derive(Debug, Default)]
pub struct Sandbox {
    readable: Vec<PathBuf>,
    pub writable: Option<PathBuf>,
    may_connect: bool,
}

impl Sandbox {
    pub fn new(cgroup_root: &Path) -> Self {
        let readable = ABOUT_ITSELF
            .iter()
            .map(PathBuf::from)
            .chain([cgroup_root.to_owned()])
            .collect();
        Self {
            readable,
            ..Self::default()
        }
    }

    /// Allows the file's directory, since a rotated file is a new one.
    pub fn allow_file(&mut self, file: &Path) {
        let paths = [std::path::absolute(file).ok(), file.canonicalize().ok()]
            .into_iter()
            .flatten();
        self.readable
            .extend(paths.filter_map(|path| Some(path.parent()?.to_owned())));
    }

    pub fn allow_api(&mut self, config: &kube::Config) {
        self.may_connect = true;
        self.readable.extend(FOR_THE_API.iter().map(PathBuf::from));
        self.readable
            .extend(std::env::var_os("SSL_CERT_FILE").map(PathBuf::from));
        let directories = std::env::var_os("SSL_CERT_DIR").unwrap_or_default();
        self.readable.extend(std::env::split_paths(&directories));
        let auth = &config.auth_info;
        let files = [&auth.token_file, &auth.client_certificate, &auth.client_key]
            .into_iter()
            .flatten();
        files
            .map(Path::new)
            .chain(config.root_cert_file.as_deref())
            .for_each(|file| self.allow_file(file));
    }

    /// It holds for this thread and those that it starts, so call it before starting any.
    pub fn enter(&self) {
        match self.restrict() {
            Ok(RulesetStatus::FullyEnforced) => tracing::info!("confined with Landlock"),
            Ok(RulesetStatus::PartiallyEnforced) => {
                tracing::info!("confined with Landlock, as far as this kernel can")
            }
            Ok(RulesetStatus::NotEnforced) => {
                tracing::info!("not confined: this kernel or runtime offers no Landlock")
            }
            Err(error) => tracing::warn!("not confined: Landlock failed: {error}"),
        }
    }

    fn restrict(&self) -> Result<RulesetStatus, RulesetError> {
        let abi = ABI::V6;
        let network = if self.may_connect {
            AccessNet::BindTcp.into()
        } else {
            AccessNet::from_all(abi)
        };
        let ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(abi))?
            .handle_access(network)?
            .scope(Scope::from_all(abi))?
            .create()?
            .add_rules(path_beneath_rules(
                &self.readable,
                AccessFs::ReadFile | AccessFs::ReadDir,
            ))?
            .add_rules(path_beneath_rules(
                &self.writable,
                make_bitflags!(AccessFs::{ReadFile | ReadDir | WriteFile | MakeReg | RemoveFile | Truncate}),
            ))?;
        Ok(ruleset.restrict_self()?.ruleset)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use landlock::{CompatLevel, Compatible};

    use super::*;

    /// Asked apart from the sandbox, so that one that confines nothing cannot pass for an old kernel.
    fn kernel_has_landlock() -> bool {
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let ruleset = strict.handle_access(AccessFs::from_all(ABI::V1));
        ruleset.and_then(Ruleset::create).is_ok()
    }

    #[test]
    fn a_confined_thread_reads_its_root_and_nothing_else() {
        let (root, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (inside, outside) = (
            root.path().join("cpu.stat"),
            elsewhere.path().join("secret"),
        );
        [&inside, &outside]
            .into_iter()
            .for_each(|path| fs::write(path, "x").unwrap());
        let sandbox = Sandbox::new(root.path());
        let confined = std::thread::spawn(move || {
            let is_enforced = sandbox.restrict().unwrap() != RulesetStatus::NotEnforced;
            assert_eq!(is_enforced, kernel_has_landlock());
            assert!(fs::read(&inside).is_ok());
            assert_eq!(
                (
                    fs::read(&outside).is_err(),
                    fs::write(&inside, "y").is_err()
                ),
                (is_enforced, is_enforced)
            );
        });
        confined.join().unwrap();
    }
}
