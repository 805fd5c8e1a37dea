import type { Child, FC, PropsWithChildren } from 'hono/jsx';
import type { FormValues, Project } from './context';
import { SHOWN_FIELD } from './edits';
import { formatTime, relativeTime, UNKNOWN } from './format';

// The components that pages are made of. The scripts in assets/ act on their `data-` attributes.

export type Tone = 'good' | 'busy' | 'warn' | 'bad' | 'quiet';

export const Badge: FC<PropsWithChildren<{ tone: Tone }>> = ({ tone, children }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

interface CardProps {
  id: string;
  title: Child;
  note?: Child;
  aside?: Child;
  tone?: Tone;
  /** Kept up to date while the page is open. */
  live?: boolean;
}

export const Card: FC<PropsWithChildren<CardProps>> = ({ id, title, note, aside, tone, live, children }) => (
  <section id={id} class={`card ${tone ?? ''}`} aria-labelledby={`${id}-title`} data-live={live ? '' : undefined}>
    <header>
      <div>
        <h2 id={`${id}-title`}>{title}</h2>
        {note && <p class="note">{note}</p>}
      </div>
      {aside}
    </header>
    {children}
  </section>
);

export const Stats: FC<{ items: { label: string; value: Child; note?: Child; tone?: Tone }[] }> = ({ items }) => (
  <dl id="stats" class="stats" data-live="">
    {items.map(({ label, value, note, tone }) => (
      <div class={tone}>
        <dt>{label}</dt>
        <dd class="figure">{value}</dd>
        <dd class="note">{note}</dd>
      </div>
    ))}
  </dl>
);

export const Empty: FC<PropsWithChildren> = ({ children }) => <p class="empty">{children}</p>;

export interface Column<Row> {
  title: string;
  /** `prose` holds sentences, and so has a line to itself on a narrow screen. */
  kind?: 'number' | 'actions' | 'prose';
  /** The link that sorts by this column, and the order if the table is sorted by it now. */
  sort?: { href: string; order?: 'ascending' | 'descending' };
  cell(row: Row): Child;
}

/** On a narrow screen each row becomes a block, whose cells show their `data-label`. */
export function Table<Row>({ rows, columns, empty }: { rows: Row[]; columns: Column<Row>[]; empty?: Child }) {
  if (rows.length === 0) return <Empty>{empty}</Empty>;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(({ title, kind, sort }) => (
            <th scope="col" class={kind} aria-sort={sort?.order}>
              {sort ? (
                <a href={sort.href}>{title}</a>
              ) : (
                <span class={kind === 'actions' ? 'unseen' : undefined}>{title}</span>
              )}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr>
            {columns.map(({ title, kind, cell }) => (
              <td class={kind} data-label={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** Content with a smaller line under it. */
export const WithNote: FC<PropsWithChildren<{ note: Child }>> = ({ children, note }) => (
  <>
    <div>{children}</div>
    <div class="note">{note}</div>
  </>
);

export const When: FC<{ at: string | number | null }> = ({ at }) => {
  if (at === null) return <>{UNKNOWN}</>;
  const time = new Date(at);
  return (
    <time datetime={time.toISOString()} title={formatTime(time.getTime(), 'medium')}>
      {relativeTime(time.getTime())}
    </time>
  );
};

/** Pairs with no value are left out. */
export const Facts: FC<{ items: [string, Child][] }> = ({ items }) => (
  <dl class="facts">
    {items
      .filter(([, value]) => value)
      .map(([label, value]) => (
        <div>
          <dt>{label}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

interface FormProps {
  to: string;
  inline?: boolean;
  /** The stored values that the form shows. `readEdits` needs them. */
  shown?: FormValues;
}

export const Form: FC<PropsWithChildren<FormProps>> = ({ to, inline, shown, children }) => (
  <form method="post" action={to} class={inline ? 'form inline' : 'form'}>
    {shown && <input type="hidden" name={SHOWN_FIELD} value={JSON.stringify(shown)} autocomplete="off" />}
    {children}
    <p class="problem" role="alert" />
  </form>
);

interface ActionProps {
  to: string;
  label: string;
  /** What it acts on. Screen readers and the confirmation dialog name it after the label. */
  of: string;
  values?: Record<string, string>;
  /** The consequence, which must be accepted first. */
  confirm?: string;
  primary?: boolean;
}

function buttonClass({ confirm, primary }: Pick<ActionProps, 'confirm' | 'primary'>): string | undefined {
  if (confirm) return 'danger';
  return primary ? 'primary' : undefined;
}

/** A change that takes one button. */
export const Action: FC<ActionProps> = ({ to, label, of, values = {}, confirm, primary }) => (
  <form method="post" action={to} data-confirm={confirm}>
    {Object.entries(values).map(([name, value]) => (
      <input type="hidden" name={name} value={value} />
    ))}
    <button type="submit" class={buttonClass({ confirm, primary })} aria-label={`${label} ${of}`}>
      {label}
    </button>
  </form>
);

interface FieldProps {
  name: string;
  label: string;
  value?: string | number | null;
  placeholder?: string;
  help?: Child;
  kind?: 'text' | 'number' | 'secret' | 'lines' | 'secret-lines';
  required?: boolean;
  /** Tells it from another field of the same name on the page. */
  id?: string;
}

export const Field: FC<FieldProps> = ({ name, label, value, placeholder, help, kind, required, id = `f-${name}` }) => {
  const shared = { id, name, placeholder, required, 'aria-describedby': help ? `${id}-help` : undefined };
  return (
    <div class={kind === 'lines' ? 'field wide' : 'field'}>
      <label for={id}>{label}</label>
      {kind === 'lines' || kind === 'secret-lines' ? (
        <textarea {...shared} rows={kind === 'lines' ? 4 : 1} class={kind} autocomplete="off" spellcheck={false}>
          {value ?? ''}
        </textarea>
      ) : (
        <input
          {...shared}
          type={kind === 'secret' ? 'password' : 'text'}
          inputmode={kind === 'number' ? 'decimal' : undefined}
          value={value ?? undefined}
          // Browsers ignore `off` for passwords, and would fill in the admin key.
          autocomplete={kind === 'secret' ? 'new-password' : 'off'}
          autocapitalize="none"
          spellcheck={false}
        />
      )}
      {help && (
        <p id={`${id}-help`} class="note">
          {help}
        </p>
      )}
    </div>
  );
};

export const Check: FC<{ name: string; label: string; help: string; on: boolean }> = ({ name, label, help, on }) => (
  <label class="check">
    {/* After Back a browser would otherwise restore the box's old state, which would pass for an edit. */}
    <input type="checkbox" name={name} checked={on} autocomplete="off" />
    <span>
      {label}
      <span class="note">{help}</span>
    </span>
  </label>
);

export const Submit: FC<PropsWithChildren> = ({ children }) => (
  <div class="buttons">
    <button type="submit" class="primary">
      {children}
    </button>
  </div>
);

export const ProjectPicker: FC<{ to: string; project: Project; projects: Project[] }> = ({ to, project, projects }) => (
  <details class="menu">
    <summary>
      <span class="note">Project</span> <b>{project.label}</b>
    </summary>
    <nav aria-label="Project">
      {projects.map(({ project_id, label }) => (
        <a href={`${to}?project=${project_id}`} aria-current={project_id === project.project_id ? 'true' : undefined}>
          {label}
        </a>
      ))}
    </nav>
  </details>
);
