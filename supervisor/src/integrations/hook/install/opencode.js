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

export const Execgate = async ({ directory, client }) => {
  const event = ({ tool, sessionID }, toolArgs) => ({ toolName: tool, sessionId: sessionID, cwd: directory, toolArgs });
  // opencode also sends messages to itself, and to subagents, whose sessions have a parent.
  const markPrompt = async (input, { parts }) => {
    if (parts.every((part) => part.synthetic)) return;
    const session = await client.session.get({ path: { id: input.sessionID } });
    if (!session.data?.parentID) await call(HOOK.prompt, event(input));
  };
  return {
    "chat.message": (input, message) => markPrompt(input, message).catch(() => {}),
    // Throwing denies the call.
    "tool.execute.before": async (input, { args }) => {
      if (!HOOK.tools.includes(input.tool)) return;
      const reply = await call(HOOK.before, event(input, args)).catch((error) => {
        throw new Error(`execgate: blocked: the hook could not run: ${error.message}`);
      });
      if (reply.permissionDecision) throw new Error(reply.permissionDecisionReason);
      Object.assign(args, reply.modifiedArgs);
    },
    "tool.execute.after": async (input, result) => {
      if (!HOOK.tools.includes(input.tool)) return;
      const reply = await call(HOOK.after, event(input, input.args)).catch(() => ({}));
      if (reply.additionalContext) result.output += `\n${reply.additionalContext}`;
    },
  };
};
