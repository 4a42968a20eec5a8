"""The MCP gate: a proxy between one client and one server.

A client comes by `stdio` or by the HTTP `endpoint`, and `messages` reads what it sends. The `relay`
takes each call past the gate, through `calls`, and on to a `child` process or a `remote` server.
The `router` brings back what the server says. `transport` is what these know of each other.

A remote server may be one of the `accounts` to which a person has signed in, by `oauth`. For an
`isolated` run, the proxy of such a server stays outside the sandbox.

Apart from that path, `host_config` edits hosts' settings, and `verifier` is a server of its own.
"""
