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

// Text to add to the tool's result, if there is any.
async function after(event) {
  if (!HOOK.afterTools.includes(event.toolName)) return undefined;
  return (await call(HOOK.after, event).catch(() => ({}))).additionalContext;
}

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
    "tool.execute.after": async (input, result) => {
      const text = await after(event(input, input.args));
      if (text) result.output += `\n${text}`;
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
    const text = use.status === "completed" && (await after(event(use, use.input)));
    if (!text) return;
    const { content = [] } = use.result;
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    use.result = { ...use.result, content: [...parts, { type: "text", text }] };
  });
  const markPrompt = async (prompt) => {
    const { parentID } = await session.get({ sessionID: prompt.sessionID });
    if (!parentID) await call(HOOK.prompt, event(prompt));
  };
  await session.hook("prompt", (prompt) => markPrompt(prompt).catch(() => {}));
}

export default { id: HOOK.id, server: Execgate, setup };
