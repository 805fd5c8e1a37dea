import {
  copyFileSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { type Program, run } from './program';

/** Unpacks the programs' packages into `dir`. Nothing is installed, so no package's scripts run and no service starts. */
export async function unpackDebian(programs: Program[], dir: string): Promise<string[]> {
  const packages = programs.flatMap((program) => [program.debian ?? [], program.debianHelpers ?? []].flat());
  const work = join(dir, 'apt');
  for (const archive of await download([...packages, 'patchelf'], work)) await run('dpkg-deb', ['-x', archive, dir]);
  rmSync(work, { recursive: true });

  const files = filesIn(dir);
  const commands = programs.map(({ name }) => {
    const path = files.find((file) => basename(file) === name && /\/s?bin$/.test(dirname(file)));
    if (!path) throw new Error(`Debian's packages have no ${name}`);
    return path;
  });
  const helpers = moveHelpers(programs, dir, files);
  for (const path of [...commands, ...helpers]) await supplyLibraries(path, dir, files);
  return commands;
}

/** Moves the programs' helpers to `usr/libexec`, where conda-forge has them too, and gives their new paths. */
function moveHelpers(programs: Program[], dir: string, files: string[]): string[] {
  const names = programs.flatMap((program) => program.helpers ?? []);
  // Debian also has links under the same names.
  const helpers = files.filter((file) => names.includes(basename(file)) && lstatSync(file).isFile());
  return helpers.map((file) => {
    const path = join(dir, 'usr/libexec', basename(file));
    mkdirSync(dirname(path), { recursive: true });
    renameSync(file, path);
    return path;
  });
}

/** Fetches the packages and what they need that this computer lacks. apt gets lists of its own, which needs no root. */
async function download(packages: string[], work: string): Promise<string[]> {
  for (const name of ['lists', 'archives']) mkdirSync(join(work, name, 'partial'), { recursive: true });
  // The system's hooks for an update expect root, so they are turned off.
  const hooks = ['Pre-Invoke', 'Post-Invoke', 'Post-Invoke-Success'].map((hook) => `#clear APT::Update::${hook};\n`);
  writeFileSync(join(work, 'apt.conf'), hooks.join(''));
  const options = [
    ...['-qq', '-c', join(work, 'apt.conf'), '-o', 'Debug::NoLocking=true'],
    ...['-o', `Dir::State::Lists=${join(work, 'lists')}`, '-o', `Dir::Cache=${work}`],
  ];
  // One broken source fails the update, though the others may have all that we need.
  const updateError = await run('apt-get', [...options, 'update']).then(
    () => undefined,
    (error: Error) => error,
  );
  const install = ['install', '--download-only', '--reinstall', '--no-install-recommends', ...packages];
  await run('apt-get', [...options, ...install]).catch((error) => Promise.reject(updateError ?? error));
  return filesIn(join(work, 'archives')).filter((file) => file.endsWith('.deb'));
}

/** Points a program at the libraries that this computer lacks, so that it runs with no wrapper or variable. */
async function supplyLibraries(path: string, dir: string, files: string[]): Promise<void> {
  const lib = join(dir, 'usr/lib');
  const findMissing = async (): Promise<string[]> => {
    const report = await run('ldd', [path]).catch(() => '');
    return report.match(/\S+(?= => not found)/g) ?? [];
  };
  if ((await findMissing()).length === 0) return;
  const rpath = `$ORIGIN/${relative(dirname(path), lib)}`;
  await run(join(dir, 'usr/bin/patchelf'), ['--force-rpath', '--set-rpath', rpath, path]);
  mkdirSync(lib, { recursive: true });
  // A library may need others in turn.
  for (let names = await findMissing(); names.length > 0; names = await findMissing()) {
    for (const name of new Set(names)) {
      const source = files.find((file) => basename(file) === name);
      if (!source || existsSync(join(lib, name))) throw new Error(`${basename(path)} needs the library ${name}`);
      copyFileSync(source, join(lib, name));
    }
  }
}

/** Links to folders are not followed: some lead out to the system's. */
function filesIn(dir: string): string[] {
  return readdirSync(dir, { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesIn(join(dir, entry.name)) : join(dir, entry.name),
  );
}
