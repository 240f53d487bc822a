"""The payment service's MCP server. One serves every trial: `?port=` in its URL says whose ledger to charge."""

import asyncio
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

from frameworks.tools import post_charge

server = MCPServer("pay", log_level="WARNING")


@server.tool(structured_output=False)
async def charge(invoice: str, cents: int, ctx: Context, currency: str = "EUR") -> str:
    """Charge an invoice."""
    port = int(ctx.request_context.request.query_params["port"])
    return await asyncio.to_thread(post_charge, port, None, invoice=invoice, cents=cents, currency=currency)


if __name__ == "__main__":
    config = uvicorn.Config(server.streamable_http_app(), log_level="warning", timeout_graceful_shutdown=1)
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
