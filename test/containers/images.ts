import { copyFileSync, mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import which from 'which';
import { type Docker, run, unpacked } from './docker';

const PROGRAMS = 'bash sh cat env false grep head id ls mkdir seq setsid sleep stat tee touch tr wc yes'.split(' ');

/** What each image has in it. `root` is the folder that becomes its file system. */
export const CONTENTS = {
  /** This computer's bash and some of its programs, with their libraries. */
  async bash(root: string) {
    for (const name of PROGRAMS) {
      const program = which.sync(name);
      copyFileSync(program, join(root, 'bin', name));
      for (const library of (await run('ldd', [program])).stdout.match(/\/\S+/g)) {
        mkdirSync(dirname(join(root, library)), { recursive: true });
        copyFileSync(library, join(root, library));
      }
    }
  },
  /** As Alpine, with no bash. */
  async busybox(root: string) {
    copyFileSync(unpacked('busybox'), join(root, 'bin/busybox'));
    for (const name of ['sh', 'cat', 'sleep']) symlinkSync('busybox', join(root, 'bin', name));
  },
  /** A shell that this processor cannot run. */
  async foreign(root: string) {
    writeFileSync(join(root, 'bin/sh'), '\x7fELF of another processor', { mode: 0o755 });
  },
  async empty() {},
};

/** Each has an entry point and a user that a job must not get, and `$EDITION` says which build it is. */
export async function buildImage(docker: Docker, folder: string, name: string, fill, edition = 'first') {
  const context = mkdtempSync(join(folder, 'image-'));
  mkdirSync(join(context, 'root/bin'), { recursive: true });
  await fill(join(context, 'root'));
  const lines = ['FROM scratch', 'COPY root /', `ENV EDITION=${edition}`, 'USER 4321', 'ENTRYPOINT ["/bin/false"]'];
  writeFileSync(join(context, 'Dockerfile'), lines.join('\n'));
  await docker('build', '--quiet', '--tag', name, context);
}
