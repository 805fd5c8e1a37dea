/** A newer save of the artifact has begun, or the artifact is closed. This one can change nothing any more. */
export class SaveSuperseded extends Error {
  override readonly name = 'SaveSuperseded';

  constructor(artifactId: string) {
    super(`${artifactId} was closed, or a newer save of it has begun.`);
  }
}

/** The store's bytes are not the ones that were written, or are gone. */
export class ContentDamaged extends Error {
  override readonly name = 'ContentDamaged';

  constructor(what: string) {
    super(`The store's copy of ${what} is damaged.`);
  }
}
