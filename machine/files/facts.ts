import { malformedReply } from './replies';

/** A path relative to the saved folder, with one character for each of its bytes. The folder itself is `.`. */
export type PathKey = string;

export const toKey = (text: string): PathKey => Buffer.from(text).toString('latin1');
export const toText = (key: PathKey): string => Buffer.from(key, 'latin1').toString();

/** The form in which the machine takes and prints a path: no program mistakes it for an option. */
export const toName = (key: PathKey): string => (key === '.' ? '.' : `./${key}`);

/** What the machine says of one path. */
export interface Facts {
  key: PathKey;
  type: 'file' | 'folder' | 'link' | 'special';
  isReadable: boolean;
  mode: number;
  size: number;
  modifiedMs: number;
  /** When the inode last changed, by the machine's clock. A program cannot set this time back. */
  changedMs: number;
  /** The device and the inode's number. */
  inode: string;
  /** Differs after any write: the inode, the size and both times. */
  stamp: string;
}

const TIME = String.raw`-?\d{1,19}(?:\.\d{1,10})?`;
const FACTS = new RegExp(
  String.raw`^([r-])(\w) ([0-7]{1,4}) (\d{1,19}) (${TIME}) (${TIME}) (\d{1,20}:\d{1,20}) (.+)$`,
  's',
);
const TYPES: Record<string, Facts['type']> = { f: 'file', d: 'folder', l: 'link' };

/** An empty, `.` or `..` step, with which a path could lead out of the folder that it is unpacked in. */
const UNSAFE_STEP = /(^|\/)\.{0,2}(\/|$)/;

export function parseName(name: string): PathKey {
  if (name === '.') return name;
  const key = name.slice(2);
  if (!name.startsWith('./') || UNSAFE_STEP.test(key)) throw malformedReply('a path leaves its folder');
  return key;
}

export function parseFacts(record: string): Facts {
  const match = FACTS.exec(record);
  if (!match) throw malformedReply('a file has no size or times');
  const [, access, type = '', mode = '', size, modified, changed, inode = '', name = ''] = match;
  return {
    key: parseName(name),
    type: TYPES[type] ?? 'special',
    isReadable: access === 'r',
    mode: Number.parseInt(mode, 8),
    size: Number(size),
    modifiedMs: Number(modified) * 1000,
    changedMs: Number(changed) * 1000,
    inode,
    stamp: `${inode} ${size} ${modified} ${changed}`,
  };
}

export const inodeInStamp = (stamp: string): string => stamp.slice(0, stamp.indexOf(' '));

/** Why a save cannot take what has these facts, if it cannot. */
export function reasonToSkip({ type, isReadable }: Facts): string | undefined {
  if (type === 'link') return LEADS_NOWHERE;
  if (!isReadable) return CANNOT_BE_READ;
  if (type === 'special') return 'It is not a file or a folder.';
  return undefined;
}

export const LEADS_NOWHERE = 'It is a link that leads nowhere.';
export const CANNOT_BE_READ = 'It cannot be read.';
