//! The exporter of spans, as OpenTelemetry's standard variables describe it. Its Rust SDK reads most of them, but not
//! those for certificates, and would default to JSON.

use std::{env, fmt, time::Duration};

use opentelemetry::Key;
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    resource::{EnvResourceDetector, ResourceDetector},
    trace::{SpanData, SpanExporter},
};
use tokio::runtime::Handle;
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use crate::{
    Error, Pem,
    certificates::{Contents, Renewing, provider, unusable},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The one for traces, or else the one for all signals.
fn setting(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// `OTEL_SERVICE_NAME` comes before a name among `OTEL_RESOURCE_ATTRIBUTES`.
fn resource() -> Resource {
    let listed = || EnvResourceDetector::new().detect().get(&Key::new("service.name")).map(|name| name.to_string());
    let name = variable("OTEL_SERVICE_NAME").or_else(listed).unwrap_or_else(|| "inferry".to_owned());
    Resource::builder().with_service_name(name).build()
}

fn is_wanted() -> bool {
    let is_disabled = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let exporters = variable("OTEL_TRACES_EXPORTER").map_or_else(|| "otlp".to_owned(), |it| it.to_lowercase());
    let mut exporters = exporters.split(',').map(str::trim);
    if let Some(other) = exporters.clone().find(|name| !matches!(*name, "otlp" | "none")) {
        tracing::warn!("OTEL_TRACES_EXPORTER names `{other}`, but the only exporter is `otlp`");
    }
    !is_disabled && exporters.any(|name| name == "otlp")
}

pub(crate) struct Exporter(Renewing<opentelemetry_otlp::SpanExporter>);

impl Exporter {
    /// `None` unless an endpoint is named. Left to itself the SDK would export to localhost.
    pub(crate) fn from_environment() -> Result<Option<Self>, Error> {
        let Some(endpoint) = setting("ENDPOINT").filter(|_| is_wanted()) else { return Ok(None) };
        let protocol = match setting("PROTOCOL").as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some("grpc") => Protocol::Grpc,
            Some(other) => {
                return Err(unusable(&format!("the protocol `{other}`"), "use grpc, http/protobuf or http/json"));
            }
        };
        let identity = match (setting("CLIENT_CERTIFICATE"), setting("CLIENT_KEY")) {
            (Some(chain), Some(key)) => Some((chain.into(), key.into())),
            (None, None) => None,
            _ => {
                return Err(Error::Setting("OTLP's CLIENT_CERTIFICATE and CLIENT_KEY must be set together".to_owned()));
            }
        };
        let files = Pem { authorities: setting("CERTIFICATE").map(Into::into), identity };
        let is_insecure = setting("INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let has_tls = endpoint.split_once("://").map_or(!is_insecure, |it| it.0.eq_ignore_ascii_case("https"));
        let runtime = Handle::current();
        let build = move |pem: &Contents| {
            let builder = opentelemetry_otlp::SpanExporter::builder();
            let built = match protocol {
                Protocol::Grpc => {
                    let (_runtime, tls) = (runtime.enter(), has_tls.then(|| pem.for_grpc_client()).transpose()?);
                    tls.into_iter().fold(builder.with_tonic(), WithTonicConfig::with_tls_config).build()
                }
                _ => builder.with_http().with_protocol(protocol).with_http_client(http_client(pem, has_tls)?).build(),
            };
            let mut exporter = built.map_err(|error| Error::Setting(error.to_string()))?;
            exporter.set_resource(&resource());
            Ok(exporter)
        };
        Ok(Some(Self(Renewing::new(files, build)?)))
    }
}

fn http_client(pem: &Contents, has_tls: bool) -> Result<reqwest::blocking::Client, Error> {
    let roots = pem.roots()?.unwrap_or_else(|| {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            has_tls.then(rustls_native_certs::load_native_certs).map_or_default(|it| it.certs),
        );
        roots
    });
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.expect("ring has the default versions").with_root_certificates(roots);
    let tls = match pem.chain_and_key()? {
        Some((chain, key)) => {
            builder.with_client_auth_cert(chain, key).map_err(|it| unusable("the certificate", it))?
        }
        None => builder.with_no_client_auth(),
    };
    let timeout = setting("TIMEOUT").and_then(|text| text.parse().ok()).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
    let builder = reqwest::blocking::Client::builder().tls_backend_preconfigured(tls).timeout(timeout);
    // A blocking client may not be made on a thread of the runtime.
    let built = std::thread::spawn(|| builder.build()).join().expect("building a client does not panic");
    built.map_err(|error| unusable("the HTTP client", error))
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.get().export(batch).await
    }
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("OTLP")
    }
}
