import type { Migration } from './migration';

/** Format 4: artifacts that are saved file by file. One that is stored as a single blob has no manifest, and stays so. */
export const saves: Migration = async ({ runSql }) => {
  await runSql(`
    alter table files add column manifest text;
    alter table files add column save_number integer not null default 0;
    alter table files add column save_unfinished integer not null default 0;
    alter table files add column saved_at float8;
    alter table files add column file_count integer;
    alter table files add column saved_bytes float8;

    create table packs (
      id text primary key, project_id text not null, condemned integer not null, collect_after float8);
    create index packs_to_collect on packs (collect_after) where collect_after is not null;
    create table pack_marks (file_id text not null, pack_id text not null, primary key (file_id, pack_id));
    create index pack_marks_by_pack on pack_marks (pack_id);
    create table contents (
      project_id text not null, sha256 text not null, parts text not null, last_pack_id text not null,
      primary key (project_id, sha256));
    create index contents_by_pack on contents (last_pack_id);
    create table save_journal (
      file_id text not null, save_number integer not null, position integer not null, at float8 not null,
      step text not null, primary key (file_id, save_number, position))`);
};
