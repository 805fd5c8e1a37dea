import { once } from 'node:events';
import { cpSync, writeFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { join } from 'node:path';
import { quoteWords } from '../../machine/shell';
import { findPythonTool } from '../../scripts/test-programs';
import { sh } from '../support/agent';
import { freePort } from '../support/ports';

const CLIENT = join(__dirname, '../../clients/python');

/** A way to the gateway that loses the reply to the first call of each of `tools`, after the call has taken effect. */
async function startLossyProxy(gatewayUrl: string, tools: string[]) {
  const toLose = new Set(tools.map((tool) => `/v1/tools/${tool}`));
  const server = createServer((incoming, outgoing) => {
    const { method, headers, url } = incoming;
    const onward = request(gatewayUrl + url, { method, headers }, (reply) => {
      if (toLose.delete(url)) outgoing.destroy();
      reply.pipe(outgoing.writeHead(reply.statusCode, reply.headers));
    });
    incoming.pipe(onward.on('error', () => outgoing.destroy()));
  });
  const port = await freePort();
  await once(server.listen(port, '127.0.0.1'), 'listening');
  return { url: `http://127.0.0.1:${port}`, toLose, stop: () => server.close().closeAllConnections() };
}

export function pythonSuite(shared) {
  async function install(source: string, into: string) {
    const offline = ['--quiet', '--no-index', '--no-build-isolation', '--no-cache-dir', '--no-compile'];
    const line = quoteWords([findPythonTool('pip'), 'install', ...offline, '--target', into, source]);
    expect(await sh(line)).toMatchObject({ code: 0 });
  }

  test('pip installs it from the folder and from a git URL, and lost replies make it do nothing twice', async () => {
    const agent = await shared.world.agent();
    const [repository, fromFolder, fromGit] = ['repository', 'a', 'b'].map((name) => join(agent.dir, name));
    cpSync(CLIENT, join(repository, 'clients/python'), { recursive: true });
    const commit = 'git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm client';
    expect(await sh(commit, { cwd: repository })).toMatchObject({ code: 0 });
    await Promise.all([
      install(CLIENT, fromFolder),
      install(`git+file://${encodeURI(repository)}#subdirectory=clients/python`, fromGit),
    ]);
    const packages = [fromFolder, fromGit].map((folder) => join(folder, 'merv_sandboxes'));
    expect(await sh(quoteWords(['diff', '-r', ...packages]))).toMatchObject({ code: 0 });

    const lost = ['sandbox.request', 'sandbox.get', 'sandbox.run', 'sandbox.release', 'task.submit'];
    const proxy = await startLossyProxy(shared.world.url, lost);
    writeFileSync(join(agent.dir, 'connection.json'), JSON.stringify({ url: proxy.url, api_key: agent.key }));
    const story = quoteWords([findPythonTool('python'), '-B', join(CLIENT, 'tests/story.py'), `${agent.keyPath}.pub`]);
    const env = { PYTHONPATH: fromGit, MERV_DATA_DIR: agent.dir };
    const result = await sh(story, { env }).finally(proxy.stop);
    expect(result).toEqual({ code: 0, stdout: 'The story is told.\n', stderr: '' });

    expect([...proxy.toLose]).toEqual([]);
    const { sandboxes } = await agent.call('sandbox.list');
    // One is the task's.
    expect(sandboxes).toHaveLength(2);
    expect((await agent.call('task.list')).tasks).toHaveLength(1);
    expect((await agent.call('sandbox.runs', { sandbox_uid: sandboxes[1].sandbox_uid })).runs).toHaveLength(2);
  });
}
