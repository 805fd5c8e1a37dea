import { join } from 'node:path';
import { sh } from '../support/agent';

const ROOT = join(__dirname, '../..');

test("the package's client is typed by the tool table", async () => {
  const options = '--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node';
  const result = await sh(`node_modules/.bin/tsc ${options} test/api/client.types.ts`, { cwd: ROOT });
  expect(result).toEqual({ code: 0, stdout: '', stderr: '' });
});
