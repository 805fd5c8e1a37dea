const Sequencer = require('@jest/test-sequencer').default;

const LONGEST = [
  '/clouds/',
  '/workflows/',
  '/chaos/',
  '/unattended/',
  '/manual/',
  '/store/',
  '/cli/',
  '/api/',
  '/stories/',
];

const rank = ({ path }) => LONGEST.concat('/').findIndex((folder) => path.includes(folder));

/** Jest goes by file size until it has timings, which would leave the longest file to run last and alone. */
module.exports = class extends Sequencer {
  sort(tests) {
    return tests.toSorted((a, b) => rank(a) - rank(b));
  }
};
