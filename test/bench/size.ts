/** `BENCH_SCALE=0.01` shrinks the parts `fleet`, `flood` and `largeFleetSweep`, to try them out. Their figures then mean little. */
export const scaled = (size: number) => Math.ceil(size * Number(process.env.BENCH_SCALE ?? 1));
