//! Gives the Kafka user `terrace` rights. The client library has no call for it, so the request is spelled out.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::{Site, server_port};

/// Numbered as in Kafka's protocol.
#[derive(Clone, Copy, Debug)]
pub enum Resource {
    Topic = 2,
    Group = 3,
    TransactionalId = 5,
}

#[derive(Clone, Copy, Debug)]
pub enum Right {
    Read = 3,
    Write = 4,
    Create = 5,
    DescribeConfigs = 10,
}

impl Site {
    /// The broker applies it a moment later, and in order.
    pub fn allow(&self, right: Right, resource: Resource, prefix: &str) {
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let (prefixed, allow) = (4, 3);
        // CreateAcls (30) in version 1, request 0, with one entry.
        let request = [
            &[0, 30, 0, 1, 0, 0, 0, 0][..],
            &text("test"),
            &[0, 0, 0, 1, resource as u8],
            &text(prefix),
            &[prefixed],
            &text("User:terrace"),
            &text("*"),
            &[right as u8, allow],
        ]
        .concat();
        let mut broker = TcpStream::connect(("127.0.0.1", server_port("kafka/port"))).unwrap();
        broker.write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat()).unwrap();
        // Length, request, throttle and count come before the error code.
        let mut answer = [0; 18];
        broker.read_exact(&mut answer).unwrap();
        assert_eq!(answer[16..], [0, 0]);
    }
}
