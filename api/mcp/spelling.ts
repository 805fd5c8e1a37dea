import type { ErrorBody } from '../../contract/errors';
import { type Reply, underscored } from '../dispatch/tool';
import { tools } from '../tools';
import type { Next } from '../views/advice';

/** MCP lists the tools with underscores, because several clients refuse dots. What the service says must agree. */

const ANY_TOOL_NAME = tools.map(({ name }) => name.replace('.', '\\.')).join('|');
/** A tool's name as a word of its own, and not as part of a path or a file's name. */
const MENTION = new RegExp(`(?<![\\w./-])(?:${ANY_TOOL_NAME})(?![\\w/-]|\\.\\w)`, 'g');

/** A name stays as it is where `text` quotes something that the caller typed. */
export function respell(text: string, typedByCaller: string[] = []): string {
  return text.replace(MENTION, (name) => {
    const isQuoted = typedByCaller.some((typed) => typed.includes(name) && text.includes(typed));
    return isQuoted ? name : underscored(name);
  });
}

const respellCall = (call: Next): Next => ({ ...call, tool: underscored(call.tool) });

/** Changes only the fields that the service writes. Logs, commands and names are the user's. */
export function respellReply(reply: Reply): Reply {
  const respelled = { ...reply };
  if (typeof reply.hint === 'string') respelled.hint = respell(reply.hint);
  if (reply.next) respelled.next = respellCall(reply.next as Next);
  return respelled;
}

export function respellError(error: ErrorBody, input: Record<string, unknown>): ErrorBody {
  const namesAndValues = Object.entries(input).flat(2);
  const typedByCaller = namesAndValues.filter((part) => typeof part === 'string');
  const details = { ...error.details };
  if (details.retry) details.retry = respellCall(details.retry as Next);
  if (typeof details.nearest === 'string') details.nearest = respell(details.nearest);
  return { code: error.code, message: respell(error.message, typedByCaller), details };
}
