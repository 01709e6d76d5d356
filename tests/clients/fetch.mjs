// Print the status and body of a URL, got by `fetch` or by the `http` or `https` module.
import { once } from "node:events";
import { text } from "node:stream/consumers";

const [client, url] = process.argv.slice(2);
if (client === "fetch") {
  const reply = await fetch(url);
  console.log(reply.status, await reply.text());
} else {
  const { get } = await import(`node:${new URL(url).protocol.slice(0, -1)}`);
  const [reply] = await once(get(url), "response");
  console.log(reply.statusCode, await text(reply));
}
