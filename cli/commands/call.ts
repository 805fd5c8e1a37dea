import { text } from 'node:stream/consumers';
import { invalid, Refusal } from '../../contract/errors';
import { connect } from '../client/connection';

/** Prints any tool's reply, an error reply too. `-` reads the arguments from standard input, which keeps secrets off the command line. */
export async function runCall(tool: string, json: string, options: { admin?: boolean }): Promise<void> {
  const print = (reply: object): void => console.log(JSON.stringify(reply, null, 2));
  try {
    const input = parseArguments(json === '-' ? await text(process.stdin) : json);
    print(await connect(options).send(tool, input));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    print({ error });
    process.exitCode = 1;
  }
}

function parseArguments(json: string): object {
  try {
    const parsed: unknown = JSON.parse(json.trim() || '{}');
    if (parsed && typeof parsed === 'object' && !Array.isArray(parsed)) return parsed;
  } catch {
    // The parser's own message quotes the input, which may hold a secret.
  }
  throw invalid('arguments', `give one JSON object in single quotes, such as '{"gpu": "h100"}'.`);
}
