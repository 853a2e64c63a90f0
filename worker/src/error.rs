//! The one error type of the service, and its gRPC and HTTP statuses.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use inferry_ir::{Digest, Interruption, OutputError};
use inferry_proto::v1;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub reason: Reason,
    pub message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// In bytes.
const LONGEST_MESSAGE: usize = 256 << 10;

// gRPC status codes.
const CANCELLED: u8 = 1;
const INVALID_ARGUMENT: u8 = 3;
const DEADLINE_EXCEEDED: u8 = 4;
const NOT_FOUND: u8 = 5;
const ALREADY_EXISTS: u8 = 6;
const PERMISSION_DENIED: u8 = 7;
const RESOURCE_EXHAUSTED: u8 = 8;
const FAILED_PRECONDITION: u8 = 9;
const ABORTED: u8 = 10;
const UNIMPLEMENTED: u8 = 12;
const INTERNAL: u8 = 13;
const UNAVAILABLE: u8 = 14;
const UNAUTHENTICATED: u8 = 16;

macro_rules! reasons {
    ($($variant:ident = $name:literal, $grpc:ident, $http:literal;)*) => {
        /// What went wrong, for programs. docs/api.md says what each means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($variant,)* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];
            const ROWS: &[(&str, u8, u16)] = &[$(($name, $grpc, $http),)*];
        }
    };
}

reasons! {
    MalformedRequest = "MALFORMED_REQUEST", INVALID_ARGUMENT, 400;
    InvalidModule = "INVALID_MODULE", INVALID_ARGUMENT, 400;
    InvalidSignature = "INVALID_SIGNATURE", INVALID_ARGUMENT, 400;
    InvalidAnswer = "INVALID_ANSWER", INVALID_ARGUMENT, 400;
    InvalidPattern = "INVALID_PATTERN", INVALID_ARGUMENT, 400;
    FormatMismatch = "FORMAT_MISMATCH", FAILED_PRECONDITION, 400;
    Unauthenticated = "UNAUTHENTICATED", UNAUTHENTICATED, 401;
    Forbidden = "FORBIDDEN", PERMISSION_DENIED, 403;
    UnknownRoute = "UNKNOWN_ROUTE", UNIMPLEMENTED, 404;
    UnknownWorld = "UNKNOWN_WORLD", NOT_FOUND, 404;
    UnknownModule = "UNKNOWN_MODULE", NOT_FOUND, 404;
    UnknownInstance = "UNKNOWN_INSTANCE", NOT_FOUND, 404;
    UnknownCompile = "UNKNOWN_COMPILE", NOT_FOUND, 404;
    NoMethod = "NO_METHOD", NOT_FOUND, 404;
    WrongMethod = "WRONG_METHOD", UNIMPLEMENTED, 405;
    RefMoved = "REF_MOVED", ABORTED, 409;
    HintTaken = "HINT_TAKEN", ALREADY_EXISTS, 409;
    BodyTooLarge = "BODY_TOO_LARGE", RESOURCE_EXHAUSTED, 413;
    UnsupportedMediaType = "UNSUPPORTED_MEDIA_TYPE", INVALID_ARGUMENT, 415;
    NoBody = "NO_BODY", FAILED_PRECONDITION, 422;
    NeedsClient = "NEEDS_CLIENT", FAILED_PRECONDITION, 422;
    TransparentCycle = "TRANSPARENT_CYCLE", FAILED_PRECONDITION, 422;
    BadRules = "BAD_RULES", FAILED_PRECONDITION, 422;
    Quarantined = "QUARANTINED", FAILED_PRECONDITION, 422;
    LimitExceeded = "LIMIT_EXCEEDED", RESOURCE_EXHAUSTED, 422;
    QuotaExceeded = "QUOTA_EXCEEDED", RESOURCE_EXHAUSTED, 422;
    Overloaded = "OVERLOADED", RESOURCE_EXHAUSTED, 429;
    Cancelled = "CANCELLED", CANCELLED, 499;
    Internal = "INTERNAL", INTERNAL, 500;
    Database = "DATABASE", UNAVAILABLE, 503;
    NoWorker = "NO_WORKER", UNAVAILABLE, 503;
    DeadlineExceeded = "DEADLINE_EXCEEDED", DEADLINE_EXCEEDED, 504;
}

impl Reason {
    pub fn name(self) -> &'static str {
        Self::ROWS[self as usize].0
    }

    pub fn grpc_code(self) -> u8 {
        Self::ROWS[self as usize].1
    }

    pub fn http_status(self) -> u16 {
        Self::ROWS[self as usize].2
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.name() == name)
    }

    pub fn is_servers_fault(self) -> bool {
        self.http_status() >= 500
    }

    /// How long to wait before the same request is worth sending again, if it ever is.
    pub fn retry_after(self) -> Option<Duration> {
        matches!(self, Self::Overloaded | Self::Database | Self::NoWorker).then_some(Duration::from_secs(1))
    }

    pub fn because(self, message: impl ToString) -> Error {
        let mut message = message.to_string();
        if message.len() > LONGEST_MESSAGE {
            message = format!("{}\n...", &message[..message.floor_char_boundary(LONGEST_MESSAGE)]);
        }
        Error { reason: self, message }
    }
}

impl From<inferry_store::Error> for Error {
    fn from(error: inferry_store::Error) -> Self {
        Reason::Database.because(format!("the database failed: {error}"))
    }
}

impl From<OutputError> for Error {
    fn from(error: OutputError) -> Self {
        match error {
            OutputError::TooLarge { .. } => Reason::LimitExceeded.because(error),
            OutputError::Cancelled => Reason::Cancelled.because(error),
        }
    }
}

impl Error {
    pub fn panicked() -> Self {
        Reason::Internal.because("a fault in Inferry; its log has more")
    }
}

/// Turns a panic or an interruption of `work` into an error.
pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| match Interruption::of(&*payload) {
        Some(cause @ Interruption::Cancelled) => Reason::Cancelled.because(cause),
        Some(cause @ Interruption::TooMuchMemory { .. }) => Reason::LimitExceeded.because(cause),
        None => Error::panicked(),
    })?
}

impl From<tokio::task::JoinError> for Error {
    fn from(_: tokio::task::JoinError) -> Self {
        Self::panicked()
    }
}

impl From<Error> for v1::Error {
    fn from(Error { reason, message }: Error) -> Self {
        let retry_after_milliseconds = reason.retry_after().map_or(0, |time| time.as_millis() as u32);
        Self { code: reason.grpc_code().into(), message, reason: reason.name().to_owned(), retry_after_milliseconds }
    }
}

/// Reads a digest from a request. `what` names it in the error.
pub(crate) fn parse_digest(text: &str, what: &str) -> Result<Digest> {
    let malformed = |_| Reason::MalformedRequest.because(format!("{what} is 64 hexadecimal digits, not `{text:.80}`"));
    text.parse().map_err(malformed)
}
