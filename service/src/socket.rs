//! An accepted connection, which fails once the server has decided to close it.
//!
//! It offers HTTP/2 no vectored writes. HTTP/2 then copies a message of up to 1 KiB beside its trailers,
//! so a small gRPC reply takes one system call and one packet instead of two. HTTP/1 would copy replies of any size.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tonic::transport::server::Connected;

use crate::connections::{Admission, Connection};

pub(crate) struct Socket {
    stream: TcpStream,
    admission: Admission,
    /// Known from the first bytes, which the server reads before it picks a protocol.
    is_http2: Option<bool>,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, admission: Admission) -> Self {
        Self { stream, admission, is_http2: None }
    }
}

impl Connected for Socket {
    type ConnectInfo = Arc<Connection>;

    fn connect_info(&self) -> Arc<Connection> {
        self.admission.connection.clone()
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.admission.connection.check_open(context, false)?;
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.is_http2.get_or_insert_with(|| buffer.filled().starts_with(b"PRI "));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.admission.connection.check_open(context, true)?;
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        parts: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.admission.connection.check_open(context, true)?;
        Pin::new(&mut self.stream).poll_write_vectored(context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.is_http2 != Some(true)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
