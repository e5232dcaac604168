//! The TLS certificate and the bearer token, read again when their files rotate.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, anyhow};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use subtle::ConstantTimeEq;

use crate::http::file_stamp::{Stamp, stamp};
use crate::model::text;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// A value made from files. A broken or half-rotated version leaves the last good one in force.
pub struct Rotating<T> {
    paths: Vec<PathBuf>,
    load: fn(&[PathBuf]) -> anyhow::Result<T>,
    current: Mutex<(Vec<Option<Stamp>>, Arc<T>)>,
}

impl<T> Rotating<T> {
    fn new(paths: Vec<PathBuf>, load: fn(&[PathBuf]) -> anyhow::Result<T>) -> anyhow::Result<Self> {
        let current = Mutex::new((stamps(&paths), Arc::new(load(&paths)?)));
        Ok(Self {
            paths,
            load,
            current,
        })
    }

    pub fn get(&self) -> Arc<T> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let stamps = stamps(&self.paths);
        if stamps != current.0 {
            current.0 = stamps;
            match (self.load)(&self.paths) {
                Ok(value) => current.1 = Arc::new(value),
                Err(error) => tracing::warn!("{error:#}; keeping the one that was read before"),
            }
        }
        Arc::clone(&current.1)
    }
}

fn stamps(paths: &[PathBuf]) -> Vec<Option<Stamp>> {
    paths.iter().map(|path| stamp(path)).collect()
}

fn read(path: &Path, what: &str) -> anyhow::Result<String> {
    let text =
        std::fs::File::open(path).and_then(|file| text::read_text_limited(file, MAX_FILE_BYTES));
    text.with_context(|| format!("cannot read the {what} {}", path.display()))
}

pub struct Token(String);

impl Token {
    /// `None` unless the text is one word.
    pub fn new(text: &str) -> Option<Self> {
        let token = text.trim();
        let is_word = !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        is_word.then(|| Self(token.to_owned()))
    }

    pub fn random() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub fn rotating(path: PathBuf) -> anyhow::Result<Rotating<Self>> {
        Rotating::new(vec![path], |paths| {
            Self::new(&read(&paths[0], "token file")?).with_context(|| {
                let path = paths[0].display();
                format!("the token file {path} must hold one token, with no spaces")
            })
        })
    }

    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Takes as long for a near miss as for a far one.
    pub fn is(&self, offered: &str) -> bool {
        offered.as_bytes().ct_eq(self.0.as_bytes()).into()
    }

    /// `authorization` is the header's value.
    pub fn admits(&self, authorization: &str) -> bool {
        (authorization.split_once(' ')).is_some_and(|(scheme, offered)| {
            scheme.eq_ignore_ascii_case("bearer") && self.is(offered.trim())
        })
    }
}

pub fn rotating_tls(certificate: PathBuf, key: PathBuf) -> anyhow::Result<Rotating<ServerConfig>> {
    Rotating::new(vec![certificate, key], |paths| {
        let (chain_path, key_path) = (paths[0].display(), paths[1].display());
        let chain = read(&paths[0], "TLS certificate")?;
        let chain = CertificateDer::pem_slice_iter(chain.as_bytes())
            .collect::<Result<Vec<_>, _>>()
            .ok();
        let chain = chain.filter(|chain| !chain.is_empty());
        let chain =
            chain.with_context(|| format!("{chain_path} holds no certificate in PEM form"))?;
        let key = PrivateKeyDer::from_pem_slice(read(&paths[1], "TLS key")?.as_bytes()).ok();
        let key = key
            .with_context(|| format!("{key_path} holds no unencrypted private key in PEM form"))?;
        #[allow(
            deprecated,
            reason = "ring is the one provider that builds with nothing but a C compiler"
        )]
        let provider = rustls::crypto::ring::default_provider().into();
        let builder =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        config.with_context(|| {
            format!("the key {key_path} does not go with the certificate {chain_path}")
        })
    })
}
