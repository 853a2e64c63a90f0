//! TLS for a listener. tonic's own would offer only HTTP/2, which many REST clients do not speak.

use std::{io, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, future::ready};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, server::WebPkiClientVerifier},
    server::TlsStream,
};

use crate::{
    Error, Pem,
    certificates::{Contents, Renewing, provider, unusable},
    socket::Socket,
};

pub(crate) const HANDSHAKE_TIME: Duration = Duration::from_secs(5);

pub struct Tls {
    acceptor: Renewing<TlsAcceptor>,
    checks_clients: bool,
}

fn acceptor(pem: &Contents) -> Result<TlsAcceptor, Error> {
    let verifier = match pem.roots()? {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(roots) => {
            let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
            builder.build().map_err(|error| unusable("the clients' authority", error))?
        }
    };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has the default versions").with_client_cert_verifier(verifier);
    let (chain, key) = pem.chain_and_key()?.ok_or_else(|| Error::Setting("a server needs a certificate".to_owned()))?;
    let mut config = builder.with_single_cert(chain, key).map_err(|error| unusable("the certificate", error))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

impl Tls {
    /// With authorities, each client must show a certificate that one of them signed.
    pub fn new(files: Pem) -> Result<Self, Error> {
        Ok(Self { checks_clients: files.authorities.is_some(), acceptor: Renewing::new(files, acceptor)? })
    }

    pub(crate) fn checks_clients(&self) -> bool {
        self.checks_clients
    }

    /// A handshake that fails or is slow holds up no other. The limit on connections bounds how many there are.
    pub(crate) fn accept(
        self,
        incoming: impl Stream<Item = io::Result<Socket>>,
    ) -> impl Stream<Item = io::Result<TlsStream<Socket>>> {
        let handshakes = incoming.map(move |socket| {
            let handshake = socket.map(|socket| self.acceptor.get().accept(socket));
            async { tokio::time::timeout(HANDSHAKE_TIME, handshake.ok()?).await.ok()?.ok().map(Ok) }
        });
        handshakes.buffer_unordered(usize::MAX).filter_map(ready)
    }
}
