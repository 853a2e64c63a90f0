//! The media types of REST bodies, and how a message is read and written in each.

use axum::{
    body::Bytes,
    http::{HeaderMap, header},
};
use inferry_proto::v1;
use inferry_worker::{Error, Reason};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Media {
    Json,
    Protobuf,
    /// IR in the text form, which only `Compile` takes and gives.
    Text,
}

impl Media {
    pub(crate) const JSON: &str = "application/json";
    pub(crate) const JSON_LINES: &str = "application/x-ndjson";
    pub(crate) const PROTOBUF: &str = "application/x-protobuf";
    pub(crate) const TEXT: &str = "text/plain; charset=utf-8";

    fn essence(media_type: &str) -> &str {
        media_type.split(';').next().unwrap_or_default().trim()
    }

    fn named(media_type: &str) -> Option<Self> {
        let named = |media: &Self| Self::essence(media.content_type()).eq_ignore_ascii_case(Self::essence(media_type));
        [Self::Json, Self::Protobuf, Self::Text].into_iter().find(named)
    }

    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Self::Json => Self::JSON,
            Self::Protobuf => Self::PROTOBUF,
            Self::Text => Self::TEXT,
        }
    }

    pub(crate) fn of_request(headers: &HeaderMap) -> Result<Self, Error> {
        let Some(value) = headers.get(header::CONTENT_TYPE) else { return Ok(Self::Json) };
        value.to_str().ok().and_then(Self::named).ok_or_else(unsupported)
    }

    /// The first that `Accept` names, or else the request's own. Only a request in text is answered in text.
    pub(crate) fn of_reply(headers: &HeaderMap) -> Self {
        let sent = Self::of_request(headers).unwrap_or(Self::Json);
        let accept = headers.get(header::ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        accept.split(',').filter_map(Self::named).find(|&media| media != Self::Text || media == sent).unwrap_or(sent)
    }

    pub(crate) fn decode<M: Message + Default + DeserializeOwned>(self, body: Bytes) -> Result<M, Error> {
        match self {
            Self::Json => serde_json::from_slice(&body).map_err(|error| error.to_string()),
            Self::Protobuf => M::decode(body).map_err(|error| error.to_string()),
            Self::Text => return Err(unsupported()),
        }
        .map_err(|cause| Reason::MalformedRequest.because(format!("the body cannot be read: {cause}")))
    }

    /// With `delimited`, so that other messages can follow.
    pub(crate) fn encode(self, message: &(impl Message + Serialize), delimited: bool) -> Vec<u8> {
        match self {
            Self::Protobuf if delimited => message.encode_length_delimited_to_vec(),
            Self::Protobuf => message.encode_to_vec(),
            Self::Json | Self::Text => {
                let mut json = serde_json::to_vec(message).expect("replies hold only the schema's enum values");
                json.push(b'\n');
                json
            }
        }
    }
}

fn unsupported() -> Error {
    Reason::UnsupportedMediaType
        .because("Content-Type must be application/json or application/x-protobuf; /v1/compile also takes text/plain")
}

/// For a caller that can only show text, and so cannot answer.
pub fn refuse_needs(needs: &[v1::Need]) -> Result<(), Error> {
    let message = "this code has generated methods or calls that only its client can run";
    if needs.is_empty() { Ok(()) } else { Err(Reason::NeedsClient.because(message)) }
}

/// The reply's code as one text, which is what the command line prints.
pub fn listing(response: v1::CompileResponse) -> Result<String, Error> {
    refuse_needs(&response.needs)?;
    let instances = || response.instances.iter().map(|instance| instance.text.as_str()).collect::<Vec<_>>().join("\n");
    Ok(response.sil.map_or_else(instances, |sil| sil.text))
}
