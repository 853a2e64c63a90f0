//! Keeps web pages from driving a server that trusts whatever reaches its loopback port.
//!
//! A page from elsewhere can make a browser send a request here in two ways. Directly, and then `Origin` names the
//! page. Or by pointing its own host name at 127.0.0.1, and then `Host` has that name.

use std::net::IpAddr;

use axum::http::{header, request::Parts, uri::Authority};

pub(crate) fn objection(request: &Parts) -> Option<&'static str> {
    // HTTP/2 has the authority in the URI.
    let from_header = || Authority::try_from(request.headers.get(header::HOST)?.as_bytes()).ok();
    let Some(authority) = request.uri.authority().cloned().or_else(from_header).filter(is_loopback) else {
        return Some("the Host header must be localhost or a loopback address");
    };
    let origin = request.headers.get(header::ORIGIN)?;
    let own =
        origin.to_str().ok().and_then(|origin| origin.split_once("://")).is_some_and(|it| it.1 == authority.as_str());
    (!own).then_some("requests from other sites' pages are refused")
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
