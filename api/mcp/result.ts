import type { Reply } from '../dispatch/tool';

type Block = { type: 'text'; text: string } | { type: 'image'; data: string; mimeType: string };

/** For each field that can repeat its neighbours: whether it does. */
const REPEATS: Record<string, (value: unknown, fields: Reply) => boolean> = {
  id: (id, { job_id }) => id === job_id,
  label: (label, { job_id }) => label === job_id,
  name: (name, { command }) => name === command,
  experiment_dir: (folder, { workdir }) => folder === workdir,
  active_experiment_ids: (ids, { experiment_id }) => JSON.stringify(ids) === JSON.stringify([experiment_id]),
  host_public_key: (key, { known_hosts }) => String(known_hosts).endsWith(String(key)),
  upload_url: (url, { run }) => String(run).includes(String(url)),
};

/** These hold the caller's own names and values, which are passed on as they are. */
const CALLERS_OWN = ['arguments', 'evidence', 'params', 'metrics'];

/** A model reads the text and pays for each word of it. Programs read `structuredContent`, which has every field. */
export function toToolResult(reply: Reply): { content: Block[]; structuredContent: Reply } {
  const { base64, ...body } = reply;
  const content: Block[] = [{ type: 'text', text: JSON.stringify(withoutRepeats(body)) }];
  if (typeof base64 === 'string') content.push({ type: 'image', data: base64, mimeType: String(body.media_type) });
  return { content, structuredContent: body };
}

/** Also without nulls. */
function withoutRepeats(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutRepeats);
  if (value === null || typeof value !== 'object') return value;
  const isNews = ([name, part]: [string, unknown]): boolean =>
    part !== null && !(Object.hasOwn(REPEATS, name) && REPEATS[name]?.(part, value as Reply));
  const fields = Object.entries(value).filter(isNews);
  return Object.fromEntries(
    fields.map(([name, part]) => [name, CALLERS_OWN.includes(name) ? part : withoutRepeats(part)]),
  );
}
