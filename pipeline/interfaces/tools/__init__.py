"""The tools that an agent may call, from an MCP client or an extension."""
