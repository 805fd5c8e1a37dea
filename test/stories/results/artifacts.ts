import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { quote } from '../../../machine/shell';
import { sh } from '../../support/agent';

/** Downloads an artifact. Gives its facts, the names of its files, and `read` for the bytes of one. */
export async function download(agent, artifact_id: string) {
  const artifact = await agent.call('artifact.get', { artifact_id });
  const cwd = mkdtempSync(join(agent.dir, 'artifact '));
  expect(await sh(`curl -fsS ${quote(artifact.download_url)} | tar -xz`, { cwd })).toMatchObject({ code: 0 });
  const files = readdirSync(cwd, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const names = files.map((file) => relative(cwd, join(file.parentPath, file.name))).sort();
  return { ...artifact, names, read: (path: string) => readFileSync(join(cwd, path)) };
}

/** Puts a file where the store wants the folder of a project's saves. It refuses them until the result is called. */
export function blockSaves({ world, agent }) {
  const path = join(world.dataDir, 'blobs/saves', agent.projectId);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, 'in the way');
  return () => rmSync(path);
}
