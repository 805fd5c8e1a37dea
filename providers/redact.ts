/** A run of this many characters from a secret is hidden, wherever in the secret it starts. */
const PIECE_LENGTH = 12;
/** A shorter value, such as a port, would match ordinary words. */
const SHORTEST_SECRET = 4;
const LONGEST_MESSAGE = 2000;

/** Hides every run of a secret's characters, so that an echo which was cut short or re-wrapped is caught too. */
export function redact(message: string, secrets: string[]): string {
  const text = message.slice(0, LONGEST_MESSAGE);
  const isHidden = new Array<boolean>(text.length).fill(false);
  const spellings = secrets.flatMap((secret) => [secret, encodeURIComponent(secret)]);
  for (const secret of spellings) {
    if (secret.length < SHORTEST_SECRET) continue;
    const size = Math.min(PIECE_LENGTH, secret.length);
    for (let at = 0; at + size <= text.length; at++) {
      if (secret.includes(text.slice(at, at + size))) isHidden.fill(true, at, at + size);
    }
  }

  let shown = '';
  for (let at = 0; at < text.length; at++) {
    if (!isHidden[at]) shown += text[at];
    else if (!isHidden[at - 1]) shown += '[hidden]';
  }
  return shown;
}

/** Every string in a value, however deeply it is nested. */
export function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return value && typeof value === 'object' ? Object.values(value).flatMap(stringsIn) : [];
}

/** The forms in which a cloud could echo the host key of a boot script: as it is, and encoded as user data. */
export function secretsInBootScript(script: string): string[] {
  const hostKey = /BEGIN OPENSSH PRIVATE KEY-----([^-]*)/.exec(script)?.[1] ?? '';
  return [hostKey, Buffer.from(script).toString('base64')];
}
