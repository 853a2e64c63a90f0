//! The media types of REST bodies, and how a message is read and written in each.

use std::io;

use axum::{
    body::Bytes,
    http::{HeaderMap, header},
};
use inferry_ir::OutputError;
use inferry_proto::v1;
use inferry_worker::{Error, Reason};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};

use crate::{body::SMALL_BYTES, gate::Caller};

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

    /// The same, within the request's limits. JSON can take many times the room and time of the message itself.
    pub(crate) fn encode_reply(
        self,
        message: &(impl Message + Serialize),
        delimited: bool,
        caller: &Caller,
    ) -> Result<Vec<u8>, Error> {
        if message.encoded_len() <= SMALL_BYTES {
            return Ok(self.encode(message, delimited));
        }
        tokio::task::block_in_place(|| {
            if self == Self::Protobuf {
                return Ok(self.encode(message, delimited));
            }
            let mut json = LimitedWriter { bytes: Vec::new(), caller, failure: None };
            _ = serde_json::to_writer(&mut json, message);
            json.bytes.push(b'\n');
            json.failure.map_or(Ok(json.bytes), Err)
        })
    }
}

struct LimitedWriter<'a> {
    bytes: Vec<u8>,
    caller: &'a Caller,
    failure: Option<Error>,
}

impl io::Write for LimitedWriter<'_> {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        let (before, after, limit) = (self.bytes.len(), self.bytes.len() + more.len(), self.caller.reply_bytes());
        self.failure = Some(if after > limit {
            OutputError::TooLarge { limit }.into()
        } else if before / SMALL_BYTES != after / SMALL_BYTES && self.caller.deadline < tokio::time::Instant::now() {
            self.caller.too_late()
        } else {
            return self.bytes.write(more);
        });
        Err(io::ErrorKind::Other.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
