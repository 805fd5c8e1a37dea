/** What a rescue leaves out, besides the dataset folder. These can be made again, or may hold secrets. */
export const RESCUE_LEAVES_OUT = {
  topLevelDotNames: true,
  namesAnywhere: ['.env*', '.git', 'node_modules', '__pycache__'],
  virtualEnvironments: true,
};

/**
 * A file at the top of the workspace, in which `merv-sandboxes run` lists the stamps of the files that need no rescue,
 * one to a line. They were pushed or pulled, and would otherwise move again and use up the rescue's size.
 */
export const COPIED_LIST = '.merv-copied';
