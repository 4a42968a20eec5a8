"""The proxy in this process, with a real gate, between a client and a server that a test plays."""

import json

from gateseal.gate import open_gate
from gateseal.mcp.calls import Calls
from gateseal.mcp.framing import on_one_line
from gateseal.mcp.relay import Relay
from gateseal.mcp.stdio import take_line
from gateseal.store.rows import Selection
from support.mcp_server import TOOLS


def as_line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


class Wired:
    """Its server says nothing by itself, except that it answers the proxy's own `tools/list`."""

    def __init__(self, keeper=None, listing=None):
        self.keeper = keeper or open_gate(None, create=True)
        self.forwarded, self.deliveries = [], []
        self._listing = listing or {"result": {"tools": TOOLS}}
        self._start = self.keeper.home.store.size()
        self._calls = Calls(self.keeper, "t", patience=0)
        self.relay = Relay(self._calls, lambda router: _Server(self), self.deliveries.append)

    def client_says(self, message):
        take_line(self.relay, as_line(message), self.deliveries.append, lambda: None)

    def server_says(self, message, about=None):
        self.relay.router.from_server(as_line(message), about)

    def heard(self):
        return [json.loads(each.data) for each in self.deliveries if each.data]

    def close(self):
        """Returns each decision and outcome that was sealed."""
        self.relay.close()
        self._calls.close()
        records = self.keeper.home.store.records(Selection(start=self._start))
        data = [record.read_body().data for record in records]
        return list(filter(None, (each.get("decision") or each.get("outcome") for each in data)))


class _Server:
    def __init__(self, wired):
        self._wired = wired

    def send(self, payload):
        self._wired.forwarded.append(on_one_line(payload.data))
        if (asked := self._wired.relay.open.of(payload.messages[0])) and asked.is_own:
            listing = self._wired._listing
            page = listing(asked.request.params.get("cursor")) if callable(listing) else listing
            self._wired.server_says({**page, "id": asked.id})

    def cancel(self, request, notice, *, stateless):
        self.send(notice)

    def close(self):
        pass
