//! The admin port. Each request has little room and little time, so no client can cost the pipelines anything.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Json, Router};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::status::Health;
use super::{Board, metrics, page};
use crate::config::Fault;

const MAX_REQUEST_BYTES: usize = 16 << 10;
const DEADLINE: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 128;
/// At most 200 requests a second.
const PAUSE: Duration = Duration::from_millis(5);

/// Serves in the background, and returns the address that it got.
pub async fn serve(address: SocketAddr, board: Arc<Board>) -> Result<SocketAddr, Fault> {
    let taken =
        |error| Fault::new("admin.listen", format!("cannot listen on {address}: {error}")).remedy("choose a free port");
    let listener = TcpListener::bind(address).await.map_err(taken)?;
    let address = listener.local_addr().map_err(taken)?;
    let routes = Router::new()
        .route("/", get(show_page))
        .route("/status.json", get(async |State(board): Shared| Json(board.sample())))
        .route(
            "/metrics",
            get(async |State(board): Shared| ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(&board))),
        )
        .route(
            "/healthz",
            get(async |State(board): Shared| check(&board, |health| !matches!(health, Health::Stopped(_)))),
        )
        .route("/readyz", get(async |State(board): Shared| check(&board, |health| *health <= Health::Running)))
        .with_state(board);
    tokio::spawn(accept(listener, routes));
    Ok(address)
}

type Shared = State<Arc<Board>>;

async fn accept(listener: TcpListener, routes: Router) {
    let (mut connections, mut oldest_first) = (JoinSet::new(), std::collections::VecDeque::new());
    loop {
        if let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(routes.clone());
            let mut builder = http1::Builder::new();
            let answer = builder
                .keep_alive(false)
                .max_buf_size(MAX_REQUEST_BYTES)
                .serve_connection(TokioIo::new(stream), service);
            oldest_first.push_back(connections.spawn(tokio::time::timeout(DEADLINE, answer)));
        }
        while connections.try_join_next().is_some() {}
        oldest_first.retain(|connection| !connection.is_finished());
        // Slow clients make way, so that they cannot shut out a health check.
        oldest_first
            .drain(..oldest_first.len().saturating_sub(MAX_CONNECTIONS))
            .for_each(|connection| connection.abort());
        tokio::time::sleep(PAUSE).await;
    }
}

async fn show_page(State(board): Shared, RawQuery(query): RawQuery) -> impl IntoResponse {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
    ([(CONTENT_SECURITY_POLICY, policy)], Html(page::render(&board.sample(), query.as_deref() == Some("paused"))))
}

fn check(board: &Board, is_good: fn(&Health) -> bool) -> (StatusCode, String) {
    let (tasks, mut text) = (board.reports(), String::new());
    for task in &tasks {
        let shard = if task.shard == 0 { String::new() } else { format!(".{}", task.shard) };
        text += &format!("{}{shard}: {}\n", task.pipeline, task.health);
    }
    let is_good = !tasks.is_empty() && tasks.iter().all(|task| is_good(&task.health));
    (if is_good { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, text)
}
