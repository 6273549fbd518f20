//! The dashboard and its API.
//!
//! Pages only read. Every button calls a route of the API, which calls the service. An open page is
//! told when something has changed, and fetches itself again. Like every front end the server only
//! reads the store and the logs, so no browser can hold a job up.

mod api;
mod assets;
mod call;
mod diff;
mod guard;
mod live;
mod pages;
mod plans;
mod status_cache;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::{Router, middleware};
use withy_jobs::{Caller, Error, Result, Service};
use withy_trees::IoContext;

use crate::term;
use guard::Guard;
use plans::Plans;
use status_cache::StatusCache;

const RECOVERY_INTERVAL: Duration = Duration::from_secs(2);
/// At shutdown, the time for the last responses to be sent, and then for cancelled calls to clean up.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

/// A server that is bound to its port.
#[derive(Debug)]
pub(crate) struct Server {
    listener: TcpListener,
    guard: Arc<Guard>,
    caller: Caller,
}

/// The state that all requests share.
#[derive(Debug)]
struct App {
    /// Cancelling it ends the server.
    caller: Caller,
    /// The repository that the server was started in.
    repository: Option<PathBuf>,
    status_cache: StatusCache,
    plans: Plans,
}

impl Server {
    /// Listens on `port` of the loopback address, or with 0 on a free one.
    pub(crate) fn bind(caller: Caller, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .cannot(format_args!("listen on port {port}"))
            .map_err(|error| error.hint("leave `--port` out to get a free one"))?;
        let port = listener.local_addr().cannot("find the port")?.port();
        Ok(Self { listener, guard: Arc::new(Guard::new(port)?), caller })
    }

    pub(crate) fn address(&self) -> String {
        self.guard.address()
    }

    /// Returns an address that works once, since other users can read a browser's command line.
    pub(crate) fn one_time_address(&self) -> Result<String> {
        self.guard.one_time_address()
    }

    /// Serves until the caller is cancelled, by a signal or by a request.
    pub(crate) fn serve(self) -> Result<()> {
        let status_cache = StatusCache::start(self.caller.clone());
        let service = Service::open(self.caller.clone())?;
        let repository = service.current_repository_root();
        let app = Arc::new(App {
            caller: self.caller,
            repository,
            status_cache,
            plans: Plans::default(),
        });
        let router = api::routes()
            .into_iter()
            .chain(pages::routes())
            .fold(Router::new(), |router, route| route.mount(router))
            .merge(live::router())
            .merge(assets::router())
            .fallback(call::not_found)
            .method_not_allowed_fallback(call::wrong_method)
            .with_state(Arc::clone(&app))
            .layer(middleware::from_fn_with_state(self.guard, guard::admit));

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.cannot("start the server")?;
        let served = runtime.block_on(async {
            self.listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let listener =
                axum::serve::ListenerExt::tap_io(listener, |stream| _ = stream.set_nodelay(true));
            let (quit, has_quit) = tokio::sync::oneshot::channel();
            let server =
                axum::serve(listener, router).with_graceful_shutdown(async { _ = has_quit.await });
            let server = tokio::spawn(server.into_future());
            tokio::task::spawn_blocking(move || app.recover_periodically()).await?;
            let _ = quit.send(());
            let _ = tokio::time::timeout(RESPONSE_TIMEOUT, server).await;
            std::io::Result::Ok(())
        });
        runtime.shutdown_timeout(CLEANUP_TIMEOUT);
        served.cannot("serve the dashboard")
    }
}

impl App {
    fn has_quit(&self) -> bool {
        self.caller.cancel.check().is_err()
    }

    /// Until the server ends, periodically does what each command does once: recovers what killed
    /// processes left, and starts the chores that are due.
    fn recover_periodically(&self) {
        let mut reported = Vec::new();
        while !self.has_quit() {
            let errors = Service::open(self.caller.clone()).and_then(|service| {
                service.start_due_chores();
                service.recover()
            });
            let errors = errors.unwrap_or_else(|error| vec![error]);
            let errors: Vec<_> = errors.iter().map(term::with_hint).collect();
            errors.iter().filter(|error| !reported.contains(*error)).for_each(term::warn);
            reported = errors;
            let _ =
                self.caller.cancel.within(RECOVERY_INTERVAL).poll(|| Ok::<Option<()>, Error>(None));
        }
    }
}
