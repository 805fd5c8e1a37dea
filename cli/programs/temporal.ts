import { createWriteStream } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fetchOutside } from '../../contract/proxy';
import { type Program, run } from './program';

export function temporalCli(site = 'https://temporal.download'): Program {
  return {
    name: 'temporal',
    conda: 'temporalio-cli',
    byHand:
      process.platform === 'darwin'
        ? 'brew install temporal'
        : `curl -sSf ${site}/cli.sh | sh && export PATH="$PATH:$HOME/.temporalio/bin"`,

    async install(dir) {
      const arch = process.arch === 'x64' ? 'amd64' : process.arch;
      const response = await fetchOutside(`${site}/cli/archive/latest?platform=${process.platform}&arch=${arch}`);
      if (!response.ok || !response.body) throw new Error(`${site} answered ${response.status}`);
      const archive = join(dir, 'temporal.tar.gz');
      await pipeline(response.body, createWriteStream(archive));
      await run('tar', ['-xzof', archive, '-C', dir, 'temporal']);
      await rm(archive);
      return join(dir, 'temporal');
    },
  };
}
