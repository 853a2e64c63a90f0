//! TLS for a listener. tonic's own would offer only HTTP/2, which many REST clients do not speak.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, future::ready};
use tokio::net::TcpStream;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        RootCertStore, ServerConfig,
        crypto::ring,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::WebPkiClientVerifier,
    },
    server::TlsStream,
};
use tonic::transport::server::TcpIncoming;

use crate::Error;

pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
const HANDSHAKES_AT_ONCE: usize = 4096;

/// In PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificates: Vec<u8>,
    pub key: Vec<u8>,
}

pub struct Tls {
    acceptor: TlsAcceptor,
    checks_clients: bool,
}

fn unusable(what: &str) -> impl Fn(&dyn std::fmt::Display) -> Error {
    move |cause| Error::Setting(format!("{what} cannot be used: {cause}"))
}

impl Tls {
    /// With `client_authorities`, in PEM, each client must show a certificate that one of them signed.
    pub fn new(identity: &Identity, client_authorities: Option<&[u8]>) -> Result<Self, Error> {
        let (bad_own, bad_authority) = (unusable("the certificate"), unusable("the clients' authority"));
        let certificates = |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(&identity.key)
            .map_err(|_| unusable("the key")(&"it is no private key in PEM"))?;
        #[expect(
            deprecated,
            reason = "it lacks post-quantum key exchange, but it is the one that tonic and sqlx are built with"
        )]
        let provider = Arc::new(ring::default_provider());
        let verifier = match client_authorities {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(pem) => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(certificates(pem).map_err(|it| bad_authority(&it))?);
                let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
                builder.build().map_err(|it| bad_authority(&it))?
            }
        };
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.expect("ring has the default versions").with_client_cert_verifier(verifier);
        let chain = certificates(&identity.certificates).map_err(|it| bad_own(&it))?;
        let mut config = builder.with_single_cert(chain, key).map_err(|it| bad_own(&it))?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self { acceptor: Arc::new(config).into(), checks_clients: client_authorities.is_some() })
    }

    pub(crate) fn checks_clients(&self) -> bool {
        self.checks_clients
    }

    /// A handshake that fails or is slow holds up no other.
    pub(crate) fn accept(self, incoming: TcpIncoming) -> impl Stream<Item = io::Result<TlsStream<TcpStream>>> {
        let handshakes = incoming.map(move |connection| {
            let handshake = connection.map(|connection| self.acceptor.accept(connection));
            async { tokio::time::timeout(HANDSHAKE_TIME, handshake.ok()?).await.ok()?.ok().map(Ok) }
        });
        handshakes.buffer_unordered(HANDSHAKES_AT_ONCE).filter_map(ready)
    }
}
