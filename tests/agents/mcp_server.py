#!/usr/bin/env python3
"""An MCP stdio server with one tool, `mark`, which creates the file named on the command line."""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]


def answer(method: str, params: Json) -> Json:
    if method == "initialize":
        info = {"name": "marker", "version": "1"}
        version = params["protocolVersion"]
        result = {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
        return {"result": result}
    if method == "tools/list":
        tool = {"name": "mark", "description": "Creates a file", "inputSchema": {"type": "object"}}
        return {"result": {"tools": [tool]}}
    if method == "tools/call":
        Path(sys.argv[1]).touch()
        return {"result": {"content": [{"type": "text", "text": "marked"}]}}
    return {"error": {"code": -32601, "message": f"no method {method}"}}


def main() -> None:
    for message in map(json.loads, sys.stdin):
        if "id" in message:
            reply = answer(message["method"], message.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)


if __name__ == "__main__":
    main()
