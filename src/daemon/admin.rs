//! Answers health checks over HTTP.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::net::TcpListener;

use super::control::{Control, Health};

pub async fn serve(listener: TcpListener, controls: Vec<Arc<Control>>) {
    let check = |is_good: fn(&Health) -> bool| {
        let controls = controls.clone();
        get(move || std::future::ready(answer(&controls, is_good)))
    };
    let routes = Router::new()
        .route("/healthz", check(|health| !matches!(health, Health::Stopped(_))))
        .route("/readyz", check(|health| *health == Health::Running));
    if let Err(error) = axum::serve(listener, routes).await {
        tracing::error!(%error, "the admin port has closed");
    }
}

fn answer(controls: &[Arc<Control>], is_good: fn(&Health) -> bool) -> (StatusCode, String) {
    let (mut status, mut text) = (StatusCode::OK, String::new());
    for control in controls {
        let health = control.health();
        if !is_good(&health) {
            status = StatusCode::SERVICE_UNAVAILABLE;
        }
        let said = match health {
            Health::Starting => "starting".into(),
            Health::Running => "running".into(),
            Health::Waiting(cause) => format!("waiting: {cause}"),
            Health::Stopped(cause) => format!("stopped: {cause}"),
        };
        text += &format!("{}: {said}\n", control.pipeline);
    }
    (status, text)
}
