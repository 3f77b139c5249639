// `node agent.mjs PROGRAM [ARGUMENT...]`: starts it 400 times in turn, and reads its output.
import { execFile } from "node:child_process";
import { promisify } from "node:util";

const [program, ...words] = process.argv.slice(2);
for (let started = 0; started < 400; started++) await promisify(execFile)(program, words);
