//! TLS to an agent.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use hyper_rustls::ConfigBuilderExt;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub struct TlsOptions {
    certificates: Vec<CertificateDer<'static>>,
    server_name: Option<String>,
}

impl TlsOptions {
    pub fn new(ca_pem: Option<&str>, server_name: Option<String>) -> anyhow::Result<Self> {
        let certificates = Vec::from_iter(
            CertificateDer::pem_slice_iter(ca_pem.unwrap_or_default().as_bytes()).flatten(),
        );
        ensure!(
            ca_pem.is_none() || !certificates.is_empty(),
            "--agent-ca-file holds no PEM certificate"
        );
        Ok(Self {
            certificates,
            server_name,
        })
    }

    /// `host` is `None` inside a port-forward. That is already authenticated by the API server and
    /// ends in the agent's own pod, so there the certificate is checked only if the user asks.
    pub async fn connect<S>(&self, stream: S, host: Option<&str>) -> anyhow::Result<TlsStream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        #[allow(
            deprecated,
            reason = "ring is the one provider that builds with nothing but a C compiler"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let name = self.server_name.as_deref().or(host);
        let config = if self.certificates.is_empty() && name.is_some() {
            builder
                .with_native_roots()
                .context("no CA is installed; pass --agent-ca-file")?
        } else {
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(Verifier::new(
                    &self.certificates,
                    provider,
                )?))
        };
        let name = ServerName::try_from(name.unwrap_or("localhost").to_owned());
        let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
        let advice = "check that it serves https, and --agent-ca-file and --agent-server-name";
        let connected = connector.connect(
            name.context("--agent-server-name must be a DNS name or an address")?,
            stream,
        );
        connected
            .await
            .map_err(|error| anyhow!("TLS failed: {error}; {advice}"))
    }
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
        let chains = chains
            .transpose()
            .context("--agent-ca-file holds no usable certificate")?;
        Ok(Self {
            given: given.to_vec(),
            chains,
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
