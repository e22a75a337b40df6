// Drives one thread with the protocol's own client, which checks the order and shape of every event.
// Usage: node ag_ui_client.mjs URL TOKEN
import { HttpAgent } from "@ag-ui/client";

const [url, token] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization: `Bearer ${token}` } });
const forwardedProps = { quintet: { workspace: "work", require_change: true } };

agent.addMessage({ id: "1", role: "user", content: "Make add() correct." });
await agent.runAgent({ forwardedProps });
const [interrupt] = agent.pendingInterrupts;
const resume = [{ interruptId: interrupt.id, status: "resolved", payload: { allow: true } }];
const { result } = await agent.runAgent({ forwardedProps, resume });
console.log(JSON.stringify({ interrupt, result, messages: agent.messages, state: agent.state }));
