import { raw } from 'hono/html';
import type { Child, FC, PropsWithChildren } from 'hono/jsx';
import type { ConsoleContext, Project } from './context';

/** The sections of the side bar. Each icon is an SVG path on a grid of 24 by 24. */
const SECTIONS = [
  { path: 'machines', label: 'Machines', icon: 'M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01' },
  { path: 'tasks', label: 'Tasks', icon: 'M4 6l2 2 3-4M4 16l2 2 3-4M13 7h7M13 17h7' },
  { path: 'storage', label: 'Storage', icon: 'M3 4h18v5H3zM5 9v11h14V9M10 13h4' },
  { path: 'spend', label: 'Spend', icon: 'M4 20h16M7 16v-5M12 16V5M17 16V8' },
  { path: 'projects', label: 'Projects', icon: 'M3 5h7l2 3h9v11H3z' },
  { path: 'activity', label: 'Activity', icon: 'M3 12h4l3-7 4 14 3-7h4' },
  { path: 'settings/compute', label: 'Settings', icon: 'M4 7h9M17 7h3M4 17h3M11 17h9M13 4h4v6h-4zM7 14h4v6H7z' },
] as const;

/** Links in a page are relative to its `<base>`, so they work under whatever path a proxy serves the console. */
export const Document: FC<PropsWithChildren<{ c: ConsoleContext; title: string }>> = ({ c, title, children }) => (
  <>
    {raw('<!doctype html>')}
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        {c.var.session && <meta name="csrf-token" content={c.var.session.csrf} />}
        <base href={`${c.var.root}/`} />
        <title>{`${title} · merv-sandboxes`}</title>
        <link rel="icon" href={`${c.var.root}/assets/icon.svg`} />
        <link rel="stylesheet" href={`${c.var.root}/assets/console.css`} />
        <script type="module" src={`${c.var.root}/assets/console.js`} />
      </head>
      <body>
        <noscript>The console needs JavaScript.</noscript>
        {children}
      </body>
    </html>
  </>
);

export const Brand: FC = () => (
  <a class="brand" href="machines">
    <img src="assets/icon.svg" alt="" width="26" height="26" />
    merv-sandboxes
  </a>
);

const Dialogs: FC = () => (
  <>
    <dialog id="confirm" aria-labelledby="confirm-title">
      <form method="dialog">
        <h2 id="confirm-title">Are you sure?</h2>
        <p />
        <div class="buttons">
          <button type="submit" value="">
            Cancel
          </button>
          <button type="submit" value="yes" class="danger solid" />
        </div>
      </form>
    </dialog>
    <dialog id="once" aria-labelledby="once-title">
      <form method="dialog">
        <h2 id="once-title">
          Copy the <span /> now
        </h2>
        <p>It is shown only this once.</p>
        <input readonly aria-labelledby="once-title" class="mono" />
        <div class="buttons">
          <button type="button" data-copy="">
            Copy
          </button>
          <button type="submit" class="primary">
            Done
          </button>
        </div>
      </form>
    </dialog>
    <p id="toast" role="status" />
  </>
);

interface PageProps {
  title: string;
  section?: (typeof SECTIONS)[number]['path'];
  /** The link back to the page above this one. */
  parent?: { label: string; href: string };
  /** The line under the title. */
  lead?: Child;
  /** The buttons beside the title. */
  aside?: Child;
  /** The project that the page is about. The side bar's links then open the other sections on it too. */
  project?: Pick<Project, 'project_id'>;
  /** The page refreshes its live parts by itself. */
  polls?: boolean;
}

export function renderPage(c: ConsoleContext, props: PageProps, content: Child): Response | Promise<Response> {
  const { title, section, parent, lead, aside, project, polls } = props;
  const query = project ? `?project=${project.project_id}` : '';
  return c.html(
    <Document c={c} title={title}>
      <button type="button" class="skip" data-skip="">
        Skip to content
      </button>
      <header class="side">
        <Brand />
        <nav aria-label="Sections">
          {SECTIONS.map(({ path, label, icon }) => (
            <a href={path + query} aria-current={path === section ? 'page' : undefined}>
              <svg viewBox="0 0 24 24" aria-hidden="true">
                <path d={icon} />
              </svg>
              {label}
            </a>
          ))}
        </nav>
        <form method="post" action="sign-out">
          <button type="submit">Sign out</button>
        </form>
      </header>
      <main tabindex={-1} data-polls={polls ? '' : undefined}>
        <p id="offline" role="alert" hidden>
          The gateway does not answer, so this page may be out of date.
        </p>
        <header id="heading" class="heading" data-live="">
          <div>
            {parent && (
              <a class="back" href={parent.href}>
                ← {parent.label}
              </a>
            )}
            <h1>{title}</h1>
            {lead && <p class="lead">{lead}</p>}
          </div>
          <div class="buttons">{aside}</div>
        </header>
        {content}
      </main>
      <Dialogs />
    </Document>,
  );
}
