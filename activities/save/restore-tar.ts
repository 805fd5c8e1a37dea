import { END_OF_TAR, paddingAfter, tarHeader } from '../../store/saves/archive';
import type { PathKey } from '../../store/saves/manifest';

/** A member of a tar that a machine unpacks. */
export type Packed = { key: PathKey; mode: number; modifiedMs: number } & (
  | { type: 'file'; bytes: Buffer }
  | { type: 'folder' }
  | { type: 'link'; target: PathKey }
);

const TYPE_FLAGS = { file: '0', link: '2', folder: '5', longName: 'L', longTarget: 'K', pax: 'x' };
const NAME_BYTES = 100;
const LAST_SECOND = 8 ** 11 - 1;
const EXTENSION_NAME = Buffer.from('././@LongLink');

/** Unlike a download, this has links, and times finer than a second, by which programs tell their newest checkpoint. */
export function packForMachine(members: Packed[]): Buffer {
  const pieces: Buffer[] = [];
  const add = (name: Buffer, flag: string, body: Buffer, mode = 0, seconds = 0): void => {
    const padding = END_OF_TAR.subarray(0, paddingAfter(body.length));
    pieces.push(tarHeader(name, flag, body.length, mode, seconds), body, padding);
  };
  const addExtension = (flag: string, text: string): void => add(EXTENSION_NAME, flag, Buffer.from(text, 'latin1'));

  for (const member of members) {
    const name = `./${member.key}`;
    const seconds = Math.min(Math.max(0, member.modifiedMs / 1000), LAST_SECOND);
    if (!Number.isInteger(seconds)) addExtension(TYPE_FLAGS.pax, timeRecord(seconds));
    if (name.length > NAME_BYTES) addExtension(TYPE_FLAGS.longName, `${name}\0`);
    if (member.type === 'link') addExtension(TYPE_FLAGS.longTarget, `${member.target}\0`);
    const body = member.type === 'file' ? member.bytes : Buffer.alloc(0);
    add(Buffer.from(name, 'latin1'), TYPE_FLAGS[member.type], body, member.mode, Math.floor(seconds));
  }
  return Buffer.concat([...pieces, END_OF_TAR]);
}

/** A record starts with its own length, which here always has two digits. */
function timeRecord(seconds: number): string {
  const rest = ` mtime=${seconds.toFixed(6)}\n`;
  return `${rest.length + 2}${rest}`;
}
