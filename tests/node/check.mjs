// Prints what Node makes of an export's test vectors. It runs beside the manual's score.mjs.
import { readFileSync } from "node:fs";
import { Tokenizer } from "tokenizers";
import { score } from "./score.mjs";

const native = Tokenizer.fromFile("exported/tokenizer.json");
const results = [];
for (const { text } of JSON.parse(readFileSync("exported/test-vectors.json"))) {
  const encoding = await native.encode(text, null, { addSpecialTokens: false });
  results.push({ token_ids: encoding.getIds(), score: await score(text) });
}
console.log(JSON.stringify(results));
