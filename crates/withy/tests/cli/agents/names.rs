//! The lists of agents that are written by hand.

use serde_json::json;
use withy_agents::Agent;

use crate::world::{McpClient, World};

#[test]
fn the_help_and_the_tools_name_every_built_in_agent() {
    let world = World::new();
    let names = Vec::from_iter(Agent::built_in().map(Agent::name)).join(", ");
    world.withy("run --help").ok().says(&names);
    let tools = McpClient::new(&world).request("tools/list", json!({}));
    assert!(tools.to_string().contains(&names), "no tool lists {names}");
}
