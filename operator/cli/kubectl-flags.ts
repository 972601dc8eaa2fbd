const LEADING_FLAG =
  /^(?:(-n|-o|--namespace|--output|--context|--kubeconfig|--data-dir)|-A$|--all-namespaces$)/;
const SHORT_WITH_EQUALS = /^(-[no])=/;

/** Rewrites arguments that kubectl would accept: its flags may come before the command, and `-n=x` means `-n x`. */
export function asKubectlReads(given: readonly string[]): string[] {
  let commandAt = 0;
  for (let flag; (flag = LEADING_FLAG.exec(given[commandAt] ?? ''));)
    commandAt += flag[1] === given[commandAt] ? 2 : 1;
  const args = [...given.slice(commandAt, commandAt + 1), ...given.toSpliced(commandAt, 1)];
  const end = args.includes('--') ? args.indexOf('--') : args.length;
  return args.map((arg, at) => (at < end ? arg.replace(SHORT_WITH_EQUALS, '$1') : arg));
}
