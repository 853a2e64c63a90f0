//! Certificates and keys in files that are read again when they change, so that a renewal needs no restart.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_rustls::rustls::{
    RootCertStore,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::Error;

const READ_EVERY: Duration = Duration::from_secs(1);

/// One side's part in TLS, in PEM: the paths of its files, or what they hold.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Pem<T = PathBuf> {
    /// Who signs the other side's certificates.
    pub authorities: Option<T>,
    /// The chain of certificates, and the key.
    pub identity: Option<(T, T)>,
}

pub(crate) type Contents = Pem<Vec<u8>>;

pub(crate) fn unusable(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::Setting(format!("{what} cannot be used: {cause}"))
}

#[expect(
    deprecated,
    reason = "it lacks post-quantum key exchange, but it is the one that tonic and sqlx are built with"
)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, Error> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => Err(unusable(what, "it has no certificate in PEM")),
        result => result.map_err(|error| unusable(what, error)),
    }
}

impl Pem {
    fn read(&self) -> Result<Contents, Error> {
        let read =
            |path: &Path| fs::read(path).map_err(|it| Error::Setting(format!("cannot read {}: {it}", path.display())));
        let identity = self.identity.as_ref().map(|(chain, key)| Ok::<_, Error>((read(chain)?, read(key)?)));
        Ok(Pem { authorities: self.authorities.as_deref().map(read).transpose()?, identity: identity.transpose()? })
    }
}

impl Contents {
    pub(crate) fn roots(&self) -> Result<Option<RootCertStore>, Error> {
        let Some(pem) = &self.authorities else { return Ok(None) };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates("the authority", pem)?);
        Ok(Some(roots))
    }

    pub(crate) fn chain_and_key(
        &self,
    ) -> Result<Option<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>, Error> {
        let Some((chain, key)) = &self.identity else { return Ok(None) };
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| unusable("the key", "it is no private key in PEM"))?;
        Ok(Some((certificates("the certificate", chain)?, key)))
    }

    /// Without authorities it trusts the system's.
    pub(crate) fn for_grpc_client(&self) -> Result<ClientTlsConfig, Error> {
        self.roots()?;
        let config = match &self.authorities {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        Ok(self
            .identity
            .iter()
            .map(|(chain, key)| Identity::from_pem(chain, key))
            .fold(config, ClientTlsConfig::identity))
    }
}

type Build<T> = dyn Fn(&Contents) -> Result<T, Error> + Send + Sync;

/// Something that is made from the files, and made again when they change.
pub(crate) struct Renewing<T> {
    files: Pem,
    build: Box<Build<T>>,
    state: Mutex<State<T>>,
}

struct State<T> {
    read_at: Instant,
    /// `None` if the files could not be read.
    contents: Option<Contents>,
    value: Arc<T>,
}

impl<T> Renewing<T> {
    pub(crate) fn new(
        files: Pem,
        build: impl Fn(&Contents) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let contents = files.read()?;
        let state = State { read_at: Instant::now(), value: Arc::new(build(&contents)?), contents: Some(contents) };
        Ok(Self { files, build: Box::new(build), state: state.into() })
    }

    /// While the files cannot be used, as between the renewal of a certificate and of its key, it gives the last value.
    pub(crate) fn get(&self) -> Arc<T> {
        let mut state = self.state.lock();
        if state.read_at.elapsed() > READ_EVERY {
            let contents = self.files.read();
            state.read_at = Instant::now();
            if contents.as_ref().ok() != state.contents.as_ref() {
                state.contents = contents.as_ref().ok().cloned();
                match contents.and_then(|contents| (self.build)(&contents)) {
                    Ok(value) => {
                        state.value = Arc::new(value);
                        tracing::info!("renewed certificates are in use");
                    }
                    Err(error) => tracing::warn!(%error, "the earlier certificates stay in use"),
                }
            }
        }
        state.value.clone()
    }
}
