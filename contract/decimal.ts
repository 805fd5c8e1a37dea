/** A text that is one number, such as `-3`, `.5` or `1e-4`. */
export const DECIMAL_NUMBER = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
