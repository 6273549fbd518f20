//! The command line, the MCP server and the dashboard's API.

mod api;
mod api_expect;
mod api_guards;
mod bad_input;
mod debug_log;
mod examples;
mod hints;
mod limits;
mod man_pages;
mod mcp;
mod same_results;
mod shells;
