
export default function (pi) {
  const greeted = new Set();
  const where = (session) => ({
    session_id: session.sessionManager.getSessionId(),
    cwd: session.cwd,
  });
  const callIn = (event, session) => ({
    ...where(session),
    tool_use_id: event.toolCallId,
    tool_name: event.toolName,
    tool_input: event.input,
  });

  pi.on("tool_call", async (event, session) => {
    const { refusal } = await send("PreToolUse", callIn(event, session), session.signal);
    return refusal ? { block: true, reason: refusal } : undefined;
  });

  pi.on("tool_result", async (event, session) => {
    const output = textOf(event.content);
    const outcome = event.isError ? { error: output || "It failed." } : { tool_response: output };
    const { context } = await send("PostToolUse", { ...callIn(event, session), ...outcome });
    if (!context) return undefined;
    const content = [...event.content, { type: "text", text: context }];
    return { content, structuredContent: event.structuredContent };
  });

  pi.on("before_agent_start", async (_, session) => {
    const start = where(session);
    if (greeted.has(start.session_id)) return undefined;
    greeted.add(start.session_id);
    const { context } = await send("SessionStart", start);
    return context && { message: { customType: "gateseal", content: context, display: false } };
  });
}
