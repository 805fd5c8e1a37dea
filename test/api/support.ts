import type { World } from '../support/world';

const bearer = (key?: string) => (key ? { authorization: `Bearer ${key}` } : {});

/** As curl would: no initialize, and none of the headers that MCP asks for. */
export async function rpc(url: string, key: string | undefined, message: unknown, init: RequestInit = {}) {
  const response = await fetch(`${url}/mcp`, {
    method: 'POST',
    body: typeof message === 'string' ? message : JSON.stringify(message),
    ...init,
    headers: { ...bearer(key), ...init.headers },
  });
  return { status: response.status, body: JSON.parse((await response.text()) || 'null') };
}

export const toolCall = (name: string, input: unknown, id = 1) => ({
  jsonrpc: '2.0',
  id,
  method: 'tools/call',
  params: { name, arguments: input },
});

/** Each gives the reply, or `{error}`. */
export const surfaces = {
  async HTTP(url: string, key: string | undefined, tool: string, input: unknown, signal?: AbortSignal) {
    const request = { method: 'POST', headers: bearer(key), body: JSON.stringify(input), signal };
    return JSON.parse(await (await fetch(`${url}/v1/tools/${tool}`, request)).text());
  },
  async MCP(url: string, key: string | undefined, tool: string, input: unknown, signal?: AbortSignal) {
    const { status, body } = await rpc(url, key, toolCall(tool, input), { signal });
    if (status !== 200) return body;
    expect(!!body.result.isError).toBe(!!body.result.structuredContent.error?.code);
    return body.result.structuredContent;
  },
};

/** The samples of /metrics, by name with labels. */
export async function metrics({ url, adminKey }: Pick<World, 'url' | 'adminKey'>): Promise<Record<string, number>> {
  const text = await (await fetch(`${url}/metrics`, { headers: bearer(adminKey) })).text();
  return Object.fromEntries([...text.matchAll(/^(\w.*) (\S+)$/gm)].map(([, name, value]) => [name, Number(value)]));
}

export async function readyz(url: string) {
  const response = await fetch(`${url}/readyz`);
  return { status: response.status, ...JSON.parse(await response.text()) };
}
