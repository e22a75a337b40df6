// node client.mjs WORKSPACE AGENT...: allows what the first prompt asks for, and cancels the second.
import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import { client, methods, ndJsonStream, PROTOCOL_VERSION } from "@agentclientprotocol/sdk";

const [cwd, program, ...words] = process.argv.slice(2);
const agent = spawn(program, words, { stdio: ["pipe", "pipe", "inherit"] });
const seen = { asked: [], stops: [], verified: false };
let cancel;

await client({ name: "test" })
  .onRequest(methods.client.session.requestPermission, ({ params }) => {
    seen.asked.push(params.toolCall.title);
    const { optionId } = params.options.find((option) => option.kind === "allow_once");
    return { outcome: { outcome: "selected", optionId } };
  })
  .onNotification(methods.client.session.update, ({ params: { update } }) => {
    const text = update.sessionUpdate === "agent_message_chunk" ? update.content.text : "";
    seen.verified ||= text.includes("✓ VERIFIED");
    if (text === "Thinking") cancel();
  })
  .connectWith(ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout)), async (peer) => {
    await peer.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION, clientCapabilities: {} });
    const { sessionId } = await peer.request(methods.agent.session.new, { cwd, mcpServers: [] });
    cancel = () => peer.notify(methods.agent.session.cancel, { sessionId });
    for (const text of ["Mend add()", "Now take your time"]) {
      const response = await peer.request(methods.agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
      seen.stops.push(response.stopReason);
    }
  });
agent.stdin.end();
console.log(JSON.stringify(seen));
