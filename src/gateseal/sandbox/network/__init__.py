"""An isolated run's own network, whose only way out is a proxy that asks the gate.

`plan` says which addresses are named and what the environment inside is. `proxy` serves the
sandbox. It reads clients with `protocols` and `pushes`, puts each connection to the gate through
`admission`, and opens it with `outbound`. `credentials` and `authority` keep secrets outside.
"""
