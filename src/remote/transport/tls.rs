//! TLS to an agent or to Prometheus.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use hyper_rustls::ConfigBuilderExt;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_rustls::TlsConnector;

use crate::kubernetes::dial::Stream;

/// The words for the flags of one kind of server.
#[derive(Clone, Copy)]
pub struct TlsFlags {
    pub ca_file: &'static str,
    /// What to do about a failed handshake.
    pub advice: &'static str,
}

pub struct TlsOptions {
    certificates: Vec<CertificateDer<'static>>,
    server_name: Option<ServerName<'static>>,
    flags: TlsFlags,
}

impl TlsOptions {
    pub fn load(
        ca_file: Option<&Path>,
        server_name: Option<String>,
        flags: TlsFlags,
    ) -> anyhow::Result<Self> {
        let mut certificates = Vec::new();
        if let Some(path) = ca_file {
            let pem = super::read_flag_file(path, flags.ca_file)?;
            certificates.extend(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
            let (flag, path) = (flags.ca_file, path.display());
            ensure!(
                !certificates.is_empty(),
                "{flag} {path} holds no PEM certificate"
            );
        }
        Ok(Self {
            certificates,
            server_name: server_name.as_deref().map(parse_name).transpose()?,
            flags,
        })
    }

    /// With no CA file, `is_named` says whether the system's CAs must vouch for the server.
    pub fn config(&self, is_named: bool) -> anyhow::Result<ClientConfig> {
        #[allow(
            deprecated,
            reason = "ring is the one provider that builds with nothing but a C compiler"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let flag = self.flags.ca_file;
        let builder = if self.certificates.is_empty() && is_named {
            let trusting = builder.with_native_roots().ok();
            trusting.with_context(|| format!("the system has no CA certificate; pass {flag}"))?
        } else {
            let verifier = Verifier::new(&self.certificates, provider)
                .with_context(|| format!("{flag} holds no usable certificate"))?;
            (builder.dangerous()).with_custom_certificate_verifier(Arc::new(verifier))
        };
        Ok(builder.with_no_client_auth())
    }

    /// `host` is `None` inside a port-forward. That is already authenticated by the API server and
    /// ends in the agent's own pod, so there the certificate is checked only if the user asks.
    pub async fn connect(&self, stream: Stream, host: Option<&str>) -> anyhow::Result<Stream> {
        let config = self.config(self.server_name.is_some() || host.is_some())?;
        let name = match &self.server_name {
            Some(name) => name.clone(),
            None => parse_name(host.unwrap_or("localhost"))?,
        };
        let connector = TlsConnector::from(Arc::new(config));
        match connector.connect(name, stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            // The stream below has said why it broke.
            Err(error) if error.kind() == std::io::ErrorKind::Other => Err(error.into()),
            Err(error) => bail!("TLS failed: {error}; {}", self.flags.advice),
        }
    }
}

fn parse_name(name: &str) -> anyhow::Result<ServerName<'static>> {
    let parsed = ServerName::try_from(name.to_owned()).ok();
    parsed.with_context(|| format!("the server name {name:?} is no DNS name or address"))
}

/// Accepts what the given CAs signed, or one of the given certificates itself, as a self-signed
/// one must be. Given none, it accepts any.
#[derive(Debug)]
struct Verifier {
    given: Vec<CertificateDer<'static>>,
    chains: Option<Arc<WebPkiServerVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn new(
        given: &[CertificateDer<'static>],
        provider: Arc<CryptoProvider>,
    ) -> anyhow::Result<Self> {
        let (algorithms, mut roots) = (
            provider.signature_verification_algorithms,
            RootCertStore::empty(),
        );
        roots.add_parsable_certificates(given.iter().cloned());
        let chains = (!given.is_empty())
            .then(|| WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build());
        Ok(Self {
            given: given.to_vec(),
            chains: chains.transpose()?,
            algorithms,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .chains
            .as_ref()
            .filter(|_| !self.given.contains(certificate))
        {
            Some(chains) => chains.verify_server_cert(certificate, intermediates, name, ocsp, now),
            None => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
