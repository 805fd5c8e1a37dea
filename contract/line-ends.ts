/** bash takes a CR for part of the word before it, so `mkdir out` with a Windows line end makes the folder `out\r`. */

const BARE_LINE_FEED = /(?<!\r)\n/;

/** Some lines end in CRLF and some in LF. The CRs may then be meant, as in a here-document, so they stay. */
export const hasMixedLineEnds = (command: string): boolean => command.includes('\r\n') && BARE_LINE_FEED.test(command);

/** Changes a command only if all of its lines end in CRLF. Of the last line end, `$(cat script)` leaves only the CR. */
export function withUnixLineEnds(command: string): string {
  return BARE_LINE_FEED.test(command) ? command : command.replace(/\r(?=\n|$)/g, '');
}
