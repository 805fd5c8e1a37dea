/** One word for a POSIX shell, whatever it holds. */
export const quote = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

export const quoteWords = (args: readonly (string | number)[]): string =>
  args.map((arg) => quote(String(arg))).join(' ');

/** `NAME='value'` for each, on one line. The names must be valid in a shell. */
export const assignments = (values: Record<string, string>): string =>
  Object.entries(values)
    .map(([name, value]) => `${name}=${quote(value)}`)
    .join(' ');

/** Linux passes at least 128 KiB to a command. */
const NAME_BYTES_PER_COMMAND = 64 * 1024;

/** Groups of names, each of which fits in one command's arguments. */
export function* inCommands(names: string[]): Generator<string[]> {
  let group: string[] = [];
  let length = 0;
  for (const name of names) {
    group.push(name);
    length += name.length + 1;
    if (length < NAME_BYTES_PER_COMMAND) continue;
    yield group;
    group = [];
    length = 0;
  }
  if (group.length > 0) yield group;
}
