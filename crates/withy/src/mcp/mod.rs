//! The MCP server. Each call opens its own service in a thread, so the server is stateless and a new
//! server sees every job.

mod approvals;
mod client;
mod control;
mod hints;
mod land;
mod launch;
mod page;
mod tool;
mod trees;

use std::time::Instant;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::mpsc;
use withy_jobs::{Caller, Code, Error, Result, Service};
use withy_os::Cancel;
use withy_trees::IoContext;

use crate::json::Refusal;
use client::Client;
use tool::{Call, MAX_RESULT_BYTES, ToolEntry, truncate_to_fit};

const INSTRUCTIONS: &str = "\
Withy runs other coding agents for you, each in its own git worktree. `ask` starts one and waits \
for its answer; `spawn` returns at once. A job that is `waiting` needs you to `answer_approval` \
or `answer_question`, and then to `wait` again. Review its work with `diff`, and bring it into the \
checkout with `apply`.";

struct Server {
    caller: Caller,
    tools: Vec<ToolEntry>,
}

/// Cancels a call when its future completes or is dropped.
struct CancelOnDrop(Cancel);

/// Serves until the input closes.
pub(crate) fn serve(caller: Caller) -> Result<()> {
    let server = Server { caller, tools: tools() };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .cannot("start the server")?;
    let failed = |error: &dyn std::fmt::Display| {
        Error::failed(Code::Mcp, format!("the MCP connection failed: {error}"))
    };
    let served = runtime.block_on(async {
        let running = match server.serve(rmcp::transport::stdio()).await {
            // A client may disconnect after asking which versions the server supports.
            Err(ServerInitializeError::ConnectionClosed(_)) => return Ok(()),
            running => running.map_err(|error| failed(&error))?,
        };
        running.waiting().await.map(drop).map_err(|error| failed(&error))
    });
    // Cancelled calls get time to clean up, but a blocked read of the input never returns.
    runtime.shutdown_timeout(std::time::Duration::from_secs(2));
    served
}

fn tools() -> Vec<ToolEntry> {
    let groups =
        [launch::tools(), control::tools(), approvals::tools(), trees::tools(), land::tools()];
    groups.into_iter().flatten().collect()
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("withy", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(
            self.tools.iter().map(|offer| offer.tool.clone()).collect(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None);
        let run = self
            .tools
            .iter()
            .find(|offer| offer.tool.name == request.name)
            .ok_or_else(unknown)?
            .run;
        let cancel = CancelOnDrop(Cancel::default());
        let caller = Caller { cancel: cancel.0.clone(), ..self.caller.clone() };
        let name = context.client_info().map(|client| client.name).unwrap_or_default();
        let (client, received_at) = (Client::named(&name), Instant::now());
        let span = tracing::debug_span!("mcp", tool = %request.name);
        let (progress, mut steps) = mpsc::channel(16);
        let mut work = tokio::task::spawn_blocking(move || {
            let _entered = span.entered();
            let service = Service::open(caller)?;
            let unrecovered = service.recover()?;
            let call = Call { service, client, received_at, progress };
            let result = run(&call, Value::Object(request.arguments.unwrap_or_default()));
            call.service.start_due_chores();
            result.map(|result| with_warnings(result, &unrecovered))
        });

        let mut count = 0.0;
        let outcome = loop {
            tokio::select! {
                outcome = &mut work => break outcome.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
                () = context.ct.cancelled() => return Err(ErrorData::internal_error("cancelled", None)),
                Some(step) = steps.recv() => if let Some(token) = context.meta.get_progress_token() {
                    count += 1.0;
                    let _ = context.peer.notify_progress(ProgressNotificationParam::new(token, count).with_message(step)).await;
                },
            }
        };
        Ok(match outcome {
            Ok(result) => CallToolResult::structured(truncate_to_fit(result, MAX_RESULT_BYTES)),
            Err(error) => {
                let refusal = tool::to_json(&Refusal::from(&error));
                CallToolResult::structured_error(truncate_to_fit(refusal, MAX_RESULT_BYTES))
            }
        }
        .into())
    }
}

/// Adds to a result what recovery could not repair, which the command line prints as warnings.
fn with_warnings(mut result: Value, errors: &[Error]) -> Value {
    if !errors.is_empty() {
        result["warnings"] =
            tool::to_json(&errors.iter().map(crate::term::with_hint).collect::<Vec<_>>());
    }
    result
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
