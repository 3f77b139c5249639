import { execFile } from "node:child_process";

// The hook's reply to one event. It rejects if the hook is missing, fails or is killed.
function call([program, ...words], event) {
  return new Promise((resolve, reject) => {
    const hook = execFile(program, words, { cwd: "/", maxBuffer: Infinity }, (error, reply) =>
      error ? reject(error) : resolve(reply),
    );
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(event));
  }).then((reply) => JSON.parse(reply || "{}"));
}

// The tool's arguments as they are to be. Throwing denies the call.
async function before(event) {
  const hasCommand = event.toolArgs?.command !== undefined;
  const isChecked = HOOK.beforeTools.includes(event.toolName) || (HOOK.checksCommands && hasCommand);
  if (!HOOK.before || !isChecked) return event.toolArgs;
  const reply = await call(HOOK.before, event).catch((error) => {
    throw new Error(`execgate: blocked: the hook could not run: ${error.message}`);
  });
  if (reply.permissionDecision) throw new Error(reply.permissionDecisionReason);
  return reply.modifiedArgs ?? event.toolArgs;
}

// The result with its secrets masked, and with any text for the model. Throwing withholds it.
async function after(event, toolResult) {
  const reply = await call(HOOK.after, { ...event, toolResult }).catch((error) => {
    throw new Error(`execgate: the tool ran, but its result is withheld: ${error.message}`);
  });
  return { result: reply.modifiedResult ?? toolResult, text: reply.additionalContext };
}

const withText = (content = [], text) =>
  typeof content === "string" ? `${content}\n${text}` : [...content, { type: "text", text }];

const eventIn =
  (cwd) =>
  ({ tool, sessionID }, toolArgs) => ({ toolName: tool, sessionId: sessionID, cwd, toolArgs });

// For opencode 1.
export const Execgate = async ({ directory, client }) => {
  const event = eventIn(directory);
  // opencode also sends messages to itself, and to subagents, whose sessions have a parent.
  const markPrompt = async (input, { parts }) => {
    if (parts.every((part) => part.synthetic)) return;
    const session = await client.session.get({ path: { id: input.sessionID } });
    if (!session.data?.parentID) await call(HOOK.prompt, event(input));
  };
  return {
    "chat.message": (input, message) => markPrompt(input, message).catch(() => {}),
    "tool.execute.before": async (input, { args }) => {
      Object.assign(args ?? {}, await before(event(input, args)));
    },
    "tool.execute.after": async (input, given) => {
      if (!given) return;
      const { result, text } = await after(event(input, input.args), given);
      Object.assign(given, result);
      // An MCP tool's result has `content`.
      const key = "output" in given ? "output" : "content";
      if (text) given[key] = withText(given[key], text);
    },
  };
};

// For opencode 2.
async function setup({ location, session, tool }) {
  const event = eventIn(location.directory);
  await tool.hook("execute.before", async (use) => {
    use.input = await before(event(use, use.input));
  });
  await tool.hook("execute.after", async (use) => {
    const hasFailed = use.status !== "completed";
    const given = hasFailed ? { content: use.error.message } : use.result;
    let { result, text } = await after(event(use, use.input), given).catch((error) => ({
      result: { content: error.message },
    }));
    // Without `content`, the model is shown `output`.
    const shown = result.content?.length ? result.content : JSON.stringify(result.output);
    if (text) result = { ...result, content: withText(shown, text) };
    if (hasFailed) use.error.message = result.content;
    else use.result = result;
  });
  const markPrompt = async (prompt) => {
    const { parentID } = await session.get({ sessionID: prompt.sessionID });
    if (!parentID) await call(HOOK.prompt, event(prompt));
  };
  await session.hook("prompt", (prompt) => markPrompt(prompt).catch(() => {}));
}

export default { id: HOOK.id, server: Execgate, setup };
