import { messageOf, UserError } from '../platform/errors.ts';

/** Turns an error of Kubernetes or of the file system into one that is shown with no stack trace. */
export function failPlainly(error: unknown): never {
  throw new UserError(messageOf(error));
}
