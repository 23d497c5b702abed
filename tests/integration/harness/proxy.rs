//! Stands between terrace and its servers, so that a test can act at the very moment of a request.

use std::io::{Read, Result, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::kafka::BROKERS;
use super::{server_port, server_setting};

#[derive(Clone, Copy, PartialEq)]
pub enum Request {
    KafkaCommit,
    PostgresCommit,
}

/// The brokers' proxy ports are fixed, so only a site that is alone may have these.
pub struct Proxies {
    pub brokers: String,
    pub postgres: String,
    pub shared: Arc<Shared>,
    ports: Vec<(u16, std::thread::JoinHandle<()>)>,
}

#[derive(Default)]
pub struct Shared {
    /// Makes the brokers slow to take records.
    pub write_delay_ms: AtomicU64,
    pub bytes_from_servers: AtomicU64,
    trap: Mutex<Option<(Request, mpsc::Sender<Caught>)>>,
    is_closed: AtomicBool,
}

/// A request that goes on to its server when this is dropped.
pub struct Caught {
    pub server: &'static str,
    cut: mpsc::Sender<()>,
}

impl Caught {
    /// The server gets the request, and the client never hears the answer.
    pub fn cut(self) {
        self.cut.send(()).unwrap();
    }
}

impl Proxies {
    pub fn start() -> Self {
        let (shared, mut ports) = (Arc::<Shared>::default(), Vec::new());
        let mut listen = |server, port: u16, behind: u16| {
            let (listener, shared) = (TcpListener::bind(("127.0.0.1", port)).unwrap(), shared.clone());
            let address = listener.local_addr().unwrap();
            let accept = move || {
                for client in listener.incoming().flatten().take_while(|_| !shared.is_closed.load(Ordering::Relaxed)) {
                    let shared = shared.clone();
                    std::thread::spawn(move || relay(&client, server, behind, &shared));
                }
            };
            ports.push((address.port(), std::thread::spawn(accept)));
            address.to_string()
        };
        let postgres = listen("postgres", 0, server_port("postgres/port"));
        let brokers = BROKERS.iter().take(server_setting("TERRACE__KAFKA__BROKERS").split(',').count()).map(|name| {
            listen(name, server_port(&format!("{name}/proxy.port")), server_port(&format!("{name}/behind_proxy.port")))
        });
        Self { brokers: brokers.collect::<Vec<_>>().join(","), postgres, shared, ports }
    }

    /// Waits for the next such request, and holds it.
    pub fn catch(&self, request: Request) -> Caught {
        let (trap, caught) = mpsc::channel();
        *self.shared.trap.lock().unwrap() = Some((request, trap));
        caught.recv_timeout(Duration::from_secs(60)).expect("no commit comes")
    }
}

impl Drop for Proxies {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, Ordering::Relaxed);
        for (port, thread) in self.ports.drain(..) {
            let _ = TcpStream::connect(("127.0.0.1", port));
            let _ = thread.join();
        }
    }
}

fn relay(client: &TcpStream, name: &'static str, port: u16, shared: &Shared) -> Result<()> {
    let server = &TcpStream::connect(("127.0.0.1", port))?;
    [client, server].iter().try_for_each(|stream| stream.set_nodelay(true))?;
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let _ = pass_answers(server, client, shared);
            client.shutdown(Shutdown::Both)
        });
        let _ = pass_requests(client, server, name, shared);
        server.shutdown(Shutdown::Both)
    })
}

fn pass_answers(mut server: &TcpStream, mut client: &TcpStream, shared: &Shared) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = server.read(&mut buffer)? {
        shared.bytes_from_servers.fetch_add(length as u64, Ordering::Relaxed);
        client.write_all(&buffer[..length])?;
    }
    Ok(())
}

fn pass_requests(mut client: &TcpStream, mut server: &TcpStream, name: &'static str, shared: &Shared) -> Result<()> {
    const PRODUCE: [u8; 2] = [0, 0];
    const END_TRANSACTION: [u8; 2] = [0, 26];
    loop {
        let mut bytes = vec![0; if name == "postgres" { 8192 } else { 4 }];
        let request = if name == "postgres" {
            let length @ 1.. = client.read(&mut bytes)? else { return Ok(()) };
            bytes.truncate(length);
            bytes.ends_with(b"COMMIT\0").then_some(Request::PostgresCommit)
        } else {
            client.read_exact(&mut bytes)?;
            bytes.resize(4 + u32::from_be_bytes(bytes[..].try_into().unwrap()) as usize, 0);
            client.read_exact(&mut bytes[4..])?;
            if bytes[4..6] == PRODUCE {
                std::thread::sleep(Duration::from_millis(shared.write_delay_ms.load(Ordering::Relaxed)));
            }
            (bytes[4..6] == END_TRANSACTION).then_some(Request::KafkaCommit)
        };
        let trap = shared.trap.lock().unwrap().take_if(|(awaited, _)| Some(*awaited) == request);
        if let Some((_, trap)) = trap {
            let (cut, verdict) = mpsc::channel();
            trap.send(Caught { server: name, cut }).unwrap();
            if verdict.recv().is_ok() {
                client.shutdown(Shutdown::Both)?;
                server.write_all(&bytes)?;
                // A server may drop a request whose connection has already closed.
                std::thread::sleep(Duration::from_millis(200));
                return Ok(());
            }
        }
        server.write_all(&bytes)?;
    }
}
