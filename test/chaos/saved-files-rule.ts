import { LOG, STATE, sha256, stateBytes, WORK } from './written-files';

// The rule "a file that a save had finished is missing or differs". It compares three records of each writer's folder: what
// its agent downloaded while work ran, the closed artifact, and what was left on the machine's own disk.

/** Whether the file is something that the writer really had on its disk at some time. */
function isWhole(path: string, file, writer: string, disk) {
  if (path === STATE) return file.sha256 === sha256(stateBytes(writer, file.version));
  if (path === LOG) return file.text !== undefined && disk[LOG]?.text.startsWith(file.text) === true;
  return file.sha256 === disk[path]?.sha256;
}

function isSameOrLater(path: string, file, earlier) {
  if (path === STATE) return file.version >= earlier.version;
  if (path === LOG) return file.text?.startsWith(earlier.text) === true;
  return file.sha256 === earlier.sha256;
}

/** An artifact of `retain` has the writer's folder among other paths. One of `outputs` is that folder. */
export function writersFiles(target: string, files): Record<string, unknown> {
  if (target === 'outputs') return files;
  const within = Object.entries(files).filter(([path]) => path.startsWith(`${WORK}/`));
  return Object.fromEntries(within.map(([path, file]) => [path.slice(WORK.length + 1), file]));
}

function* judgeArtifact(writer: string, target: string, saves, artifact, disk) {
  const where = `the ${target} of ${writer}`;
  const isKept = artifact?.status === 'available' || artifact?.status === 'partial';
  if (artifact?.status === 'uploading') yield `${where} was never closed`;
  if (isKept && !artifact.files) yield `${where} is ${artifact.status}, and does not download`;
  if (artifact?.status === 'partial' && !artifact.error) yield `${where} is partial, and does not say why`;

  const closed = writersFiles(target, artifact?.files ?? {});
  const seen = saves.map(({ files }) => writersFiles(target, files));
  for (const [path, file] of [...seen, closed].flatMap((files) => Object.entries(files)))
    if (!isWhole(path, file, writer, disk)) yield `${path} in ${where} is torn or damaged`;

  for (const [path, earlier] of seen.flatMap((files) => Object.entries(files))) {
    if (!closed[path]) yield `${path} was saved, and is missing from ${where}`;
    else if (!isSameOrLater(path, closed[path], earlier)) yield `${path} in ${where} is not as it was saved, or later`;
  }

  if (artifact?.status !== 'available') return;
  for (const path of Object.keys(disk))
    if (closed[path]?.sha256 !== disk[path].sha256) yield `${where} is available without the last ${path}`;
}

/** Each writer's two artifacts, with the saves of each that its agent saw. */
export function listSavedArtifacts({ rentals, leases }) {
  return leases.flatMap((lease) => {
    const told = rentals.find(({ uids }) => uids.includes(lease.sandbox_uid));
    const writer = told?.jobs.find(({ kind }) => kind === 'writer')?.name;
    if (!writer) return [];
    const artifacts = { outputs: lease.jobs.find(({ name }) => name === writer)?.artifact, retain: lease.retained };
    return Object.entries(artifacts).map(([target, artifact]) => {
      const saves = told.savesSeen.filter((save) => save.target === target);
      return { writer, target, saves, artifact, disk: lease.disk };
    });
  });
}

export function lostSavedFiles(evidence): Set<string> {
  const faults = listSavedArtifacts(evidence).flatMap(({ writer, target, saves, artifact, disk }) => [
    ...judgeArtifact(writer, target, saves, artifact, disk),
  ]);
  // A file that was seen in several saves is named once.
  return new Set(faults);
}
