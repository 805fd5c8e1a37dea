import { readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, join, posix, relative, resolve } from 'node:path';
import type { Skipped } from '../../contract/files';
import { isWithin } from '../../machine/files/paths';
import type { PathOnMachine } from '../client/machine-files';
import { type IgnoreRules, isIgnored, NO_RULES, rulesForNamedFolder, rulesForSubfolder } from './ignore-rules';

/** One file or folder that is to be pushed. All paths but `base` are relative to `base`, as they are on the machine. */
export interface Source {
  base: string;
  /** Empty if it is all of `base`. */
  name: string;
  isFolder: boolean;
  /** The folders that lead to it, and those in it. */
  folders: Set<string>;
  files: Set<string>;
  /** Each link, with its target as it is written. */
  links: Map<string, string>;
  ignored: string[];
  skipped: Skipped[];
}

export interface PushPlan {
  /** What is not sent although git does not ignore it. */
  skipped: Skipped[];
  /** All that is not sent. */
  excluded: string[];
  writesThroughLink: boolean;
}

/** A path under this folder keeps its place, and any other arrives under its own name. */
export async function scanSource(path: string, { all }: { all: boolean }): Promise<Source> {
  const absolute = resolve(path);
  const isUnderHere = isWithin(process.cwd(), absolute);
  const base = isUnderHere ? process.cwd() : dirname(absolute);
  const name = isUnderHere ? relative(base, absolute) : basename(absolute);
  const isFolder = statSync(absolute).isDirectory();
  const source: Source = {
    base,
    name,
    isFolder,
    folders: new Set(listAncestors(name)),
    files: new Set(),
    links: new Map(),
    ignored: [],
    skipped: [],
  };
  const top = isUnderHere ? base : absolute;

  async function scanFolder(folder: string, rules: IgnoreRules): Promise<void> {
    source.folders.add(relative(base, folder) || '.');
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      const here = join(folder, entry.name);
      const path = relative(base, here);
      if (!all && entry.name === '.git') continue;
      if (isIgnored(rules, here, entry.isDirectory())) source.ignored.push(path);
      else if (entry.isFile()) source.files.add(path);
      else if (entry.name.includes('\uFFFD')) source.skipped.push({ path, reason: 'Its name is not UTF-8.' });
      else if (entry.isDirectory()) await scanFolder(here, all ? rules : await rulesForSubfolder(here, rules));
      else if (entry.isSymbolicLink()) scanLink(path, readlinkSync(here));
      else source.skipped.push({ path, reason: 'It is not a file or a folder.' });
    }
  }

  function scanLink(path: string, target: string): void {
    const leadsTo = followLink(path, target);
    const leadsOut = posix.isAbsolute(target) || isWithin('..', leadsTo) || !isWithin(top, join(base, leadsTo));
    if (!leadsOut) source.links.set(path, target);
    else source.skipped.push({ path, reason: `It is a link to ${target}. Push it by name to send what it leads to.` });
  }

  if (isFolder) await scanFolder(absolute, all ? NO_RULES : await rulesForNamedFolder(absolute, top));
  source.ignored.sort();
  return source;
}

function listAncestors(path: string): string[] {
  const parent = posix.dirname(path);
  return parent === '.' ? [] : [parent, ...listAncestors(parent)];
}

const followLink = (path: string, target: string): string => posix.join(posix.dirname(path), target).replace(/\/$/, '');

/** Decides what to leave out where a link on one side meets something else on the other. */
export function planPush(source: Source, destination: string, onMachine: Map<string, PathOnMachine>): PushPlan {
  const skipped = [...source.skipped];
  let writesThroughLink = false;

  for (const [path, target] of source.links) {
    const there = onMachine.get(path);
    const leadsTo = followLink(path, target);
    const isTargetSent = source.files.has(leadsTo) || source.folders.has(leadsTo);
    const isSameLink = there?.linkTarget === target;
    if (!there || isSameLink) continue;
    if (there.kind === 'folder') {
      skipped.push({ path, reason: 'It is a link here, and a folder on the machine.' });
    } else if (!isTargetSent) {
      skipped.push({ path, reason: `It is a link to ${target}, which is not sent. The machine keeps its own.` });
    }
  }

  const pushedFolder = posix.join(destination, source.name);
  for (const path of source.folders) {
    const there = onMachine.get(path);
    if (there?.kind !== 'link_to_folder') continue;
    // Such a link, as `latest`, is another name for a folder of this same push. Our copy may be of an older step.
    const leadsTo = posix.resolve(destination, posix.dirname(path), there.linkTarget);
    const wasNamed = isWithin(path, source.name);
    if (wasNamed || !isWithin(pushedFolder, leadsTo)) {
      writesThroughLink = true;
    } else {
      const reason = `On the machine it is a link to ${there.linkTarget}. Push it by name to write through that.`;
      skipped.push({ path, reason });
    }
  }
  return { skipped, excluded: [...source.ignored, ...skipped.map(({ path }) => path)], writesThroughLink };
}
