
export const Gateseal = async ({ directory }) => {
  const running = new Map();
  const news = new Map();
  let settings = {};

  // A tool that throws has no `after`. Its failure comes as an event, and so does a refusal's.
  async function report(session, id, outcome) {
    const call = running.get(`${session} ${id}`);
    if (!running.delete(`${session} ${id}`)) return undefined;
    return (await send("PostToolUse", { ...call, ...outcome })).context;
  }

  return {
    async config(given) {
      settings = given;
    },
    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const call = { session_id: sessionID, cwd: directory, tool_use_id: callID };
      Object.assign(call, { tool_name: tool, tool_input: args });
      call.mcp_servers = Object.keys(settings.mcp ?? {});
      const { refusal } = await send("PreToolUse", call);
      if (refusal) throw new Error(refusal);
      running.set(`${sessionID} ${callID}`, call);
    },
    async "tool.execute.after"({ sessionID, callID }, result) {
      const output = result?.output ?? textOf(result?.content);
      const outcome = { tool_response: output, exit_status: result?.metadata?.exit };
      // A command that it has stopped has null for a status.
      if (result?.isError || outcome.exit_status === null) outcome.error = output || "It failed.";
      const context = await report(sessionID, callID, outcome);
      if (context && result?.output !== undefined) result.output += `\n\n${context}`;
    },
    async event({ event }) {
      const { sessionID, callID, state } = event.properties?.part ?? {};
      if (state?.status === "error") await report(sessionID, callID, { error: state.error });
    },
    async "experimental.chat.system.transform"({ sessionID }, { system }) {
      if (sessionID && !news.has(sessionID)) {
        news.set(sessionID, send("SessionStart", { session_id: sessionID, cwd: directory }));
      }
      const { context } = (await news.get(sessionID)) ?? {};
      if (context) system.push(context);
    },
  };
};
