// Node's own clients take no notice of the proxy variables. Loaded by NODE_OPTIONS, this leads each
// connection to another host through the proxy. It is a convenience: without it they reach nothing.
"use strict";
const net = require("net");

const OWN = /^(localhost|127\.0\.0\.1|::1|0\.0\.0\.0|::)$/i;
const PROXY = { host: "127.0.0.1", port: 61080 };
const connect = net.Socket.prototype.connect;

net.Socket.prototype.connect = function (...given) {
  const [options, then] = Array.isArray(given[0]) ? given[0] : net._normalizeArgs(given);
  if (options.path || !options.host || OWN.test(options.host)) return connect.apply(this, given);

  const place = `${net.isIPv6(options.host) ? `[${options.host}]` : options.host}:${options.port}`;
  // TLS starts as soon as a socket connects, so it is given one on which the tunnel is not seen.
  const relay = net.createServer({ allowHalfOpen: true }, (near) => {
    relay.close();
    const http = require("http");
    const request = http.request({ ...PROXY, agent: false, method: "CONNECT", path: place });
    const fail = (error) => (this.destroy(error), near.destroy());
    request.on("error", fail).on("connect", (reply, far, start) => {
      if (reply.statusCode !== 200) return far.destroy(), fail(new Error(reply.statusMessage));
      near.write(start);
      far.allowHalfOpen = true;
      near.pipe(far).pipe(near);
      far.unref().on("error", fail);
      this.once("close", () => (near.resume(), far.end()));
    });
    near.unref().on("error", () => request.destroy());
    request.end();
  });
  relay.listen({ port: 0, exclusive: true }).unref();
  this.once("close", () => relay.close());
  return connect.call(this, { host: "127.0.0.1", port: relay.address().port }, then);
};
