/** How every machine's name starts, so that one filtered list serves all of an account's leases. */
export const MACHINE_NAME_PREFIX = 'merv-';

/**
 * The names of machines that failed and vanished, and whose teardown has begun. Such a machine is shown as `ended`
 * until `destroy` is called, so that the lease learns the cloud's reason, and as `gone` after that. A process that
 * does not have the name only needs one more round of `destroy`.
 */
export const acknowledgedFailures = new Set<string>();
