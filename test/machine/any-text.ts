import fc from 'fast-check';

/** Any text, with a good share of what a shell treats specially. */
export const anyText = fc.oneof(
  fc.string(),
  fc.string({ unit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...`'"\\$\`\n *~!#-`) }),
);
