import type { NoticeSource } from '../../contract/machine';
import { assignments, quote } from '../shell';

// The service's side of `scripts/notice`.

/** The jobs have this part of a notice to stop in. The rest is for their last save. */
const PART_FOR_STOPPING = 0.5;

/** The command that tells a spot machine where to read its notice. It needs `$merv`, the lease's folder. */
export function configureNotice({ url, header, token, pattern, seconds }: NoticeSource, uid: string): string {
  const values = assignments({
    url,
    header,
    token_url: token?.url ?? '',
    token_header: token?.header ?? '',
    pattern,
    grace: String(Math.floor(seconds * PART_FOR_STOPPING)),
    user_agent: `merv-sandboxes/${uid}`,
  });
  return `printf '%s\\n' ${quote(values)} >"$merv/notice.conf" || exit`;
}
